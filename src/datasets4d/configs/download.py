"""Fetching the Hub files that rows refer to."""

import pyarrow as pa
import pyarrow.compute as pc
from datasets.utils import tqdm

from datasets4d.arrays.reference import STRUCT, Reference
from datasets4d.parallel import each
from datasets4d.storage import source_at
from datasets4d.storage.folder import inside


def download(table: pa.Table) -> None:
    """Fetch the table's Hub files into the Hub cache, where their references then find them."""
    remote = [
        column.filter(pc.starts_with(pc.struct_field(column, "source"), "hf://"))
        for column in table.columns
        if column.type == STRUCT
    ]
    files = {
        (reference.source or "", inside(reference.source, path)): size
        for column in remote
        for reference in map(Reference.from_struct, column.to_pylist())
        for path, size in reference.files().items()
    }
    if not files:
        return
    with tqdm(
        desc=f"Downloading {len(files):,} files", total=sum(filter(None, files.values())), unit="B", unit_scale=True
    ) as bar:

        def fetch(file: tuple[str, str]) -> None:
            source_at(file[0]).download(file[1], files[file])
            bar.update(files[file] or 0)

        each(fetch, list(files), remote=True)

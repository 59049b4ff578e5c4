"""`load_dataset` and `load_from_disk`."""

import os
from collections.abc import Iterable
from typing import Any

import datasets

from datasets4d.hf.builder import CaseBuilder, check_split
from datasets4d.io import Location, Token, open_source
from datasets4d.io.access import Root
from datasets4d.runtime.selection import Names
from datasets4d.sets.geo4d.names import Overrides
from datasets4d.sets.registry import any_catalog
from datasets4d.sets.schema import ESTIMATES, columns_of

OLDEST_DATASETS = 5  # on 3.6 and 4.0, a filtered stream yields references in place of arrays


def load_dataset(
    path: Location,
    name: str,
    *,
    split: str | None = None,
    streaming: bool = False,
    columns: Names = None,
    cases: Names = None,
    extra_sources: Location | Iterable[Location] | None = None,
    root: Root | None = None,
    revision: str | None = None,
    token: Token = None,
    names: Overrides = None,
) -> Any:
    """One config as a `datasets` dataset, or as a dict of its one split. A row is a case, and its arrays are lazy.

    Args:
        path: An upstream repo, a folder, or a hub package in either.
        name: real, synthetic, camxtime, dycheck, dynpose, spatialvid or vista4d.
        split: "test", for the dataset itself.
        streaming: Read Hub files by range as they are used. Without it the selected files are downloaded first.
        columns: The columns to keep, besides `case`. No file is opened for the others.
        cases: The names or glob patterns of the cases to keep.
        extra_sources: More folders or repos whose files join the cases of `real` or `synthetic`. For the upstream
            estimates the default is the repo of their videos.
        root: For a hub package, a local copy of the files that it refers to, or a mapping from repo to copy.
        revision: Of a Hub repo. It is pinned to one commit now.
        token: For a private or gated repo. The default is the one that the Hub's client has stored.
        names: For geo4d, overrides of the key and file names that are assumed: a mapping, or a JSON file.
    """
    if int(datasets.__version__.partition(".")[0]) < OLDEST_DATASETS:
        raise ImportError(
            f"datasets4d.load_dataset needs datasets {OLDEST_DATASETS} or later, not {datasets.__version__}. "
            "Upgrade it, or use the loading scripts"
        )
    columns_of(name)
    check_split(split)
    if extra_sources and name not in ESTIMATES:
        raise ValueError(f"extra_sources adds files to `real` and `synthetic`; a case of {name!r} has one source")
    source = open_source(path, revision=revision, token=token)
    catalog = any_catalog(
        name, source, columns=columns, cases=cases, extra_sources=extra_sources, root=root, token=token, names=names
    )
    builder = CaseBuilder(name, catalog=catalog)
    return builder.as_streaming_dataset(split=split) if streaming else builder.as_dataset(split)


def load_from_disk(path: Location) -> Any:
    """Reopen what `save_to_disk` wrote. It holds references, not pixels, so the files must still be where they were."""
    return datasets.load_from_disk(os.fspath(path))

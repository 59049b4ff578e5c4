"""The `datasets` builders. The loading scripts subclass them, and `datasets4d.load_dataset` calls them."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import datasets
import pyarrow as pa

from datasets4d.formats.lazy import lazy_row
from datasets4d.formats.reference import Reference
from datasets4d.hf.download import download
from datasets4d.hf.feature import as_table, features_of
from datasets4d.io import Location, Token, open_source
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import Names
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.geo4d.names import Overrides
from datasets4d.sets.schema import CONFIGS
from datasets4d.sets.sources import open_catalog

SPLIT = "test"


def builder_configs(*names: str) -> list[datasets.BuilderConfig]:
    """The value for a builder's `BUILDER_CONFIGS`."""
    return [datasets.BuilderConfig(name=name, version=datasets.Version("1.0.0")) for name in names]


class CaseBuilder(datasets.ArrowBasedBuilder):
    """Rows of references, from the folder or repo `data_dir` or from a ready `catalog`.

    The rows are small, so a prepared dataset is a table in memory. The `datasets` cache is not used: its key knows
    nothing of a folder's content, and would serve yesterday's rows.
    """

    BUILDER_CONFIGS = builder_configs(*CONFIGS)
    UPSTREAM: ClassVar[str] = ""  # the repo to read without `data_dir`

    def __init__(
        self,
        config_name: str | None = None,
        *,
        data_dir: Location | None = None,
        token: Token = None,
        columns: Names = None,
        cases: Names = None,
        extra_sources: Location | Iterable[Location] | None = None,
        names: Overrides = None,
        catalog: Catalog | None = None,
        **options: Any,
    ) -> None:
        if config_name is None or config_name not in self.builder_configs:
            raise unknown("config", config_name, self.builder_configs)
        self.catalog = catalog or open_catalog(
            config_name, open_source(data_dir or self.UPSTREAM, token=token),
            columns=columns, cases=cases, extra_sources=extra_sources, names=names, token=token,
        )  # fmt: skip
        self._table: pa.Table | None = None
        # The token is withheld, since a builder is pickled with its stream.
        super().__init__(config_name=config_name, **{**options, "cache_dir": "memory://datasets4d", "info": None})
        self._schema = self.info.features.arrow_schema

    def _info(self) -> datasets.DatasetInfo:
        splits = datasets.SplitDict({SPLIT: datasets.SplitInfo(SPLIT, num_examples=len(self.catalog.cases))})
        return datasets.DatasetInfo(
            features=features_of(self.catalog.config, self.catalog.columns, local=True), splits=splits
        )

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(SPLIT, gen_kwargs={"shards": list(range(len(self.catalog.shards)))})]

    def _generate_tables(self, shards: list[int]) -> Iterator[tuple[int, pa.Table]]:
        for shard in shards:
            yield shard, as_table(self.catalog.shard_rows(shard), self._schema)

    def decoded_rows(self, shards: list[int]) -> Iterator[tuple[int, Row]]:
        """What `_generate_tables` decodes to. Unformatted iteration takes these, and skips Arrow."""
        blank = dict.fromkeys(self.catalog.columns)
        for shard in shards:
            for row in self.catalog.shard_rows(shard):
                yield shard, blank | lazy_row({name: value for name, value in row.items() if name in blank})

    def download_and_prepare(self, *args: Any, **options: Any) -> None:
        """Make every row, and fetch the files that they refer to into the Hub cache."""
        rows = self.catalog.all_rows()
        download(value for row in rows for value in row.values() if isinstance(value, Reference))
        self._table = as_table(rows, self._schema)

    def as_dataset(self, split: str | None = None, *args: Any, **options: Any) -> Any:
        """The prepared rows, or a dict of the one split."""
        check_split(split)
        if self._table is None:
            self.download_and_prepare()
        fingerprint = uuid.uuid4().hex
        dataset = datasets.Dataset(self._table, self.info, datasets.Split.TEST, fingerprint=fingerprint)
        return datasets.DatasetDict({SPLIT: dataset}) if split is None else dataset


def check_split(split: object) -> None:
    """Refuse any split but the one."""
    if split is not None and str(split) != SPLIT:
        raise unknown("split", str(split), [SPLIT])

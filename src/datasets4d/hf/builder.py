"""The `datasets` builder. The loading scripts subclass it, and `datasets4d.load_dataset` calls it."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import datasets
import pyarrow as pa

from datasets4d.hf.download import download
from datasets4d.hf.schemas import as_table, features_of, with_null_columns
from datasets4d.hf.splits import SPLIT, positions_in
from datasets4d.io import Access, Location, Token
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import Names
from datasets4d.sets.catalog import Catalog, LoadOptions, Overrides, Rewrite
from datasets4d.sets.registry import set_of


def builder_configs(*names: str) -> list[datasets.BuilderConfig]:
    """The value for a builder's `BUILDER_CONFIGS`."""
    return [datasets.BuilderConfig(name=name, version=datasets.Version("1.0.0")) for name in names]


class CaseBuilder(datasets.ArrowBasedBuilder):
    """Rows of references, from a ready `catalog`, or else from the folder or repo `data_dir` or the upstream repo.

    The rows are small, so a prepared dataset is a table in memory. The `datasets` cache is not used: its key knows
    nothing of a folder's content, and would serve yesterday's rows.
    """

    def __init__(
        self,
        config_name: str | None = None,
        *,
        data_dir: Location | None = None,
        cache_dir: Location | None = None,
        token: Token = None,
        columns: Names = None,
        cases: Names = None,
        extra_sources: Location | Iterable[Location] | None = None,
        names: Overrides = None,
        rewrite: Rewrite | None = None,
        catalog: Catalog | None = None,
        **options: Any,
    ) -> None:
        if catalog is None:
            if config_name is None or config_name not in self.builder_configs:
                raise unknown("config", config_name, self.builder_configs)
            case_set, access = set_of(config_name), Access.grant(token, cache_dir)
            source = access.open(data_dir or case_set.repo)
            asked = LoadOptions(access, columns, cases, extra_sources, names, rewrite=rewrite)
            catalog = case_set.open(config_name, source, asked)
        self.catalog = catalog
        self._table: pa.Table | None = None
        # The token is withheld, since a builder is pickled with its stream.
        super().__init__(config_name=catalog.config, **{**options, "cache_dir": "memory://datasets4d", "info": None})
        self._schema = self.info.features.arrow_schema

    def _info(self) -> datasets.DatasetInfo:
        catalog = self.catalog
        features = features_of((catalog.schema[name] for name in catalog.columns), catalog.access)
        splits = datasets.SplitDict({SPLIT: datasets.SplitInfo(SPLIT, num_examples=len(catalog.cases))})
        return datasets.DatasetInfo(features=features, splits=splits)

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(SPLIT, gen_kwargs={"shards": list(range(len(self.catalog.shards)))})]

    def _generate_tables(self, shards: list[int]) -> Iterator[tuple[int, pa.Table]]:
        for shard in shards:
            stored = self.catalog.stored_table(shard)
            table = None if stored is None else with_null_columns(stored, self._schema)
            yield shard, as_table(self.catalog.shard_rows(shard), self._schema) if table is None else table

    def download_and_prepare(self, *args: Any, **options: Any) -> None:
        """Make every row, and fetch the files that they refer to into the Hub cache."""
        self._table = as_table(self.catalog.downloaded_rows(download), self._schema)

    def as_dataset(self, split: str | None = None, *args: Any, **options: Any) -> Any:
        """The prepared rows of a split, or a dict of the one split."""
        positions = positions_in(split or SPLIT, len(self.catalog.cases))
        if self._table is None:
            self.download_and_prepare()
        dataset = datasets.Dataset(self._table, self.info, datasets.Split.TEST, fingerprint=uuid.uuid4().hex)
        if split is None:
            return datasets.DatasetDict({SPLIT: dataset})
        return dataset if positions == list(range(len(dataset))) else dataset.select(positions)

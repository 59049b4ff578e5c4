"""What one config of a package holds, read from its Parquet files, so that its card cannot say otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import datasets
import pyarrow.compute as pc
import pyarrow.parquet as pq

from datasets4d.hf.schemas import stored_features
from datasets4d.sets.registry import set_of


@dataclass(frozen=True)
class Contents:
    """One config of a package."""

    config: str
    files: Sequence[str]
    features: datasets.Features
    first_row: frozenset[str]  # the columns that have a value there, and so may stand in an example
    cases: int = 0
    size: int = 0  # of the files, in bytes
    sources: frozenset[str] = frozenset()  # the folders and pinned repos that its references name

    @classmethod
    def read(cls, package: Path, config: str, files: Sequence[str]) -> Contents:
        """The contents of these Parquet files, whose paths are relative to the package."""
        with pq.ParquetFile(package / files[0]) as part:
            features = datasets.Features.from_arrow_schema(part.schema_arrow)
            batch = next(part.iter_batches(1, row_groups=[0]))
        first_row = frozenset(name for name in features if not batch[name].null_count)
        source_fields = [f"{name}.source" for name, feature in features.items() if isinstance(feature, dict)]
        cases, sources = 0, set()
        for file in files:
            with pq.ParquetFile(package / file) as part:
                cases += part.metadata.num_rows
                for column in part.read(source_fields).flatten().columns:
                    sources.update(pc.unique(column).drop_null().to_pylist())
        size = sum((package / file).stat().st_size for file in files)
        return cls(config, files, features, first_row, cases, size, frozenset(sources))

    @classmethod
    def possible(cls, config: str) -> Contents:
        """All that the config can hold."""
        features = stored_features(config)
        return cls(config, [f"data/{config}/test-*.parquet"], features, frozenset(features))

    @property
    def columns(self) -> list[str]:
        """The stored columns and previews, less those that only other configs have."""
        declared = set_of(self.config).columns.values()
        foreign = {column.name for column in declared if column.only and self.config not in column.only}
        return [name for name in self.features if name not in foreign]

"""What the cases of any source have in common: rows, shards, and fetching ahead."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Self

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.io import Access, Location, Root, Source
from datasets4d.io.source import Place
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.selection import Names, choose_cases, choose_columns
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.columns import Column
from datasets4d.sets.summary import Summary

Row = dict[str, Any]  # by column: a scalar, an array, or None
Overrides = Mapping[str, str | Sequence[str]] | Location | None
Rewrite = Callable[[dict[str, Any]], dict[str, Any]]  # from a manifest's entry to the one to use
Download = Callable[..., None]  # `hf.download.download`

FIRST_AHEAD, MOST_AHEAD = 16, 64  # shards whose files are described in one go


@dataclass(frozen=True)
class LoadOptions:
    """What a user asks of a config. `datasets4d.load_dataset` describes each field."""

    access: Access
    columns: Names = None
    cases: Names = None
    extra_sources: Location | Iterable[Location] | None = None
    names: Overrides = None
    root: Root | None = None
    rewrite: Rewrite | None = None


class Catalog(ABC):
    """The selected cases and columns of one config. Making one lists files; making a row may open them."""

    def __init__(
        self,
        config: str,
        schema: Mapping[str, Column],
        sources: Sequence[Source],
        cases: Iterable[str],
        options: LoadOptions,
    ) -> None:
        self.config, self.schema, self.sources, self.access = config, schema, list(sources), options.access
        self.columns = choose_columns(schema, options.columns)
        self._select(choose_cases(cases, options.cases))

    def _select(self, cases: list[str]) -> None:
        self.cases = cases
        self.shards = [list(group) for _, group in groupby(cases, self.group)]  # what is shuffled and dealt to workers
        self._prefetched: set[int] = set()

    @abstractmethod
    def stored_rows(self, cases: Sequence[str]) -> list[Row]:
        """The rows of some cases of one shard, with a `Reference` for each array. Empty columns may be left out."""

    def stored_table(self, shard: int) -> Any:
        """A shard's rows as an Arrow table, if they are stored as one, and else None. It may lack empty columns."""
        return None

    def group(self, case: str) -> str:
        """Neighbouring cases of one group share files, so they go to one worker."""
        return case

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        """Calls that can run side by side, after which the shard's rows cost no request."""
        return [lambda: self.stored_rows(cases)]

    def with_columns(self, columns: list[str]) -> Self:
        """The same cases, with fewer columns."""
        narrow = copy.copy(self)
        narrow.columns = columns
        return narrow

    def with_cases(self, cases: list[str]) -> Self:
        """The same columns, for some of the cases."""
        narrow = copy.copy(self)
        narrow._select(cases)
        return narrow

    def rows(self, cases: Sequence[str]) -> list[Row]:
        """The rows of some cases of one shard, with every selected column and a lazy array for each reference."""
        arrays: dict[tuple[str, int], LazyArray] = {}  # cases that share a reference share its array
        stored_rows, rows = self.stored_rows(cases), []
        for stored in stored_rows:
            row = {name: stored.get(name) for name in self.columns}
            for name, value in row.items():
                if isinstance(value, Reference):
                    if (name, id(value)) not in arrays:
                        arrays[name, id(value)] = LazyArray(value, self.schema[name].meaning, self.access)
                    row[name] = arrays[name, id(value)]
            rows.append(row)
        return rows

    def shard_rows(self, shard: int) -> list[Row]:
        """The rows of one shard."""
        if shard not in self._prefetched and any(source.remote for source in self.sources):
            self._prefetch_from(shard)
        return self.rows(self.shards[shard])

    def _prefetch_from(self, shard: int) -> None:
        """Describe a remote shard's files together with those of the next ones.

        The batches grow, so the first row comes quickly and a long listing pays few round trips. Nothing goes on in
        the background afterwards.
        """
        done = len(self._prefetched)
        count = 1 if done == 0 else FIRST_AHEAD if done < FIRST_AHEAD else MOST_AHEAD
        remaining = (number for number in range(shard, len(self.shards)) if number not in self._prefetched)
        batch = list(islice(remaining, count))

        def run(task: Callable[[], object]) -> None:
            with suppress(DataError):  # it is raised again when the faulty case's own row is made
                task()

        tasks = [task for number in batch for task in self.prefetch_tasks(self.shards[number])]
        parallel_map(run, tasks, remote=True)
        self._prefetched.update(batch)

    def each_row(self) -> Iterator[Row]:
        """The rows of every shard, with one shard in memory at a time."""
        for shard in range(len(self.shards)):
            yield from self.shard_rows(shard)

    def all_rows(self) -> list[Row]:
        """The same, all at once."""
        return list(self.each_row())

    def summary(self) -> Summary:
        """What `info` shows of the selected cases."""
        return Summary.of(self.each_row())

    def listing_files(self) -> list[Place]:
        """The files that rows are made from and do not refer to. With them, a download loads offline anywhere."""
        return []

    def downloaded_rows(self, download: Download) -> list[Row]:
        """The rows of every shard, once `download` has fetched their files."""
        rows = self.all_rows()
        download([*self.listing_files(), *files_of(rows)])
        return rows


def arrays_in(rows: Iterable[Row]) -> list[LazyArray]:
    """Every lazy array of the rows."""
    return [value for row in rows for value in row.values() if isinstance(value, LazyArray)]


def files_of(rows: Iterable[Row]) -> list[Place]:
    """Every file that the rows refer to."""
    distinct = {id(array): array for array in arrays_in(rows)}.values()
    return [Place(array.source, path, size) for array in distinct for path, size in array.files.items()]

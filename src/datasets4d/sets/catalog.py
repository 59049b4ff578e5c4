"""What the cases of any source have in common: shards, and learning ahead."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby, islice
from typing import Any, Self

from datasets4d.io import Source
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.selection import Names, choose_columns
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.schema import columns_of

Row = dict[str, Any]  # by column: a scalar, a Reference, or None

MOST_AHEAD = 64  # shards whose files are learned in one go


class Catalog(ABC):
    """The selected cases and columns of one config. Making one lists files; making a row may open them."""

    def __init__(self, config: str, sources: Sequence[Source], cases: list[str], columns: list[str]) -> None:
        self.config, self.sources, self.cases, self.columns = config, list(sources), cases, columns
        self._learned: set[int] = set()

    @abstractmethod
    def rows(self, cases: Sequence[str]) -> list[Row]:
        """The rows of some cases of one shard. A column that is left out is None."""

    def with_columns(self, columns: list[str]) -> Self:
        """The same cases, for the rows of fewer columns."""
        narrow = copy.copy(self)
        narrow.columns = columns
        return narrow

    def group(self, case: str) -> str:
        """Neighbouring cases of one group share files, so they go to one worker."""
        return case

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        """Calls that can run side by side, after which the shard's rows cost no request."""
        return [lambda: self.rows(cases)]

    @cached_property
    def shards(self) -> list[list[str]]:
        """The cases, as the units that `datasets` shuffles and deals out to workers."""
        return [list(cases) for _, cases in groupby(self.cases, self.group)]

    def prefetch_from(self, shard: int) -> None:
        """Before a remote shard is first used, learn its files together with those of the next ones.

        The batches grow, so the first row comes quickly and a long listing pays few round trips. Nothing goes on in
        the background afterwards.
        """
        if shard in self._learned or not any(source.remote for source in self.sources):
            return
        unlearned = (at for at in range(shard, len(self.shards)) if at not in self._learned)
        batch = list(islice(unlearned, min(MOST_AHEAD, 1 + 3 * len(self._learned))))

        def learn(task: Callable[[], object]) -> None:
            with suppress(DataError):  # it is raised again when the faulty case's own row is made
                task()

        parallel_map(learn, [task for at in batch for task in self.prefetch_tasks(self.shards[at])], remote=True)
        self._learned.update(batch)

    def shard_rows(self, shard: int) -> list[Row]:
        """The rows of one shard."""
        self.prefetch_from(shard)
        return self.rows(self.shards[shard])

    def all_rows(self) -> list[Row]:
        """The rows of every shard."""
        return [row for shard in range(len(self.shards)) for row in self.shard_rows(shard)]


def schema_columns(config: str, columns: Names) -> list[str]:
    """`choose_columns` among those of a config."""
    return choose_columns(columns_of(config), columns)

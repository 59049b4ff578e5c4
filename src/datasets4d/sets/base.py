"""What a set of cases must provide. A new one subclasses `CaseSet` and `Catalog`, and joins `registry`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from datasets4d.io import Source
from datasets4d.sets.card import CardText
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.checkout import Checkout
from datasets4d.sets.columns import Column, Preview
from datasets4d.sets.findings import Findings


class Task(Enum):
    """What a model is to make of a case, which decides how it is scored."""

    WORLD = auto()  # a 4D world that reconstructs the video
    GEOMETRY = auto()  # the video's depth, flow and tracks
    NOVEL_VIEW = auto()  # the video as other cameras see it


class CaseSet(ABC):
    """Configs that share their columns and the way in which their cases are found."""

    name: str  # marks its column table in the docs
    configs: tuple[str, ...]
    columns: Mapping[str, Column]
    previews: tuple[Preview, ...] = ()
    tasks: Mapping[str, Task] = {}  # of each config that can be scored
    repo: str = ""  # where its authors publish it
    card: CardText
    rows_per_part = 100  # in one Parquet file of a hub package, which is also what an interrupted build does again
    takes_extra_sources = False
    takes_rewrite = False
    checks_whole_config = True  # whether `check` keeps every row in memory, for `check_catalog`

    @abstractmethod
    def configs_in(self, source: Source) -> list[str]:
        """Those of its configs that a folder or repo can be seen to hold."""

    @abstractmethod
    def open(self, config: str, source: Source, options: LoadOptions) -> Catalog:
        """The selected cases and columns of one config."""

    def open_for_check(self, config: str, source: Source, options: LoadOptions, findings: Findings) -> Catalog:
        """The same, but a case that cannot be listed may go into `findings` in place of stopping the others."""
        return self.open(config, source, options)

    def open_for_build(self, config: str, sources: Sequence[Source], options: LoadOptions) -> Catalog:
        """The cases that a hub package of these sources has. Those that hold the config come first."""
        return self.open(config, sources[0], options)

    def config_of(self, row: Mapping[str, Any]) -> str | None:
        """Which of its configs a row without a column `config` is from, if its arrays show that."""
        return None

    def check_row(self, config: str, row: Row, findings: Findings) -> None:  # noqa: B027
        """Add what is wrong with one case, beyond its files, shapes and dtypes."""

    def check_catalog(self, catalog: Catalog, rows: list[Row], findings: Findings) -> None:  # noqa: B027
        """Add what is wrong with the config as a whole."""

    def checkout(self, catalog: Catalog) -> Checkout:
        """The files of these cases, and where the set's own scorer reads them."""
        raise ValueError(
            f"{catalog.config!r} has no benchmark checkout to download into. To fetch some of its cases, pass "
            "`cases` to datasets4d.load_dataset without streaming"
        )

    def preview_frame(self, row: Row) -> int:
        """The frame that the still previews show."""
        return (row.get("num_frames") or 1) // 2

    def preview_span(self, row: Row) -> int:
        """How many frames, from the first on, a moving preview's frames are spread over."""
        return row.get("num_frames") or 1

    def may_show(self, config: str, column: str, repo: Source) -> bool:
        """Whether a published preview may show the pixels of this column, whose file is in `repo`."""
        return True

"""How a set declares what a dataset card says of it. A package's card has only the parts that apply to it."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass

OTHER = "other"  # the Hub's id for a licence that is not on its list


@dataclass(frozen=True)
class Passage:
    """Markdown, and what a package must hold for it to be true."""

    text: str
    _: KW_ONLY
    configs: str = ""  # one of these, with spaces between them; empty is any of its set's
    columns: str = ""  # and one of these in that config, likewise

    def applies(self, held: Mapping[str, Collection[str]]) -> bool:
        """Whether it is true of a package that has these columns in these configs."""
        return any(
            not self.columns or any(column in held[config] for column in self.columns.split())
            for config in self.configs.split() or held
            if config in held
        )


@dataclass(frozen=True)
class Credit(Passage):
    """A part of the data, with its origin and its terms."""

    origin: str
    licence: str
    licence_id: str = OTHER


@dataclass(frozen=True)
class CardText:
    """All that a card may say of one set."""

    title: str
    configs: Mapping[str, str]  # what each holds, in one line
    notes: tuple[Passage, ...] = ()  # paragraphs above the table of columns
    limits: tuple[Passage, ...] = ()
    credits: tuple[Credit, ...] = ()
    tasks: tuple[Passage, ...] = ()  # only task categories that the Hub shows for datasets
    tags: tuple[Passage, ...] = ()
    readers: tuple[Passage, ...] = ()  # an import line, and code that reads a column of `row` without datasets4d
    script: str = ""  # the loading script

"""A package's card and licence file. `card.md` has the prose that all cards share, and each set has its own."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from string import Template

from datasets4d.io import PINNED
from datasets4d.publish import card_examples
from datasets4d.publish.card_header import header
from datasets4d.publish.contents import Contents
from datasets4d.sets.base import CaseSet
from datasets4d.sets.card import CardText, Passage
from datasets4d.sets.registry import SETS, all_configs, set_of

LICENCE_HEADING = "# Licences and credit\n"
_LOCAL = "**For local use only. Do not upload it:** it may hold local paths and previews of any video."

Held = Mapping[str, Collection[str]]  # the columns and previews of each config


def package_card(contents: Sequence[Contents], *, local: bool) -> str:
    """A package's README.md. Its only text from outside is the names of repos, whose characters `PINNED` limits."""
    rows = [(f"`{own.config}`", f"{own.cases:,}", set_of(own.config).card.configs[own.config]) for own in contents]
    sources = sorted({source for own in contents for source in own.sources})
    repos = [f"- Files are read from `{pin[1]}` at commit `{pin[2]}`." for pin in map(PINNED.fullmatch, sources) if pin]
    holds = _paragraphs(_table(("config", "cases", "holds"), rows), "\n".join(repos), _LOCAL if local else "")
    return _card(contents, holds, card_examples.loading(contents[0], local=local))


def repository_card() -> str:
    """The repository's dataset_card.md: the card of a package that has everything, and the loading scripts."""
    contents = [Contents.possible(config) for config in all_configs()]
    rows = [(f"`{config}`", f"`{own.repo}`", own.card.configs[config]) for own in SETS for config in own.configs]
    about = "`datasets4d build` writes a card like this one for each package, with only what that package holds."
    loading = _paragraphs(card_examples.loading(contents[0], local=False), card_examples.scripts(contents))
    return _card(contents, _paragraphs(_table(("config", "from", "holds"), rows), about), loading)


def licence_file(contents: Sequence[Contents]) -> str:
    """The file that the header names for licences that the Hub has no id for."""
    return f"{LICENCE_HEADING}\n{_licences(contents)}\n"


def column_table(case_set: CaseSet, held: Held) -> str:
    """The columns that these configs of a set have, in Markdown."""
    previews = {preview.name: preview for preview in case_set.previews}
    rows = []
    for name in sorted({name for names in held.values() for name in names}, key=[*case_set.columns, *previews].index):
        having = [f"`{config}`" for config, names in held.items() if name in names]
        only = f". Only in {', '.join(having)}" if len(having) < len(held) else ""
        if name in previews:
            rows.append((f"`{name}`", "", "preview", "", previews[name].about + only))
        else:
            column = case_set.columns[name]
            shape = f"({', '.join(column.meaning.axes)})" if column.meaning else ""
            dtype = "list of string" if column.dtype == "list" else column.dtype
            rows.append((f"`{name}`", shape, dtype, column.unit, column.about + only))
    return _table(("column", "shape", "dtype", "unit", "meaning"), rows)


def held_by_set(contents: Sequence[Contents]) -> dict[CaseSet, Held]:
    """Each set that the package has, with the columns of its configs there."""
    held: dict[CaseSet, dict[str, Collection[str]]] = {}
    for own in contents:
        held.setdefault(set_of(own.config), {})[own.config] = own.columns
    return dict(held)


def _card(contents: Sequence[Contents], holds: str, loading: str) -> str:
    sets = held_by_set(contents)
    title = f"{' and '.join(case_set.card.title for case_set in sets)}, by reference"
    first_of_each_set = [next(own for own in contents if own.config in held) for held in sets.values()]
    body = Template(files("datasets4d.publish").joinpath("card.md").read_text("utf-8")).substitute(
        title=title,
        holds=holds,
        loading=loading,
        reading=_paragraphs(*map(card_examples.reading, first_of_each_set)),
        sets=_paragraphs(*(_section(case_set, held) for case_set, held in sets.items())),
        licences=_licences(contents),
        limits="".join(f"- {limit.text}\n" for limit in _true_of(contents, lambda card: card.limits)),
    )
    licences = dict.fromkeys(credit.licence_id for credit in _true_of(contents, lambda card: card.credits))
    tasks = dict.fromkeys(task.text for task in _true_of(contents, lambda card: card.tasks))
    tags = dict.fromkeys(tag.text for tag in _true_of(contents, lambda card: card.tags))
    return f"{header(contents, title, list(licences), list(tasks), ['4d', 'video', *tags, 'datasets4d'])}\n{body}"


def _section(case_set: CaseSet, held: Held) -> str:
    notes = [note.text for note in case_set.card.notes if note.applies(held)]
    return _paragraphs(f"### {case_set.card.title}", "\n".join(notes), column_table(case_set, held))


def _licences(contents: Sequence[Contents]) -> str:
    credits = _true_of(contents, lambda card: card.credits)
    terms = "The data belongs to its authors, and each part keeps its own terms."
    if any("-nc" in credit.licence_id for credit in credits):
        terms += " Those with NC in their name forbid commercial use."
    rows = [(credit.text, credit.origin, credit.licence) for credit in credits]
    return _paragraphs(terms, _table(("part", "made with, or taken from", "licence"), rows))


def _true_of[P: Passage](contents: Sequence[Contents], part: Callable[[CardText], Iterable[P]]) -> list[P]:
    """The passages in one part of each set's text that apply to the package."""
    sets = held_by_set(contents)
    return [passage for case_set, held in sets.items() for passage in part(case_set.card) if passage.applies(held)]


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (head, *rows))
    return "\n".join([first, "|" + "---|" * len(head), *rest])


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

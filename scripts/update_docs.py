#!/usr/bin/env python3
"""Regenerate the card, the API reference, and the docs' tables of columns and names."""

import inspect
import re
import textwrap
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets4d
from datasets4d.extract.devices import open_rasteriser
from datasets4d.extract.pipeline import extract_world, render_world, track_points
from datasets4d.extract.sample import write_sample_world
from datasets4d.publish.card import column_table, held_by_set, repository_card
from datasets4d.publish.contents import Contents
from datasets4d.sets.geo4d.names import ROLES
from datasets4d.sets.registry import all_configs

ROOT = Path(__file__).resolve().parent.parent
EXTRACT: list[Any] = [write_sample_world, extract_world, render_world, track_points, open_rasteriser]

# Without an underscore because other modules use them, and yet no promise to users.
INTERNAL = {
    "Clip",
    *(f"LazyArray.{name}" for name in ("with_meaning", "located", "to_struct", "is_users", "read_each")),
    *(f"LazyArray.{name}" for name in ("on_video_grid", "source", "framed", "block")),
}

API_INTRODUCTION = """\
# API reference

This page is generated from the docstrings. In its examples `np` is NumPy, `ESTIMATES` is a folder of sample data,
`PACKAGE` is its hub package, `cases` is a dataset of one `real` case from it, and `clip` is four of its frames."""


def _signature(name: str, function: Any, *, is_method: bool = False) -> str:
    """Without annotations: the text gives shapes and dtypes, which they cannot."""
    parameters = list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())[is_method:]
    return name + str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def _code(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def _markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a docstring whose sections are `Args:`, `Returns:`, `Example:` and the like."""
    summary, *sections = re.split(r"^([A-Z]\w+):\n", docstring, flags=re.MULTILINE)
    yield summary.strip()
    for heading, indented in zip(sections[::2], sections[1::2]):
        text = textwrap.dedent(indented).strip()
        if heading.startswith("Example"):
            yield _code("pycon", text)
        elif heading in ("Args", "Attributes"):
            yield re.sub(r"^([\w*]+):", r"- `\1`:", text.replace("\n    ", "\n  "), flags=re.MULTILINE)
        else:
            yield f"**{heading}:** {text}"


def _members(owner: type) -> Iterator[str]:
    """A list item for each documented method and property."""
    for name, member in vars(owner).items():
        is_public = name == "__call__" or not (name.startswith("_") or f"{owner.__name__}.{name}" in INTERNAL)
        is_method = inspect.isfunction(member)
        if is_public and (is_method or isinstance(member, property | cached_property)) and member.__doc__:
            head = _signature(name, member, is_method=True) if is_method else name
            text = "\n\n".join(_markdown(inspect.cleandoc(member.__doc__)))
            yield f"- **`{head}`**: {textwrap.indent(text, '  ').lstrip()}"


def _entry(name: str, value: Any, path: str) -> Iterator[str]:
    """A function or a class. One that users do not construct has no `Args`, and so no signature."""
    docstring = inspect.cleandoc(value.__doc__)
    yield f"### `{name}`"
    if "Args:" in docstring or not inspect.isclass(value):
        yield _code("py", textwrap.fill(_signature(path, value), 116, subsequent_indent="    ", break_on_hyphens=False))
    yield from _markdown(docstring)
    if inspect.isclass(value) and (members := "\n".join(_members(value))):
        yield members


def _with_results(public: dict[str, Any]) -> dict[str, Any]:
    """The names, and after a function any class of ours that it returns."""
    named = {}
    for name, value in public.items():
        named[name] = value
        result: Any = get_annotations(value, format=Format.FORWARDREF).get("return")
        is_ours = inspect.isclass(result) and result.__module__.startswith("datasets4d")
        if is_ours and result.__name__ not in {*public, *INTERNAL}:
            named[result.__name__] = result
    return named


def api_reference() -> str:
    """Every name in the `__all__` of the package and of its public modules, and the extractor's functions."""
    modules = [value for name in dir(datasets4d) if inspect.ismodule(value := getattr(datasets4d, name))]
    parts = [API_INTRODUCTION]
    for module in (datasets4d, *modules):
        public = _with_results({name: getattr(module, name) for name in module.__all__})
        parts.append(f"## `{module.__name__}`")
        if module is not datasets4d:
            parts.append(inspect.cleandoc(module.__doc__ or ""))
        parts.append(textwrap.fill(", ".join(f"[`{name}`](#{name.lower()})" for name in module.__all__), 120))
        for name, value in public.items():
            parts += _entry(name, value, f"{module.__name__}.{name}")
    parts += ["## `datasets4d.extract`", "Import each function from the module that its signature names."]
    for function in EXTRACT:
        parts += _entry(function.__name__, function, f"{function.__module__}.{function.__name__}")
    return "\n\n".join(parts) + "\n"


def filled(page: Path, **regions: str) -> str:
    """The page, with each region in place of what stands between `<!-- name -->` and `<!-- /name -->`."""
    pattern = rf"(<!-- ({'|'.join(regions)}) -->\n).*?(<!-- /\2 -->)"
    return re.sub(pattern, lambda at: f"{at[1]}{regions[at[2]]}\n{at[3]}", page.read_text("utf-8"), flags=re.DOTALL)


def current() -> dict[Path, str]:
    """What each generated file should hold."""
    columns, geo4d = ROOT / "docs/columns.md", ROOT / "docs/geo4d.md"
    sets = held_by_set([Contents.possible(config) for config in all_configs()])
    tables = {case_set.name: column_table(case_set, held) for case_set, held in sets.items()}
    roles = [f"| {', '.join(f'`{role}`' for role in roles)} | {about} |" for about, roles in ROLES.items()]
    return {
        ROOT / "dataset_card.md": repository_card(),
        ROOT / "docs/api.md": api_reference(),
        columns: filled(columns, **tables),
        geo4d: filled(geo4d, names="\n".join(["| role | names |", "|---|---|", *roles])),
    }


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")

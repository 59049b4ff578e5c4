"""A card's examples. Each names a config of the package, and columns that have a value in its first row."""

from collections.abc import Sequence

import datasets

from datasets4d.publish.contents import Contents
from datasets4d.sets.registry import set_of

_SCRIPTS = """\
**The loading scripts** in the `datasets4d` repository, {scripts}, read the authors' files. They need `datasets` 3.6,
the last version that runs scripts. `ESTIMATES` is `"{repo}"` or a folder that holds its files.

```python
# datasets 3.6
import datasets

rows = datasets.load_dataset(
    "{script}", "{config}", split="test", streaming=True, trust_remote_code=True, data_dir=ESTIMATES
)
print(next(iter(rows))["{column}"].shape)
```"""


def _code(*lines: str) -> str:
    return "\n".join(["```python", *lines, "```"])


def _load(library: str, contents: Contents, more: str = "") -> str:
    return f'rows = {library}.load_dataset(PACKAGE, "{contents.config}", split="test", streaming=True{more})'


def _large_array(contents: Contents) -> str:
    """The first of the row's maps or, without one, of its other references. Empty if it has none."""
    meanings = {
        name: column.meaning
        for name, column in set_of(contents.config).columns.items()
        if column.meaning and name in contents.first_row and isinstance(contents.features[name], dict)
    }
    return min(meanings, key=lambda name: not meanings[name].kind.is_map, default="")


def _picture(contents: Contents, array: str) -> str:
    """A preview of that array or, without one, any other. Empty if the row has none."""
    shows = {
        preview.name: preview.columns
        for preview in set_of(contents.config).previews
        if preview.name in contents.first_row and contents.features[preview.name] == datasets.Image()
    }
    return min(shows, key=lambda name: array not in shows[name], default="")


def loading(contents: Contents, *, local: bool) -> str:
    """How to load a config, with and without this library."""
    array = _large_array(contents)
    shown = ['row["case"]']
    shown += [f'row["{picture}"].size'] if (picture := _picture(contents, array)) else []
    shown += [f'row["{array}"]["shape"]'] if array else []
    parts = [
        "**With `datasets` alone**, a row has its metadata, previews and references:",
        _code(
            "import datasets", "", _load("datasets", contents), "row = next(iter(rows))", f"print({', '.join(shown)})"
        ),
    ]
    if array:
        read = f'print(next(iter(rows))["{array}"][0].shape)'
        parts += [
            "**With `datasets4d`**, each reference is a lazy array, which reads only the frames that you index:",
            _code("import datasets4d", "", _load("datasets4d", contents), read),
        ]
    if array and not local:  # these features read only the Hub
        parts += [
            "Its features do the same for `datasets`:",
            _code(
                "import datasets, datasets4d",
                "",
                f'features = datasets4d.features("{contents.config}")',
                _load("datasets", contents, ", features=features"),
                read,
            ),
        ]
    return "\n\n".join(parts)


def scripts(contents: Sequence[Contents]) -> str:
    """How to load the first config with its script, which needs no package."""
    names = dict.fromkeys(f"`{set_of(own.config).card.script}`" for own in contents)
    first = contents[0]
    case_set = set_of(first.config)
    return _SCRIPTS.format(
        scripts=" and ".join(names),
        repo=case_set.repo,
        script=case_set.card.script,
        config=first.config,
        column=_large_array(first),
    )


def reading(contents: Contents) -> str:
    """How to read a config's arrays with other libraries. Empty if its set has no such code for its first row."""
    held = {contents.config: contents.first_row}
    readers = [reader.text for reader in set_of(contents.config).card.readers if reader.applies(held)]
    if not readers:
        return ""
    start = f"import datasets\n\n{_load('datasets', contents)}\nrow = next(iter(rows))"
    imports, steps = zip(*(code.split("\n\n", 1) for code in [start, *readers]))
    modules = sorted({module for line in imports for module in line.removeprefix("import ").split(", ")})
    return _code(f"import {', '.join(modules)}\n", "\n\n".join(steps))

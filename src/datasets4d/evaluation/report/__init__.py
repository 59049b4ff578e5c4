"""Scores by layer, as geo4d's card asks: one mean would be mostly DynPose."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from datasets4d.hf.rows import one_split, stored_rows
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.text import abbreviate, table

LAYERS = ("category", "supervision", "time_structure", "trajectory", "pattern", "scene")
MOST_SHOWN = 20  # groups of one layer that a printed report shows


class Group(NamedTuple):
    """`macro` is the mean of the sets' means and `micro` the mean over cases. Both are None if nothing was scored."""

    macro: float | None
    micro: float | None
    scored: int
    unscored: int


@dataclass(frozen=True)
class Report:
    """`layers[column][value]` is a group. `unscored` names the cases without a score, by set."""

    overall: Group
    layers: dict[str, dict[Any, Group]]
    unscored: dict[str, list[str]]

    def __repr__(self) -> str:
        rows: list[Sequence[object]] = [("", *Group._fields), ("all", *self.overall)]
        for layer, groups in self.layers.items():
            rows += [(layer,), *((f"  {value}", *group) for value, group in list(groups.items())[:MOST_SHOWN])]
            if len(groups) > MOST_SHOWN:
                rows.append((f"  and {len(groups) - MOST_SHOWN} more",))
        lines = [f"No score in {name} ({len(cases)}): {abbreviate(cases)}" for name, cases in self.unscored.items()]
        return "\n".join([table(rows), *lines])


def _group(cases: Sequence[tuple[str, float | None]]) -> Group:
    by_set = defaultdict(list)
    for name, score in cases:
        if score is not None:
            by_set[name].append(score)
    scores = [score for own in by_set.values() for score in own]
    macro, micro = (fmean(map(fmean, by_set.values())), fmean(scores)) if scores else (None, None)
    return Group(macro, micro, len(scores), len(cases) - len(scores))


def _named(datasets: Any) -> dict[str, Any]:
    if isinstance(datasets, Mapping) and set(datasets) != {"test"}:
        return dict(datasets)
    several = isinstance(datasets, list | tuple) and all(hasattr(rows, "info") or "test" in rows for rows in datasets)
    named: dict[str, Any] = {}
    for given in datasets if several else [datasets]:
        rows = one_split(given)
        name = getattr(rows, "config_name", None) or "cases"
        if named.setdefault(name, rows) is not rows:
            raise ValueError(f"Two datasets are called {name!r}. Pass a dict that names each")
    return named


def report(scores: Mapping[str, Any], datasets: Any, *, by: str | Iterable[str] | None = None) -> Report:
    """Average per-case scores: overall, by set, and by each grouping. Print the result for a table.

    Args:
        scores: Each case's score, or for each set's name such a mapping. A case that is left out, None or NaN counts
            as unscored.
        datasets: One dataset, a list of them, or a dict of them by name.
        by: The columns to group by. The default is those of geo4d's card that the rows have.

    Returns:
        A report whose `overall` and `layers[column][value]` each have `macro`, `micro`, `scored` and `unscored`.

    Example:
        >>> datasets4d.report({"a_full": 0.5}, cases, by="transparent").layers["transparent"][False].micro
        0.5
    """
    # A row's own `config` keeps the sets apart in a dataset that was concatenated from several.
    rows = [(row.get("config") or name, row) for name, own in _named(datasets).items() for row in stored_rows(own)]
    nested = any(isinstance(value, Mapping) for value in scores.values())
    given: Mapping[Any, Any] = (
        {(name, case): score for name in scores for case, score in scores[name].items()} if nested else scores
    )
    keys = [(name, row["case"]) if nested else row["case"] for name, row in rows]
    counts = Counter(keys)
    for key in given:
        if not counts[key]:
            raise unknown("case", key, (str(known) for known in counts))
        if counts[key] > 1:
            raise ValueError(f"Several cases are called {key!r}. Give the scores by set: {{set: {{case: score}}}}")
    numbers = [math.nan if given.get(key) is None else float(given[key]) for key in keys]
    cases = [(name, None if math.isnan(score) else score) for (name, _), score in zip(rows, numbers)]

    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    chosen = [layer for layer in LAYERS if layer in columns] if by is None else [by] if isinstance(by, str) else by
    layers: dict[str, dict[Any, Group]] = {}
    for layer in ("set", *chosen):
        if layer not in ("set", *columns):
            raise unknown("column", layer, columns)
        members = defaultdict(list)
        for (name, row), case in zip(rows, cases):
            value = name if layer == "set" else row.get(layer)
            for one in value if isinstance(value, list) else [value]:
                members[one].append(case)
        if by is not None or set(members) != {None}:
            layers[layer] = {value: _group(members[value]) for value in sorted(members, key=lambda v: (v is None, v))}
    unscored = defaultdict(list)
    for (name, row), (_, score) in zip(rows, cases):
        if score is None:
            unscored[name].append(row["case"])
    return Report(_group(cases), layers, dict(unscored))

"""The cases that a report covers: each one's set and scene, and the groups that it is in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from datasets4d.hf.rows import one_split, stored_rows
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.runtime.errors import unknown

ALL, SET, FAMILY = "all", "set", "trajectory_family"  # the layers that are not columns
LAYERS = ("category", "supervision", "time_structure", FAMILY, "trajectory", "pattern", "scene")
_ALWAYS_READ = ("case", "config", "scene", "trajectory", "transparent")

Row = Mapping[str, Any]


class Layer(NamedTuple):
    """A division of the cases into groups. A case whose value is a list is in a group for each item."""

    values: list[Any]  # each group's, sorted
    cases: np.ndarray  # (M,) int: the case of each membership
    groups: np.ndarray  # (M,) int: its group


@dataclass(frozen=True)
class Cases:
    """The N cases, in the order of their rows."""

    names: list[Any]
    set_names: list[str]  # of each case
    scenes: np.ndarray  # (N,) int. No scene is in two sets, and a case without one is a scene by itself
    has_scenes: bool
    transparent: np.ndarray  # (N,) bool
    layers: dict[str, Layer]  # `ALL`, `SET`, and then the chosen ones

    @property
    def sets(self) -> np.ndarray:
        """(N,) int: each case's group in the layer of sets."""
        return self.layers[SET].groups


def read_cases(datasets: Any, by: Sequence[str] | None) -> Cases:
    """The cases of one or several datasets, grouped by these columns, or by those of geo4d's card that they have."""
    rows: list[Row] = []
    set_names: list[str] = []
    columns: dict[str, None] = {}
    for name, dataset in _by_name(datasets).items():
        own_rows, own_columns = _read(dataset, {*_ALWAYS_READ, *(LAYERS if by is None else by)})
        rows += own_rows
        # A row's own `config` keeps the sets apart in a dataset that was concatenated from several.
        set_names += [row.get("config") or name for row in own_rows]
        columns |= dict.fromkeys(own_columns)
    if "trajectory" in columns:
        columns[FAMILY] = None

    everything = Layer([ALL], np.arange(len(rows)), np.zeros(len(rows), int))
    layers = {ALL: everything, SET: _layer(set_names)}
    for column in LAYERS if by is None else [column for column in by if column not in layers]:
        if by is not None and column not in columns:
            raise unknown("column", column, columns)
        layer = _layer(list(map(_family, rows)) if column == FAMILY else [row.get(column) for row in rows])
        if by is not None or layer.values not in ([], [None]):
            layers[column] = layer

    scenes = [(name, str(row.get("scene") or row["case"])) for name, row in zip(set_names, rows)]
    return Cases(
        names=[row["case"] for row in rows],
        set_names=set_names,
        scenes=_layer(scenes).groups,
        has_scenes=any(row.get("scene") for row in rows),
        transparent=np.array([bool(row.get("transparent")) for row in rows], bool),
        layers=layers,
    )


def _by_name(datasets: Any) -> dict[str, Any]:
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


def _read(dataset: Any, wanted: set[str]) -> tuple[list[Row], Iterable[str]]:
    """The rows with only the wanted columns, so that no array is made or held, and the names of all columns."""
    dataset = one_split(dataset)
    if features := getattr(dataset, "features", None):
        return list(stored_rows(dataset.select_columns([name for name in features if name in wanted]))), features
    rows: list[Row] = []
    columns: dict[str, None] = {}
    for row in stored_rows(dataset):
        rows.append({name: row[name] for name in wanted if name in row})
        columns.update(dict.fromkeys(row))
    return rows, columns


def _family(row: Row) -> str | None:
    """A standard control's name without its direction. Vista4D's free-form names are `other`."""
    trajectory = row.get("trajectory")
    if trajectory not in PATHS:
        return None if trajectory is None else "other"
    move = trajectory.partition("_")[0]
    return "push_pull" if move in ("push", "pull") else move


def _layer(value_of_each_case: Iterable[Any]) -> Layer:
    members = defaultdict(list)
    for case, value in enumerate(value_of_each_case):
        for item in value if isinstance(value, list) else [value]:
            members[item].append(case)
    values = sorted(members, key=lambda value: (value is None, value))
    cases = np.array([case for value in values for case in members[value]], int)
    groups = np.repeat(np.arange(len(values)), [len(members[value]) for value in values])
    in_order = np.argsort(cases, kind="stable")
    return Layer(values, cases[in_order], groups[in_order])

"""Reading a model's scores: `score`'s tables, also after a CSV file or made by hand, and plain mappings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from datasets4d.evaluation.outcomes import REASON, NoScore, State, read_reasons
from datasets4d.evaluation.report.cases import Cases
from datasets4d.evaluation.report.directions import METRICS, plain_name
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.text import printable

STATES = list(State)
NO_STATE = -1
_NOT_METRICS = ["case", "config", REASON]
_UNNAMED = r"Unnamed: \d+"  # what `read_csv` calls a column without a name
_SAVED_INDEX = "Unnamed: 0"
_EMPTY_SUBMISSION = "submission_empty"  # the benchmark calls it uncomputable, though the fault is the model's


@dataclass(frozen=True)
class Column:
    """What one model's tables say of one metric, for each of the report's N cases."""

    values: np.ndarray  # (N,) float64, NaN where there is no score
    states: np.ndarray  # (N,) int8: an index into `STATES`, or `NO_STATE`
    is_empty_submission: np.ndarray  # (N,) bool

    @classmethod
    def blank(cls, count: int) -> Self:
        """A column that says nothing."""
        return cls(np.full(count, np.nan), np.full(count, NO_STATE, np.int8), np.zeros(count, bool))


@dataclass(frozen=True)
class ModelScores:
    """One model's columns by metric, and the cases for which it has a row."""

    columns: dict[str, Column]
    has_row: np.ndarray  # (N,) bool


def holds_tables(scores: Any) -> bool:
    """Whether these are tables, in any nesting, and not plain numbers by case."""
    if isinstance(scores, Mapping | list | tuple):
        parts = scores.values() if isinstance(scores, Mapping) else scores
        return any(holds_tables(part) for part in parts)
    return isinstance(scores, pd.DataFrame | pd.Series)


def read_plain(scores: Mapping[Any, Any], cases: Cases) -> ModelScores:
    """The one metric, `score`, of `{case: score}` or `{set: {case: score}}`."""
    keys = cases.names
    if any(isinstance(value, Mapping) for value in scores.values()):
        scores = {(name, case): score for name in scores for case, score in scores[name].items()}
        keys = list(zip(cases.set_names, cases.names))
    counts = Counter(keys)
    for key in scores:
        if not counts[key]:
            raise unknown("case", key, (str(known) for known in counts))
        if counts[key] > 1:
            raise ValueError(f"Several cases are called {key!r}. Give the scores by set: {{set: {{case: score}}}}")
    column = Column.blank(len(keys))
    column.values[:] = [np.nan if scores.get(key) is None else float(scores[key]) for key in keys]
    return ModelScores({"score": column}, np.ones(len(keys), bool))


def read_tables(model: str, given: Any, cases: Cases) -> ModelScores:
    """A model's table, its list of tables, or its dict of tables by set. An error names the model."""
    if isinstance(given, Mapping):
        tables = list(given.items())
    else:
        tables = [(None, table) for table in (given if isinstance(given, list | tuple) else [given])]
    scores = ModelScores({}, np.zeros(len(cases.names), bool))
    try:
        for set_name, table in tables:
            _add_table(scores, _tidy(table, set_name), cases)
    except ValueError as error:
        raise ValueError(printable(f"The scores of {model!r}: {error}")) from None
    return scores


def _tidy(table: Any, set_name: str | None) -> pd.DataFrame:
    """The table with `case`, and `config` where it is known, as columns."""
    if isinstance(table, pd.Series):
        table = table.to_frame("score" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"They must be DataFrames, as `score` gives them, and one is a {type(table).__name__}")
    table = table.rename(columns=_column_name)
    if table.columns.has_duplicates:
        raise ValueError(f"Two columns are called {table.columns[table.columns.duplicated()][0]!r}")
    index = table.index
    if index.nlevels > 1:  # as from `pd.concat({config: table})`
        table = table.assign(config=index.get_level_values(-2), case=index.get_level_values(-1))
    elif "case" not in table:
        table = table.assign(case=table.get(_SAVED_INDEX, index))
    elif _SAVED_INDEX in table and "config" not in table and not pd.api.types.is_numeric_dtype(table[_SAVED_INDEX]):
        table = table.rename(columns={_SAVED_INDEX: "config"})
    table = table.loc[:, ~table.columns.str.fullmatch(_UNNAMED)].dropna(how="all")  # a spreadsheet's empty cells
    if set_name is not None:
        table = table.assign(config=set_name)
    return table.reset_index(drop=True)


def _column_name(given: object) -> str:
    name = str(given).strip()
    return name.lower() if name.lower() in _NOT_METRICS else name


def _add_table(scores: ModelScores, table: pd.DataFrame, cases: Cases) -> None:
    places = _places(table, cases)
    rows_per_case = np.bincount(places, minlength=len(cases.names))
    scores.has_row[places] = True
    reasons = table[REASON].fillna("").tolist() if REASON in table else [""] * len(table)
    parsed = {cell: _parse_reasons(str(cell)) for cell in set(reasons)}

    for metric in table.columns.drop(_NOT_METRICS, errors="ignore"):
        if (cells := _read_cells(table, metric)) is None:
            continue
        values, stated = cells
        column = scores.columns.setdefault(metric, Column.blank(len(cases.names)))
        repeated = (rows_per_case > 1) | ~np.isnan(column.values) | (column.states != NO_STATE)
        if repeated[places].any():
            raise ValueError(f"The case {cases.names[places[repeated[places]][0]]!r} has two rows of {metric!r}")
        column.values[places] = values
        name_in_reasons = plain_name(metric)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            by_metric = parsed[reasons[row]]
            if reason := by_metric.get(name_in_reasons) or stated.get(row) or by_metric.get(None):
                column.states[places[row]] = STATES.index(reason.state)
                column.is_empty_submission[places[row]] = reason.cause.startswith(_EMPTY_SUBMISSION)


def _places(table: pd.DataFrame, cases: Cases) -> np.ndarray:
    """(rows,) int: the case of each of the table's rows."""
    known: list[Any] = list(map(str, cases.names))
    given = table["case"].tolist()
    if pd.api.types.is_numeric_dtype(table["case"]):  # `read_csv` makes 7 of "007"
        known = pd.to_numeric(pd.Series(known, dtype=object), errors="coerce").tolist()
    else:
        given = list(map(str, given))
    if strays := set(given).difference(known):
        error = unknown("case", min(strays), map(str, cases.names))
        raise ValueError(f"{error}. A table names its cases in its index, or in a column `case`")
    if "config" in table:
        known, given = list(zip(cases.set_names, known)), list(zip(table["config"].tolist(), given))
        if strays := set(given).difference(known):
            (set_name, case), sets = strays.pop(), ", ".join(dict.fromkeys(cases.set_names))
            raise ValueError(f"There is no case {case!r} in a set {set_name!r}. The sets are: {sets}")

    places = dict(zip(known, range(len(known))))
    if len(places) < len(known):
        counts = Counter(known)
        for key in given:
            if counts[key] > 1:
                raise ValueError(f"Several cases are called {key!r}. Give the tables by set: {{model: {{set: table}}}}")
    return np.fromiter(map(places.get, given), int, len(given))


def _read_cells(table: pd.DataFrame, metric: str) -> tuple[np.ndarray, dict[int, NoScore]] | None:
    """A column's (rows,) numbers, and by row the states that stand in place of one. None for a column of notes."""
    cells = table[metric]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan), {}
    values = np.full(len(cells), np.nan)
    stated, faulty = {}, []
    for row, cell in cells.dropna().items():
        try:
            values[row] = float(cell)
        except TypeError, ValueError:
            text = str(cell).strip()
            if text in STATES:  # as in the benchmark's reward.json
                stated[row] = NoScore(State(text), "")
            elif text:
                faulty.append(row)
    if faulty and plain_name(metric) not in METRICS and not stated and np.isnan(values).all():
        return None
    if faulty:
        case, cell = table["case"][faulty[0]], cells[faulty[0]]
        raise ValueError(f"{metric!r} of the case {case!r} is {cell!r}, which is neither a number nor a state")
    return values, stated


def _parse_reasons(cell: str) -> dict[str | None, NoScore]:
    """The reasons by metric. A line that names no metric, as a person writes one, is under None and is for all."""
    reasons: dict[str | None, NoScore] = {}
    for line in filter(str.strip, cell.splitlines()):
        try:
            with_cause = line if line.count(": ") > 1 else f"{line.rstrip(': ')}: "
            reasons |= {plain_name(metric): reason for metric, reason in read_reasons(with_cause).items()}
        except ValueError:
            state, _, cause = (part.strip() for part in line.partition(":"))
            reasons[None] = NoScore(State(state), cause) if state in STATES else NoScore(State.ERROR, line)
    return reasons

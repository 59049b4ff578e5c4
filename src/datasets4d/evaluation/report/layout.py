"""The table that people read: a column for each metric, and for each group a block with a row for each model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datasets4d.evaluation.report.cases import ALL, SET
from datasets4d.evaluation.report.markup import Markup
from datasets4d.evaluation.report.means import MEANS
from datasets4d.evaluation.report.summary import Results
from datasets4d.evaluation.report.tables import STATES
from datasets4d.runtime.errors import unknown

Record = dict[str, Any]  # one row of the summary
Grid = list[list[Record]]  # one group's records, by model and then by metric


class Options(NamedTuple):
    """What a table shows. `Comparison.to_markdown` describes each field."""

    mean: str | None = None
    decimals: int | None = None
    intervals: bool = True
    notes: bool = True


def lay_out(results: Results, summary: pd.DataFrame, markup: Markup, options: Options) -> str:
    """The table of a summary that starts with the layer of all cases, which the notes describe."""
    if options.mean not in (None, *MEANS):
        raise unknown("mean", options.mean, MEANS)
    grids = _grids(results, summary)
    decimals = [
        _decimals(summary["micro"][summary["metric"] == metric]) if options.decimals is None else options.decimals
        for metric in results.metrics
    ]
    blocks = {}
    for number, grid in enumerate(grids):
        means = [options.mean] if options.mean else MEANS if _means_differ(grid) else MEANS[:1]
        for mean in means:
            rows = [_model_row(records, mean, decimals, markup, options) for records in grid]
            if mean == means[-1]:
                rows.append(["cases", *map(_case_count, zip(*grid))])
            blocks[number, _title(grid[0][0], mean if _means_differ(grid) else None)] = rows

    arrows = {True: markup.higher, False: markup.lower, None: ""}
    header = ["model", *(markup.escape(metric) + arrows[higher] for metric, higher in results.metrics.items())]
    notes = [markup.escape(note) for note in _notes(results, grids, markup, options)] if options.notes else []
    if len(blocks) == 1:
        return markup.table(header, list(blocks.values()), 1, notes)
    titled = [
        [[markup.escape(title), *rows[0]], *(["", *row] for row in rows[1:])] for (_, title), rows in blocks.items()
    ]
    return markup.table(["group", *header], titled, 2, notes)


def _grids(results: Results, summary: pd.DataFrame) -> list[Grid]:
    records = np.fromiter(summary.to_dict("records"), object)
    return records.reshape(-1, len(results.models), len(results.metrics)).tolist()


def _decimals(means: pd.Series) -> int:
    """Enough for three significant digits of a metric's typical mean, and from two to six."""
    sizes = means[np.isfinite(means) & (means != 0)].abs()
    return int(np.clip(2 - np.floor(np.log10(sizes.median())), 2, 6)) if len(sizes) else 3


def _means_differ(grid: Grid) -> bool:
    """Whether the macro and micro means are worth a block each. They are the same within one set."""
    return any(abs(own["macro"] - own["micro"]) > 1e-12 * abs(own["micro"]) for row in grid for own in row)


def _title(record: Record, mean: str | None) -> str:
    layer, group = record["layer"], "none" if record["group"] is None else record["group"]
    title = str(group) if layer in (ALL, SET) else f"{layer}: {group}"
    return f"{title} ({mean})" if mean else title


def _model_row(
    records: Sequence[Record], mean: str, decimals: list[int], markup: Markup, options: Options
) -> list[str]:
    cells = [markup.escape(records[0]["model"])]
    for record, places in zip(records, decimals):
        cell = markup.number(record[mean], places)
        if record[f"{mean}_best"]:
            cell = markup.mark_best(cell)
        low, high = record[f"{mean}_low"], record[f"{mean}_high"]
        if options.intervals and not np.isnan(low):
            cell += f" [{markup.number(low, places)}, {markup.number(high, places)}]"
        cells.append(cell)
    return cells


def _case_count(records: Sequence[Record]) -> str:
    """How many of a group's cases are in one metric's means."""
    counts = sorted({record["compared"] for record in records} - {0}) or [0]
    compared = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    total = records[0]["cases"]
    return compared if counts == [total] else f"{compared} of {total:,}"


def _notes(results: Results, grids: list[Grid], markup: Markup, options: Options) -> Iterator[str]:
    records = [record for grid in grids for row in grid for record in row]
    if any(record["macro_best"] or record["micro_best"] for record in records):
        yield markup.best_note
    if options.intervals and any(not np.isnan(record["macro_low"]) for record in records):
        unit = "scenes" if results.cases.has_scenes else "cases"
        yield f"Brackets hold {100 * results.resampling.confidence:g}% confidence intervals, from resampling {unit}."

    overall = grids[0]
    for row in overall:
        metrics_by_gaps = defaultdict(list)
        for record in row:
            if gaps := _gaps(record):
                metrics_by_gaps[gaps].append(record["metric"])
        for gaps, metrics in metrics_by_gaps.items():
            yield f"No score for {row[0]['model']} in {', '.join(metrics)}: {gaps}."
    narrowed = [
        records[0]["metric"]
        for records in zip(*overall)
        if any(record["compared"] - record["as_worst"] < record["scored"] for record in records)
    ]
    if narrowed:
        yield f"Compared on the cases that all models have: {', '.join(narrowed)}."


def _gaps(record: Record) -> str:
    """Such as `2 not generated, 1 error; 3 counted as the worst value`."""
    gaps = ", ".join(f"{record[state]:,} {state.replace('_', ' ')}" for state in STATES if record[state])
    return f"{gaps}; {record['as_worst']:,} counted as the worst value" if record["as_worst"] else gaps

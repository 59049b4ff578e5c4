"""What `report` returns."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datasets4d.evaluation.report.cases import ALL, SET, Layer
from datasets4d.evaluation.report.layout import Options, lay_out
from datasets4d.evaluation.report.markup import Latex, Markdown, Markup, Text, as_csv
from datasets4d.evaluation.report.means import group_means
from datasets4d.evaluation.report.missing import Settled
from datasets4d.evaluation.report.summary import NAME_COLUMNS, Results, summarise
from datasets4d.io.atomic import replacing
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list
from datasets4d.runtime.text import abbreviate, table

MOST_SHOWN = 20  # groups of one layer that a printed report shows

Destination = str | os.PathLike[str] | None
Layers = str | Iterable[str] | None


class Comparison:
    """Models compared on metrics, overall and in each group of each layer. Print it for a table."""

    def __init__(self, results: Results, chosen: Sequence[str] | None = None) -> None:
        self._results = results
        self._chosen = chosen  # the layers that the user asked for

    def to_frame(self, by: Layers = None) -> pd.DataFrame:
        """Every number of the report.

        Args:
            by: The layers to give after that of all cases. The default is every layer.

        Returns:
            A DataFrame with a row for each `layer`, `group`, `model` and `metric`. It has the `macro` and `micro`
            means, each with `_low`, `_high` and `_best`, and the counts of cases.
        """
        known = self._results.cases.layers
        layers = list(known) if by is None else as_list(by)
        for layer in layers:
            if layer not in known:
                raise unknown("layer", layer, known)
        return summarise(self._results, list(dict.fromkeys([ALL, *layers])))

    def to_csv(self, path: Destination = None, *, by: Layers = None) -> str:
        """The rows of `to_frame(by)` as CSV, which is also written to `path` if there is one."""
        return _save(as_csv(self.to_frame(by), NAME_COLUMNS), path)

    def to_markdown(self, path: Destination = None, *, by: Layers = None, **options: Any) -> str:
        """A table with a row for each model and a column for each metric.

        Args:
            path: A file to write it to.
            by: The layers to show below all cases. The default is the sets, and the layers that `report` was given.
            **options: `mean="macro"` or `"micro"` shows only that one, where the default is both if they differ.
                `decimals` fixes the digits. `intervals=False` and `notes=False` leave those out.

        Returns:
            The table, in GitHub's Markdown.
        """
        return _save(self._table(Markdown(), by, Options(**options)), path)

    def to_latex(self, path: Destination = None, *, by: Layers = None, **options: Any) -> str:
        """The table of `to_markdown`, with the same arguments, as a LaTeX `tabular` that needs `booktabs`."""
        return _save(self._table(Latex(), by, Options(**options)), path)

    def to_text(self, path: Destination = None, *, by: Layers = None, **options: Any) -> str:
        """The table of `to_markdown`, with the same arguments, as aligned text."""
        return _save(self._table(Text(), by, Options(**options)) + "\n", path)

    def _table(self, markup: Markup, by: Layers, options: Options) -> str:
        if by is None:
            by = [*self._dividing_layers([SET]), *(self._chosen or ())]
        results = self._results
        if not options.intervals:
            results = replace(results, resampling=replace(results.resampling, resamples=0))
        return lay_out(results, Comparison(results).to_frame(by), markup, options)

    def _dividing_layers(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if len(self._results.cases.layers[name].values) > 1]

    def __repr__(self) -> str:
        if self._chosen is not None:
            return self._table(Text(), None, Options())
        layers = self._results.cases.layers
        dividing = self._dividing_layers(layers)
        long = [name for name in dividing if len(layers[name].values) > MOST_SHOWN]
        text = self._table(Text(), [name for name in dividing if name not in long], Options())
        return text + (f"\nToo many groups to show unless `by` names them: {', '.join(long)}." if long else "")

    def __getitem__(self, model_and_metric: tuple[str, str]) -> Report:
        """One model's means of one metric, on the cases that the comparison uses."""
        model, metric = model_and_metric
        results = self._results
        for what, name, known in (("model", model, results.models), ("metric", metric, results.metrics)):
            if name not in known:
                raise unknown(what, name, known)
        place = (slice(None), results.models.index(model), list(results.metrics).index(metric), None, None)
        scores = Settled(results.scores.values[place], results.scores.states[place])
        one = replace(results, models=[model], metrics={metric: results.metrics[metric]}, scores=scores)
        return Report(one, self._chosen)


class Group(NamedTuple):
    """`macro` is the mean of the sets' means and `micro` the mean over cases. Both are None if nothing was scored."""

    macro: float | None
    micro: float | None
    scored: int
    unscored: int


class Report(Comparison):
    """One model's one metric. `layers[column][value]` is a group. `unscored` names the cases left out, by set."""

    def __init__(self, results: Results, chosen: Sequence[str] | None = None) -> None:
        super().__init__(results, chosen)
        cases = results.cases
        self.layers = {name: self._groups(layer) for name, layer in cases.layers.items()}
        self.overall = self.layers.pop(ALL)[ALL]
        unscored = defaultdict(list)
        for case in np.flatnonzero(np.isnan(results.values)):
            unscored[cases.set_names[case]].append(cases.names[case])
        self.unscored: dict[str, list[str]] = dict(unscored)

    def _groups(self, layer: Layer) -> dict[Any, Group]:
        values = self._results.values
        means = group_means(values, self._results.cases, layer)[..., 0].tolist()
        is_scored = ~np.isnan(values[layer.cases, 0])
        scored = np.bincount(layer.groups[is_scored], minlength=len(layer.values)).tolist()
        unscored = np.bincount(layer.groups[~is_scored], minlength=len(layer.values)).tolist()
        return {
            value: Group(macro, micro, count, missing) if count else Group(None, None, 0, missing)
            for value, (macro, micro), count, missing in zip(layer.values, means, scored, unscored)
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Report):
            return NotImplemented
        return (self.overall, self.layers, self.unscored) == (other.overall, other.layers, other.unscored)

    def __repr__(self) -> str:
        rows: list[Sequence[object]] = [("", *Group._fields), (ALL, *self.overall)]
        for layer, groups in self.layers.items():
            rows += [(layer,), *((f"  {value}", *group) for value, group in list(groups.items())[:MOST_SHOWN])]
            if len(groups) > MOST_SHOWN:
                rows.append((f"  and {len(groups) - MOST_SHOWN} more",))
        lines = [f"No score in {name} ({len(cases)}): {abbreviate(cases)}" for name, cases in self.unscored.items()]
        return "\n".join([table(rows), *lines])


def _save(text: str, path: Destination) -> str:
    if path is not None:
        with replacing(Path(path)) as partial:
            partial.write_text(text, "utf-8", newline="")
    return text

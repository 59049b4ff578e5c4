"""A table as text, Markdown, LaTeX or CSV. In each of them a name stays text, whatever characters it has."""

import csv
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import pandas as pd

from datasets4d.runtime.text import printable, table

Cells = Sequence[str]  # one row, already escaped


class Markup(ABC):
    """How one language writes the pieces of a table."""

    higher: str  # after the name of a metric of which more is better
    lower: str
    best: str  # around the best value, which is `{}`
    best_note: str
    infinity = "inf"
    minus = "-"

    @abstractmethod
    def escape(self, text: object) -> str:
        """The text as one line in which nothing is markup."""

    @abstractmethod
    def table(self, header: Cells, blocks: Sequence[Sequence[Cells]], labels: int, notes: Sequence[str]) -> str:
        """The whole table, whose first `labels` columns hold names."""

    def mark_best(self, number: str) -> str:
        """The best value, set apart."""
        return self.best.format(number)

    def number(self, value: float, decimals: int) -> str:
        """A number, or a dash for NaN."""
        if math.isnan(value):
            return "-"
        sign = self.minus if round(value, decimals) < 0 else ""
        if math.isinf(value):
            return sign + self.infinity
        return sign + format(abs(value), f".{decimals}{'f' if abs(value) < 1e9 else 'e'}")


class Text(Markup):
    higher, lower, best, best_note = " (higher)", " (lower)", "{}*", "A star marks the best value."

    def escape(self, text: object) -> str:
        return printable(text)

    def table(self, header: Cells, blocks: Sequence[Sequence[Cells]], labels: int, notes: Sequence[str]) -> str:
        return "\n".join([table([header, *(row for block in blocks for row in block)]), *notes])


class Markdown(Markup):
    higher, lower, best, best_note = " ↑", " ↓", "**{}**", "The best value is bold."
    infinity = "∞"

    # An underscore inside a word is not markup. `www.` and a colon before a word could start a link or an emoji.
    _SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)", re.IGNORECASE)

    def escape(self, text: object) -> str:
        return self._SPECIAL.sub(r"\\\g<0>", printable(text))

    def table(self, header: Cells, blocks: Sequence[Sequence[Cells]], labels: int, notes: Sequence[str]) -> str:
        alignment = [":--"] * labels + ["--:"] * (len(header) - labels)
        rows = [header, alignment, *(row for block in blocks for row in block)]
        lines = [f"| {' | '.join(row)} |" for row in rows]
        if notes:
            lines += ["", *(f"- {note}" for note in notes)]
        return "\n".join(lines) + "\n"


class Latex(Markup):
    higher, lower, best, best_note = r" $\uparrow$", r" $\downarrow$", r"\textbf{{{}}}", "The best value is bold."
    infinity, minus = r"$\infty$", "$-$"

    _REPLACEMENTS = str.maketrans(
        {character: f"\\{character}" for character in "{}$&#%_"}
        | {character: f"{{{character}}}" for character in "[]*"}  # the line before would take them as its argument
        | {
            "\\": r"\textbackslash{}",
            "~": r"\textasciitilde{}",
            "^": r"\textasciicircum{}",
            "<": r"\textless{}",
            ">": r"\textgreater{}",
            "|": r"\textbar{}",
            "`": r"\textasciigrave{}",
            "'": r"\textquotesingle{}",
            '"': r"\texttt{\char34}",  # the default text font has no straight quote
        }
    )
    _LIGATURE = re.compile(r"([-,])(?=\1)")  # two hyphens would become a dash, and two commas a quote

    def mark_best(self, number: str) -> str:
        return super().mark_best(rf"\boldmath{number}" if "$" in number else number)

    def escape(self, text: object) -> str:
        escaped = self._LIGATURE.sub(r"\1{}", printable(text).translate(self._REPLACEMENTS))
        return "{}" + escaped if escaped.lstrip().startswith("(") else escaped  # booktabs reads `(` as an option

    def table(self, header: Cells, blocks: Sequence[Sequence[Cells]], labels: int, notes: Sequence[str]) -> str:
        def line(row: Cells) -> str:
            return " & ".join(row) + r" \\"

        lines = [rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(header) - labels)}}}", r"\toprule", line(header)]
        for block in blocks:
            lines += [r"\midrule", *map(line, block)]
        lines += [r"\bottomrule", r"\end{tabular}"]
        if notes:
            lines += [r"\par\smallskip{\footnotesize", *notes, r"\par}"]
        return "\n".join(lines) + "\n"


_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")  # a spreadsheet also takes the full-width forms


def as_csv(frame: pd.DataFrame, name_columns: Sequence[str]) -> str:
    """The frame as CSV. A name that a spreadsheet would run as a formula gets an apostrophe before it."""

    def as_text(name: object) -> object:
        if not isinstance(name, str):
            return name
        return "'" + printable(name) if _FORMULA.match(name) else printable(name)

    names = {column: pd.Series(map(as_text, frame[column]), frame.index, object) for column in name_columns}
    return frame.assign(**names).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")

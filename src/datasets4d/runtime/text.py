"""Plain text for the terminal."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import TextIO

# Control codes, line and paragraph separators, marks that reorder text, and the undecodable bytes of a file's name.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line on which a terminal acts on nothing: what it would act on is written as in a Python string."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def print_lines(*lines: object, file: TextIO | None = None) -> None:
    """Print each as one line. Commands print through here, since any part of a line may come from a file."""
    for line in lines:
        print(printable(line), file=file)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else printable(value)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Rows as aligned columns."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def size(count: float) -> str:
    """Bytes in decimal units."""
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{count / 1000**power:.{power > 0:d}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def abbreviate(names: Sequence[str], most: int = 5) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more

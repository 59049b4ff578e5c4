"""Plain text for the terminal."""

from collections.abc import Sequence
from itertools import zip_longest


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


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
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

"""What a config holds: cases, columns and sizes."""

import math
from typing import Any

import numpy as np

from datasets4d.formats.reference import Reference
from datasets4d.runtime import text
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.schema import columns_of


def info(catalog: Catalog) -> dict[str, Any]:
    """The summary as a JSON value. It comes from the rows, so no array is read."""
    rows = catalog.all_rows()
    columns: dict[str, dict[str, Any]] = {}
    files: dict[tuple[str, str], int] = {}
    for name, column in columns_of(catalog.config).items():
        values = [row[name] for row in rows if row.get(name) is not None]
        columns[name] = {"dtype": column.dtype, "axes": column.axes, "cases": len(values)}
        if column.axes and values:
            distinct = list({(value.source, value.path, value.data): value for value in values}.values())
            files |= {(value.source, path): size or 0 for value in distinct for path, size in value.files().items()}
            decoded = [_decoded_bytes(value) for value in values]
            columns[name] |= {
                "stored_bytes": sum(map(_stored_bytes, distinct)) or None,
                "decoded_bytes": None if None in decoded else sum(decoded),
            }
    frames = [row["num_frames"] for row in rows if row.get("num_frames") is not None]
    return {
        "num_cases": len(rows),
        "cases": catalog.cases,
        "frames": [min(frames), max(frames)] if frames else None,
        "sizes": sorted({(row["height"], row["width"]) for row in rows if row.get("height")}),
        "file_bytes": sum(files.values()),
        "columns": columns,
    }


def _stored_bytes(reference: Reference) -> int:
    return sum(reference.lengths or ()) or reference.size or len(reference.data or b"")


def _decoded_bytes(reference: Reference) -> Any:
    if reference.shape is None or reference.dtype is None:
        return None
    return math.prod(reference.shape) * np.dtype(reference.dtype).itemsize


def as_text(config: str, summary: dict[str, Any]) -> str:
    """The summary for a person."""
    cases, sizes = summary["cases"], [f"{width}x{height}" for height, width in summary["sizes"]]
    frames = " to ".join(map(str, dict.fromkeys(summary["frames"] or ["unknown"])))
    rows: list[list[object]] = [["column", "shape", "dtype", "cases", "stored", "decoded"]]
    for name, column in summary["columns"].items():
        if column["cases"]:
            amounts = [text.size(column[key]) if column.get(key) else "" for key in ("stored_bytes", "decoded_bytes")]
            rows.append([name, ", ".join(column["axes"] or ()), column["dtype"], column["cases"], *amounts])
    return (
        f"{config}: {len(cases):,} cases, {frames} frames, {text.abbreviate(sizes) or 'no pictures'}, "
        f"{text.size(summary['file_bytes'])}\n{text.abbreviate(cases)}\n\n{text.table(rows)}\n"
    )

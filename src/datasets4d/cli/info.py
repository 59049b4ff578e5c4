"""`datasets4d info`: a config's cases, columns and sizes."""

import argparse
import json
import math
from typing import Any

import numpy as np

from datasets4d.cli import arguments
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.runtime import text
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.registry import set_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    arguments.add_configs(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    source, options = arguments.open_source(args)
    summaries = {
        config: info(set_in(source, config, options.root).open(config, source, options))
        for config in arguments.chosen_configs(args, source)
    }
    if args.json:
        print(json.dumps({"source": source.uri, "configs": summaries}))
    else:
        for config, summary in summaries.items():
            text.print_lines(*as_lines(config, summary))
    return 0


def info(catalog: Catalog) -> dict[str, Any]:
    """The summary as a JSON value. It comes from the rows, so no array is read."""
    rows = catalog.all_rows()
    columns: dict[str, dict[str, Any]] = {}
    files: dict[tuple[str | None, str], int] = {}
    for name in catalog.columns:
        column, values = catalog.schema[name], [row[name] for row in rows if row[name] is not None]
        columns[name] = {"dtype": column.dtype, "axes": column.meaning and column.meaning.axes, "cases": len(values)}
        if column.meaning and values:
            distinct = _distinct(values)
            for array in distinct:
                files |= {(array.reference.source, path): size or 0 for path, size in array.files.items()}
            decoded = [_decoded_bytes(array.reference) for array in values]
            columns[name]["stored_bytes"] = sum(_stored_bytes(array.located().reference) for array in distinct) or None
            columns[name]["decoded_bytes"] = None if None in decoded else sum(decoded)
    frames = [row["num_frames"] for row in rows if row.get("num_frames") is not None]
    return {
        "num_cases": len(rows),
        "cases": catalog.cases,
        "frames": [min(frames), max(frames)] if frames else None,
        "sizes": sorted({(row["height"], row["width"]) for row in rows if row.get("height")}),
        "file_bytes": sum(files.values()),
        "columns": columns,
    }


def _distinct(arrays: list[LazyArray]) -> list[LazyArray]:
    by_place = {(array.reference.source, array.reference.path, array.reference.data): array for array in arrays}
    return list(by_place.values())


def _stored_bytes(reference: Reference) -> int:
    return sum(reference.lengths or ()) or reference.size or len(reference.data or b"")


def _decoded_bytes(reference: Reference) -> Any:
    if reference.shape is None or reference.dtype is None:
        return None
    return math.prod(reference.shape) * np.dtype(reference.dtype).itemsize


def as_lines(config: str, summary: dict[str, Any]) -> list[str]:
    """The summary for a person."""
    cases, sizes = summary["cases"], [f"{width}x{height}" for height, width in summary["sizes"]]
    frames = " to ".join(map(str, dict.fromkeys(summary["frames"] or ["unknown"])))
    rows: list[list[object]] = [["column", "shape", "dtype", "cases", "stored", "decoded"]]
    for name, column in summary["columns"].items():
        if column["cases"]:
            amounts = [text.size(column[key]) if column.get(key) else "" for key in ("stored_bytes", "decoded_bytes")]
            rows.append([name, ", ".join(column["axes"] or ()), column["dtype"], column["cases"], *amounts])
    pictures, stored = text.abbreviate(sizes) or "no pictures", text.size(summary["file_bytes"])
    heading = f"{config}: {len(cases):,} cases, {frames} frames, {pictures}, {stored}"
    return [heading, text.abbreviate(cases), "", *text.table(rows).splitlines(), ""]

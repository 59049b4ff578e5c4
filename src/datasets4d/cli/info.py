"""`datasets4d info`: a config's cases, columns and sizes."""

import argparse
import json
from typing import Any

from datasets4d.cli import arguments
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
    """The summary as a JSON value, with the columns that no case has too."""
    summary = catalog.summary()
    columns: dict[str, dict[str, Any]] = {}
    for name in catalog.columns:
        column, held = catalog.schema[name], summary.columns.get(name)
        axes = column.meaning and column.meaning.axes
        columns[name] = {"dtype": column.dtype, "axes": axes, "cases": held.cases if held else 0}
        if column.meaning and held:
            columns[name] |= {"stored_bytes": held.stored_bytes, "decoded_bytes": held.decoded_bytes}
    return {
        "num_cases": len(catalog.cases),
        "cases": catalog.cases,
        "frames": summary.frames or None,
        "sizes": summary.sizes,
        "file_bytes": summary.file_bytes,
        "columns": columns,
    }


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

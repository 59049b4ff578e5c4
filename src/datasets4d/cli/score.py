"""`datasets4d score`."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from datasets4d.cli import arguments
from datasets4d.runtime.process import gc_paused
from datasets4d.runtime.text import print_lines
from datasets4d.sets.catalog import Row
from datasets4d.sets.registry import all_configs, set_in, set_of

WRITERS = {".tex": "to_latex", ".md": "to_markdown", ".csv": "to_csv", ".txt": "to_text"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    parser.add_argument("config", choices=all_configs(), metavar="CONFIG", help=", ".join(all_configs()))
    parser.add_argument(
        "outputs", nargs="+", metavar="OUTPUTS", help="a folder for each model, which it is named after"
    )
    about = f"also write the table to this file: {', '.join(WRITERS)}"
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help=about)
    parser.add_argument(
        "--case", action="append", metavar="NAME", help="only this case or glob pattern; may be repeated"
    )
    parser.add_argument("--metric", action="append", metavar="NAME", help="only this metric; may be repeated")
    about = "where worlds are rendered; cuda needs nvdiffrast (default: cpu)"
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help=about)
    parser.add_argument("--overwrite", action="store_true", help="score every case again, whatever was saved")


def run(args: argparse.Namespace) -> int:
    """Print the report. A faulty output is a result, so the exit status is 0 with one too."""
    folders = _by_model(args.outputs)
    if args.out:
        _require_writable(args.out)
    with gc_paused():
        from datasets4d.evaluation.report import report
        from datasets4d.evaluation.run.scoring import score

    cases = _rows(args)
    tables = {
        model: score(folder, cases, args.metric, device=args.device, overwrite=args.overwrite)
        for model, folder in folders.items()
    }
    result = report(tables, cases)
    print_lines(*str(result).splitlines())
    if args.out:
        getattr(result, WRITERS[args.out.suffix.lower()])(args.out)
    return 0


def _require_writable(table: Path) -> None:
    """Now, and not after a long run."""
    if table.suffix.lower() not in WRITERS:
        raise ValueError(f"{table}: a table's name must end in one of {', '.join(WRITERS)}")
    if not table.parent.is_dir():
        raise FileNotFoundError(f"{table}: there is no folder {table.parent}")


def _by_model(outputs: list[str]) -> dict[str, Path]:
    """Each folder by its name or, if two have one name, by its path as it was given."""
    for folder in outputs:
        if not Path(folder).is_dir():  # now, and not after the models before it are scored
            raise FileNotFoundError(f"{folder}: there is no such folder of outputs")
    names = [Path(os.path.normpath(Path(folder).absolute())).name for folder in outputs]
    return dict(zip(names if len(set(names)) == len(names) else outputs, map(Path, outputs)))


def _rows(args: argparse.Namespace) -> list[Row]:
    """The cases, with lazy arrays. A stream would import torch, and be listed again for each model."""
    source, options = arguments.open_source(args)
    options = replace(options, cases=args.case, columns=_columns(args))
    catalog = set_in(source, args.config, args.root).open(args.config, source, options)
    return [row | {"config": args.config} for row in catalog.all_rows()]


def _columns(args: argparse.Namespace) -> list[str]:
    """The columns that the metrics read, and those that the report groups by. No other file is opened."""
    from datasets4d.evaluation.report.cases import LAYERS
    from datasets4d.evaluation.run.choice import Choice
    from datasets4d.evaluation.scorers.registry import Scorers

    scorer = Scorers().of(args.config)
    metrics = Choice(args.metric, scorer.all_metrics).built_in(scorer)
    wanted = {*scorer.columns(metrics), *LAYERS}
    return [column for column in set_of(args.config).columns if column in wanted]

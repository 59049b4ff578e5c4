"""Time every interface beside its peer, and print Markdown tables. Linux only."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.harness import Server, measure
from tests.loopback import environment

GROUPS = ("arrays", "clips", "training", "recipes", "geo4d", "listing", "hub", "predictions", "commands", "extraction")
GROUPS += ("scoring", "metrics", "reporting", "showing")
HEADER = "| work | peer | seconds | ratio | target | peak MB | requests; bytes |\n" + "|---" * 7 + "|"


def _pair(ours: dict[str, float], peer: dict[str, float], key: str, scale: float = 1, digits: int = 0) -> str:
    return " / ".join(f"{side.get(key, 0) * scale:,.{digits}f}" for side in (ours, peer) if side)


def _line(work: str, peer_name: str, target: str, ours: dict[str, float], peer: dict[str, float]) -> str:
    seconds = " / ".join(f"{side['seconds']:.3g}" for side in (ours, peer) if side)
    ratio = f"{peer['seconds'] / ours['seconds']:.1f}x" if peer else ""
    traffic = ""
    if ours.get("requests"):
        resolves = ours.get("resolve", 0)
        traffic = f"{_pair(ours, peer, 'requests')} ({resolves:,} resolves); {_pair(ours, peer, 'bytes', 1e-6, 2)} MB"
    memory = _pair(ours, peer if "peak_mb" in peer else {}, "peak_mb")
    return f"| {work} | {peer_name} | {seconds} | {ratio} | {target} | {memory} | {traffic} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="real footage to make the inputs from")
    parser.add_argument("--group", action="append", choices=GROUPS, help="only this group; may be repeated")
    parser.add_argument("--match", default="", help="only work whose name has this text")
    parser.add_argument("--work", type=Path, default=Path(".bench"), help="where the inputs are kept (about 9 GB)")
    args = parser.parse_args()
    server = Server()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(environment(server.url, home), TQDM_DISABLE="1", TMPDIR=home)
        tempfile.tempdir = home

        import datasets  # only now: the Hub's client reads its endpoint on import

        from benchmarks import contests, extraction, metrics, reporting, scoring, showing, training
        from benchmarks.data import Data

        datasets.config.USE_PARQUET_EXPORT = False
        data = Data(args.work.resolve(), args.videos)
        for group in args.group or GROUPS:
            print(f"\n### {group}\n\n{HEADER}")
            if group == "extraction":
                for row in extraction.run(args.work.resolve()):
                    ours = {"seconds": row["ours_s"], "peak_mb": row["peak_mb"]}
                    print(_line(row["work"], row["peer"], "", ours, {"seconds": row["peer_s"]}), flush=True)
                continue
            modules = contests, training, scoring, metrics, reporting, showing
            module = next(module for module in modules if hasattr(module, group))
            for contest in getattr(module, group)(data, server):
                if args.match in contest.work:
                    ours, peer = (
                        measure(side, contest, server) if side else {} for side in (contest.ours, contest.peer)
                    )
                    print(_line(contest.work, contest.peer_name, contest.target, ours, peer), flush=True)


if __name__ == "__main__":
    main()

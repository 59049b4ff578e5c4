"""What needs a GPU: feeding a model, and extracting on each device. It prints Markdown rows.

Run `python -m benchmarks.gpu VIDEO...` with a CUDA build of torch, torchvision and nvdiffrast, on 16 cores.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks import extraction
from benchmarks.data import Data
from datasets4d import Clips, collate, load_dataset

WORKERS = 14
RUNS = {2: (1, 2, 4, 8), 4: (4, 16), 8: (8, 32), 16: (32,)}  # the numbers of worlds, by the number of cores


def _clips(root: Path, length: int, **options: Any) -> Clips:
    return Clips(load_dataset(root, "real", split="test", streaming=True), length, **options)


def _loader(clips: Clips, batch_size: int, collate_fn: Callable[[Any], Any]) -> DataLoader:
    options = {"num_workers": WORKERS, "pin_memory": True, "persistent_workers": True}
    return DataLoader(clips, batch_size, shuffle=True, collate_fn=collate_fn, **options)


def _plain_dict(items: Any) -> dict[str, Any]:
    """A batch that PyTorch's own thread pins."""
    return dict(collate(items))


def flow_clips(data: Data) -> Iterator[str]:
    """Shuffled clips of 8 frames of 720p flow that reach the GPU in a second, in the second epoch."""
    clips = _clips(data.many(64), 8, columns=["flow"])
    for name, collate_fn in (("`collate`", collate), ("a plain dict", _plain_dict)):
        loader = _loader(clips, 4, collate_fn)
        for _ in range(2):
            start = time.perf_counter()
            for batch in loader:
                batch["flow"].cuda(non_blocking=True)
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
        yield f"| 720p flow clips, pinned as {name} | {len(clips) / seconds:.0f} clips a second |"


def raft(data: Data) -> Iterator[str]:
    """The share of each epoch that a training loop spends waiting for its next batch."""
    from torchvision.models.optical_flow import raft_small

    model = raft_small().cuda()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4)

    def train(batch: Any) -> None:
        video = batch["video"].cuda(non_blocking=True).permute(1, 0, 4, 2, 3).contiguous() / 127.5 - 1
        flow = batch["flow"].cuda(non_blocking=True)[:, 0].permute(0, 3, 1, 2)
        loss = sum((guess - flow).abs().mean() for guess in model(video[0], video[1]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        torch.cuda.synchronize()  # so that no wait for data hides behind queued work

    with tempfile.TemporaryDirectory() as cache:
        clips = _clips(
            data.copies(720, 1280, 131, 8), 2, hop=1, columns=["video", "flow"], size=(368, 496), cache=cache
        )
        loader = _loader(clips, 8, collate)
        for epoch in (1, 2, 3):
            start, training = time.perf_counter(), 0.0
            for batch in loader:
                arrived = time.perf_counter()
                train(batch)
                training += time.perf_counter() - arrived
            seconds = time.perf_counter() - start
            waiting = 1 - training / seconds
            yield f"| RAFT-small, epoch {epoch} | {len(clips) / seconds:.0f} pairs a second, {waiting:.1%} waiting |"


def devices(data: Data) -> Iterator[str]:
    """Whole runs of `extract`, as rows of cores, worlds, and the seconds on CUDA and on the CPU."""
    for device in ("cuda", "cpu"):
        extraction.time_copies(data.work.parent, 1, device=device, cores=16)  # fills numba's cache
    for cores, counts in RUNS.items():
        for count in counts:
            runs = [extraction.time_copies(data.work.parent, count, device=on, cores=cores) for on in ("cuda", "cpu")]
            yield f"| {cores} | {count} | {runs[0][0]:.1f} | {runs[1][0]:.1f} |"


def main() -> None:
    groups = {group.__name__: group for group in (flow_clips, raft, devices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, metavar="VIDEO", help="real footage to make the inputs from")
    parser.add_argument("--group", action="append", choices=groups, help="only this group; may be repeated")
    parser.add_argument("--work", type=Path, default=Path(".bench"), help="where the inputs are kept")
    args = parser.parse_args()
    for name in args.group or groups:
        for row in groups[name](Data(args.work.resolve(), args.videos)):
            print(row, flush=True)


if __name__ == "__main__":
    main()

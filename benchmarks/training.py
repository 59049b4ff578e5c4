"""Shuffled clips through a DataLoader with the frame cache, beside loaders of the sources and of converted copies."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader

from benchmarks import training_peers as peers
from benchmarks.contests import FULL, Timed, drain, stream
from benchmarks.data import Data
from benchmarks.harness import Contest, Seconds, Server
from datasets4d import Clips, RandomCrop, collate

PEERS_PYTHON = os.environ.get("PEERS_PYTHON")  # one that has torchcodec, LitData, torchvision and h5py


class Job(NamedTuple):
    name: str
    root: Callable[[], Path]
    config: str
    length: int
    hop: int
    size: tuple[int, int]
    columns: list[str]
    targets: tuple[str, str, str, str] = ("", "", "", "")

    def clips(self, length: int | None, **options: Any) -> Clips:
        cases = stream(self.root(), self.config, columns=self.columns)
        return Clips(cases, length, hop=self.hop, columns=self.columns, size=self.size, **options)


def _elsewhere(name: str, rounds: int, **settings: Any) -> Timed:
    line = [PEERS_PYTHON or "", "-Wignore", "-m", "benchmarks.training_peers", name, json.dumps(settings), str(rounds)]
    return cache(
        lambda: Seconds(subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1])
    )


def _copy(job: Job, folder: Path) -> str:
    """The job's cases, resized, as an npy file for each column."""
    if not folder.exists():
        for number, clip in enumerate(job.clips(None)):
            (folder / f"{number:04}").mkdir(parents=True)
            for name in job.columns:
                np.save(folder / f"{number:04}/{name}.npy", clip[name].swapaxes(0, name == "tracks").copy())
    return str(folder)


def _contests(job: Job, work: Path) -> Iterator[Contest]:
    def first_epoch() -> Timed:
        shutil.rmtree(work / "frames", ignore_errors=True)
        return peers.shuffled(job.clips(job.length, cache=work / "frames"), collate_fn=collate)

    def later_epoch() -> Timed:
        clips = job.clips(job.length, cache=work / "frames")
        clips.fill()
        return peers.shuffled(clips, collate_fn=collate)

    def sources() -> dict[str, Any]:
        videos = [row["video"] for row in stream(job.root(), job.config, columns="video")]
        paths = [(video.reference.name, len(video)) for video in videos]
        return {"videos": paths, "length": job.length, "hop": job.hop, "size": job.size, "columns": job.columns}

    def copy() -> dict[str, Any]:
        return {"folder": _copy(job, work / "copy"), "length": job.length, "hop": job.hop}

    first, later = f"{job.name}: first epoch", f"{job.name}: later epochs"
    by_hand = cache(lambda: peers.shuffled(peers.FromSources("pyav", **sources())))
    yield Contest(first, first_epoch, "PyAV, h5py", by_hand, job.targets[0], peer_rounds=0)
    if PEERS_PYTHON:
        torchcodec = cache(lambda: _elsewhere("from_torchcodec", 0, **sources()))
        yield Contest(first, first_epoch, "torchcodec, h5py", torchcodec, job.targets[1])
    mapped = cache(lambda: peers.shuffled(peers.FromCopy(**copy())))
    yield Contest(later, later_epoch, "a memory-mapped copy", mapped, job.targets[2], rounds=5)
    if PEERS_PYTHON:
        litdata = cache(lambda: _elsewhere("from_litdata", 3, **copy()))
        yield Contest(later, later_epoch, "LitData", litdata, job.targets[3], rounds=5)


def training(data: Data, _: Server) -> Iterator[Contest]:
    pairs, targets = ["video", "flow"], ("7x", "5x", "2.5x", "6x")
    long, dynpose = partial(data.copies, 720, 1280, 131, 8), partial(data.geo4d, "dynpose", 6, 12, 159)
    jobs = [
        Job("720p pairs at 368x496", lambda: data.copies(720, 1280, 61, 16), "real", 2, 1, (368, 496), pairs, targets),
        Job("240p pairs at 184x248", lambda: data.copies(240, 320, 33, 64), "real", 2, 1, (184, 248), pairs),
        Job("8 frames of 4 columns, 720p at 256x256", long, "real", 8, 2, (256, 256), FULL),
        Job("DynPose, 49 frames at 240x416", dynpose, "dynpose", 49, 49, (240, 416), ["video"], ("2x",) * 4),
    ]
    for job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            yield from _contests(job, Path(folder))

    def bounded(size: str | None) -> Timed:
        folder = Path(tempfile.gettempdir(), "bounded")
        shutil.rmtree(folder, ignore_errors=True)
        clips = jobs[1].clips(2, **({"cache": folder, "cache_size": size} if size else {}))
        return peers.shuffled(clips, collate_fn=collate)

    for size in ("100MB", "1kB"):
        work = f"240p pairs, 650 MB of frames, a bound of {size}: first epoch"
        yield Contest(work, partial(bounded, size), "ours with no cache", partial(bounded, None), "1x")

    def hand_over(pin: Callable[[Any], Any]) -> Timed:
        """The main process's share, with ordinary memory in place of pinned: it maps a batch and copies it."""
        clips = Clips(stream(data.typical()), 8, columns="flow")
        batches = list(DataLoader(clips, 4, num_workers=1, collate_fn=collate))
        return lambda: [pin(batch) and None for batch in batches]

    def on_one_thread(batch: Any) -> Any:
        torch.set_num_threads(1)  # as PyTorch's pinning thread does
        return [torch.empty_like(batch["flow"]).copy_(batch["flow"])]

    yield Contest(
        "the main process's copy of 8 batches of 103 MB",
        lambda: hand_over(lambda batch: batch.pin_memory()),
        "one thread",
        lambda: hand_over(on_one_thread),
    )


def recipes(data: Data, server: Server) -> Iterator[Contest]:
    columns, count = ["video", "flow", "flow_valid", "dynamic_mask"], 40

    def clip_of(length: int, hw: tuple[int, int]) -> Any:
        return Clips(stream(data.typical()), length, columns=columns, size=hw)[0]

    def ours(length: int, hw: tuple[int, int], size: tuple[int, int]) -> Timed:
        clip, augment = clip_of(length, hw), RandomCrop(size, scale=(0.8, 1.5), flip=True)
        return lambda: drain(augment(clip) for _ in range(count))

    def peer(name: str, length: int, hw: tuple[int, int], size: tuple[int, int]) -> Timed:
        clip, file = clip_of(length, hw), str(Path(tempfile.gettempdir(), "clip.npz"))
        np.savez(file, **{column: clip[column] for column in columns})
        return _elsewhere(f"crops_by_{name}", 3, file=file, size=size, count=count)

    for length, hw, size in ((2, (720, 1280), (368, 496)), (8, (320, 568), (256, 256)), (2, (240, 320), (184, 248))):
        work = f"`RandomCrop` of video, flow and two masks: {length} frames, {hw[0]}x{hw[1]} to {size[0]}x{size[1]}"
        for name in ("torchvision", "kornia") if PEERS_PYTHON else ():
            sides = partial(ours, length, hw, size), partial(peer, name, length, hw, size)
            yield Contest(work, sides[0], name, sides[1], "2x", cores=1)

    def from_the_hub(parts: int) -> Timed:
        cases = stream(server.publish(data.copies(240, 320, 33, 8)), columns=["flow", "flow_valid"])
        names = [row["case"] for row in cases]
        several = [cases.filter(lambda row, own=names[at::parts]: row["case"] in own) for at in range(parts)]
        loader = DataLoader(Clips(several, 2, hop=1), 8, True, num_workers=2, collate_fn=collate)
        return lambda: drain(loader)

    work = "shuffled 240p flow pairs of two datasets on the Hub"
    yield Contest(work, partial(from_the_hub, 2), "the same cases as one", partial(from_the_hub, 1), "1x")

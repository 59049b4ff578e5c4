"""All four scores of the 720p world against extracting it. Both are whole commands, start-up included."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.big_world import FPS, write_big_world
from benchmarks.data import Data, kept
from benchmarks.harness import Contest, Server, command
from datasets4d.cli.demo.writers import write_h5, write_npz
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_video

CASE = "big"
DISPARITY_STEP = 2  # the reference's disparity is on a coarser grid than the video's


def scoring(data: Data, server: Server) -> Iterator[Contest]:
    folder = scoring_inputs(data)

    def run(*arguments: object) -> Callable[[], Callable[[], object]]:
        return lambda: command("-m", "datasets4d", *arguments, "--device", "cpu", "--overwrite")

    yield Contest(
        "Flow, Track2D, Depth error and Dynamic IoU of 120 frames of 720p",
        run("score", folder / "reference", "real", folder / "synthetic"),
        "extracting the same world",
        run("extract", CASE, "--data", folder, "--out", folder / "extracted"),
        target="0.5x",
    )


@kept
def scoring_inputs(data: Data, folder: Path) -> None:
    """The world, and a real case made of its ground truth with noise, which compresses as badly as an estimate."""
    rng, world, truth = np.random.default_rng(0), folder / "synthetic" / CASE / "world", folder / "truth"
    write_big_world(world)
    extract_world(world, truth, extras="objects")
    with h5py.File(truth / "flow.h5") as flows, h5py.File(truth / "depth.h5") as depths:
        flow, depth = flows["flow"][()], depths["depth"][()]
    with h5py.File(truth / "objects.h5") as objects:
        mask = objects["dynamic"][()]
    frames, height, width = depth.shape

    case = folder / "reference/real" / CASE
    for step in flow:
        step += rng.normal(0, 0.15, step.shape).astype(np.float16)
    write_h5(
        case / "flow.h5", flow=flow, valid=np.stack([rng.random(step.shape[:2]) < 0.95 for step in flow]), stride=1
    )
    disparity = 1 / depth[:, ::DISPARITY_STEP, ::DISPARITY_STEP]
    disparity += 0.01 * rng.random(disparity.shape, np.float32)
    write_h5(case / "depth.h5", disparity=disparity.astype(np.float16), shape=depth.shape, fps=float(FPS), stride=1)
    with np.load(truth / "tracks.npz") as stored:
        tracks = dict(stored)
    tracks["tracks"] += rng.normal(0, 1, tracks["tracks"].shape).astype(np.float32)
    write_npz(case / "tracks.npz", **tracks)
    write_npz(folder / "reference/annotations" / CASE / "dynamic_mask.npz", mask=mask)

    # A video with texture and motion: the gate decodes all of it, and Track2D leaves out queries on plain areas.
    texture = rng.integers(0, 256, (height // 4, width // 4, 3), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    pictures = (np.where(mask[t, ..., None], np.roll(texture, t, axis=1), texture) for t in range(frames))
    write_video(world, pictures, height=height, width=width, fps=FPS)
    (folder / "reference/videos").mkdir()
    shutil.copy(world / "render.mp4", folder / "reference/videos" / f"{CASE}.mp4")
    shutil.rmtree(truth)

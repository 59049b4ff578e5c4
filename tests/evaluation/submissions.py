"""A real case and a submission of the sample world, and what a table says of them."""

import shutil

import h5py
import numpy as np

import datasets4d
from datasets4d.cli.demo.writers import write_h5, write_npz
from datasets4d.evaluation.outcomes import REASON, read_reasons
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import FPS, write_sample_world

FOUR = ["flow_distribution", "track2d_dtw", "depth_error", "dynamic_iou"]
FRAMES, HEIGHT, WIDTH = 8, 36, 48


def write_real_case(root, case, world, stride=1):
    """The world's ground truth with noise, as the estimates of `case`."""
    rng, truth, folder = np.random.default_rng(0), world.parent / "truth", root / "real" / case
    extract_world(world, truth, extras="objects")
    with h5py.File(truth / "flow.h5") as file:
        flow, valid = (
            file["flow"][::stride][: (FRAMES - 1) // stride],
            file["valid"][::stride][: (FRAMES - 1) // stride],
        )
    flow = stride * flow + rng.normal(0, 0.1, flow.shape)
    write_h5(folder / "flow.h5", flow=flow.astype("f2"), valid=valid & (rng.random(valid.shape) < 0.9), stride=stride)
    with h5py.File(truth / "depth.h5") as file:
        disparity = (1 / file["depth"][::stride, ::2, ::3]).astype("f2")
    write_h5(folder / "depth.h5", disparity=disparity, shape=[FRAMES, HEIGHT, WIDTH], fps=float(FPS), stride=stride)
    with np.load(truth / "tracks.npz") as file:
        inside = (file["queries"][:, 1:] < (WIDTH - 1, HEIGHT - 1)).all(axis=1) & (
            rng.random(len(file["queries"])) < 0.3
        )
        tracks = {key: file[key][inside] for key in ("tracks", "visible", "queries", "on_mask")}
    tracks |= {key: tracks[key][:, ::stride] for key in ("tracks", "visible")}
    tracks["visible"] |= rng.random(tracks["visible"].shape) < 0.05  # so that some NaN is visible
    write_npz(folder / "tracks.npz", **tracks, shape=[len(disparity), HEIGHT, WIDTH], stride=stride)
    with h5py.File(truth / "objects.h5") as file:
        write_npz(root / "annotations" / case / "dynamic_mask.npz", mask=np.roll(file["dynamic"], 2, axis=2))
    features = rng.normal(size=(len(disparity), 16)).astype("f4")
    write_npz(folder / "semantic_dinov3.npz", embeddings=features, stride=stride)
    write_npz(folder / "geophys_dinov3.npz", trajectory=features, stride=stride)
    (root / "videos").mkdir(exist_ok=True)
    shutil.copy(world / "render.mp4", root / "videos" / f"{case}.mp4")


def write_pair(root, cases=("a",), stride=1):
    """`root/source` with these cases, and `root/model` with a world for each."""
    for case in cases:
        write_sample_world(root / "model" / case / "world", frames=FRAMES, height=HEIGHT, width=WIDTH, seed=0)
        write_real_case(root / "source", case, root / "model" / case / "world", stride)
    return root


def score_pair(root, metrics=None, **loading):
    return datasets4d.score(root / "model", datasets4d.load_dataset(root / "source", "real", **loading), metrics)


def causes(table, case="a"):
    """For each metric without a score, its state and the first word of its cause."""
    reasons = read_reasons(table.loc[case, REASON])
    assert set(reasons) == set(table.columns[table.loc[case].isna()])
    return {metric: f"{state} {cause.split(':')[0]}" for metric, (state, cause) in reasons.items()}

"""Awkward estimates cases, and the ordinary readers that ours are held against."""

import json
import os
import subprocess
import sys

import av
import h5py
import numpy as np

import datasets4d
from datasets4d.cli.demo.writers import write_h5, write_mp4, write_npz

STORED = {
    "flow": ("flow.h5", "flow"),
    "flow_valid": ("flow.h5", "valid"),
    "disparity": ("depth.h5", "disparity"),
    "depth": ("depth.h5", "depth"),
    "tracks": ("tracks.npz", "tracks"),
    "tracks_visible": ("tracks.npz", "visible"),
    "track_queries": ("tracks.npz", "queries"),
    "track_on_mask": ("tracks.npz", "on_mask"),
    "points": ("moge.npz", "points"),
    "points_mask": ("moge.npz", "mask"),
    "points_intrinsics": ("moge.npz", "intrinsics"),
    "dinov3": ("semantic_dinov3.npz", "embeddings"),
    "tips": ("semantic_tips.npz", "embeddings"),
    "geophys": ("geophys_dinov3.npz", "trajectory"),
}
CONFIGS = ["real", "synthetic", "camxtime", "dycheck", "dynpose", "spatialvid", "vista4d"]


def moving_frames(count, height, width):
    y, x = np.indices((height, width))
    waves = [np.stack([x + 3 * t, y * 2 - t, x + y + 7 * t], -1) for t in range(count)]
    return (127 + 120 * np.sin(np.array(waves) / 9)).astype(np.uint8)


def write_case(root, kind, case, frames, height, width, *, stride=1, queries=21, media=False, seed=0):
    """One case, with NaN, inf, and a flow frame of noise that LZF leaves raw."""
    rng, folder, count = np.random.default_rng(seed), root / kind / case, -(-frames // stride)

    def smooth(*shape):
        values = np.round(rng.normal(size=shape).cumsum(-1), 1)
        values.flat[5::97], values.flat[7::89] = np.nan, np.inf
        return values

    flow = smooth(count - 1, height, width, 2).astype("f2")
    flow[1:2] = rng.integers(0, 1 << 16, flow[1:2].shape, np.uint16).view("f2")
    write_h5(
        folder / "flow.h5",
        flow=flow,
        valid=rng.random(flow.shape[:3]) < 0.9,
        stride=stride,
        model="raft-large",
        iterations=12,
    )
    near = (
        {"disparity": rng.random((count, 11, 17)).astype("f2")}
        if kind == "real"
        else {"depth": smooth(count, height, width).astype("f4")}
    )
    write_h5(folder / "depth.h5", **near, shape=[frames, height, width], fps=29.97, stride=stride)
    tracks = (rng.random((queries, count, 2)) * (width, height)).astype("f4")
    tracks[0, -1] = np.nan
    write_npz(
        folder / "tracks.npz", tracks=tracks, visible=rng.random((queries, count)) < 0.8,
        queries=np.c_[np.zeros(queries), tracks[:, 0]].astype("f4"), on_mask=rng.random(queries) < 0.5,
        shape=[count, height, width], step=8, stride=stride, model="cotracker3-offline",
    )  # fmt: skip
    for file, key in (STORED[name] for name in ("dinov3", "tips", "geophys")):
        write_npz(
            folder / file, deflate=False, **{key: rng.normal(size=(count, 1024)).astype("f4")}, stride=stride, layer=18
        )
    if kind == "real":
        lens = np.array([[0.9, 0, 0.5], [0, 1.6, 0.5], [0, 0, 1]], "f4")
        points, mask = smooth(height, width, 3).astype("f4"), rng.random((height, width)) < 0.9
        write_npz(folder / "moge.npz", points=points, mask=mask, intrinsics=lens, shape=[height, width], model="moge-3")
    if media:
        write_mp4(root / "videos" / f"{case}.mp4", moving_frames(frames, height, width))
    if media and kind == "real":
        write_npz(
            root / "annotations" / case / "dynamic_mask.npz", mask=rng.integers(0, 2, (frames, height, width), "u1")
        )
    return folder


def write_estimates(root):
    write_case(root, "real", "a_full", 12, 48, 64, media=True)
    write_case(root, "real", "b_odd", 9, 23, 37, queries=5, seed=1)
    write_case(root, "real", "c_one", 1, 8, 6, seed=2)
    write_case(root, "real", "wisa_80k_06_pouring_red_wine", 2, 10, 14, media=True, seed=3)
    write_case(root, "synthetic", "B_01", 14, 24, 32, stride=2, media=True, seed=4)
    features_only = write_case(root, "synthetic", "B_02", 5, 6, 6, seed=5)
    for name in ("flow.h5", "depth.h5", "tracks.npz"):
        (features_only / name).unlink()


def pyav_frames(path):
    with av.open(str(path)) as video:
        return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in video.decode(video=0)])


def stored(root, kind, case, column, stride=1):
    """A column as h5py, np.load or a plain PyAV loop reads it. None if it is not there."""
    if column == "video":
        path = root / "videos" / f"{case}.mp4"
        return pyav_frames(path)[::stride] if path.exists() else None
    path, key = (
        (root / "annotations" / case / "dynamic_mask.npz", "mask")
        if column == "dynamic_mask"
        else (root / kind / case / STORED[column][0], STORED[column][1])
    )
    if not path.exists():
        return None
    with (h5py.File if path.suffix == ".h5" else np.load)(path) as file:
        return file[key][()] if key in file else None


def assert_same(got, want):
    """Bit for bit, so that NaN equals NaN and -0 is not 0."""
    assert (got is None) == (want is None)
    if want is not None:
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert got.tobytes() == want.tobytes()


def assert_same_rows(got, want):
    got, want = list(got), list(want)
    assert [row["case"] for row in got] == [row["case"] for row in want]
    for mine, theirs in zip(got, want):
        for name, value in theirs.items():
            if isinstance(value, datasets4d.LazyArray | np.ndarray):
                assert_same(mine[name], value)
            else:
                assert mine[name] == value, name


def stream(source, config, **options):
    return datasets4d.load_dataset(source, config, split="test", streaming=True, **options)


def first(source, config, case=None, **options):
    return next(iter(stream(source, config, cases=case, **options)))


def forget():
    """Make this process like a new one, but for the caches on disk."""
    from datasets4d.runtime import process

    process.reset()


def edit_json(path, change):
    value = json.loads(path.read_text("utf-8"))
    change(value)
    path.write_text(json.dumps(value, ensure_ascii=False), "utf-8")


def run_python(*arguments, env=None, cwd=None):
    """The standard output of a Python process, which must succeed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def forked(workers):
    """DataLoader options for a dataset that holds a local function, which the default start method cannot pickle."""
    return {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}

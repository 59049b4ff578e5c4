"""The metrics, and scoring geo4d and `synthetic`, beside the loops that a user would write."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import h5py
import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as torch_image

from benchmarks.contests import Timed, stream
from benchmarks.data import GEO4D_HW, Data, footage, kept
from benchmarks.harness import Contest, Server
from datasets4d import camera_path, score
from datasets4d import metrics as ours
from datasets4d.cli.demo import writers
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_sample_world

CASES, FRAMES = 2, 81


@kept
def novel_views(data: Data, root: Path) -> None:
    """Pairs like CamXTime's, and a model whose videos are two frames late."""
    folder, c2w, cases = root / "camxtime_eval", camera_path("orbit_left", FRAMES), []
    for number in range(CASES):
        rgb = footage(data.videos[number % len(data.videos)], FRAMES + 2, GEO4D_HW)
        paths = {f"{side}_path": f"{side}/{number}" for side in ("source", "target")}
        for path in paths.values():
            writers.write_mp4(folder / path / "video.mp4", rgb[2:], threads="2")
            writers.write_cameras(folder / path, c2w, (700, 700, 416, 240), GEO4D_HW)
        writers.write_mp4(root / f"outputs/case_{number}.mp4", rgb[:-2], threads="2")
        cases.append({"case_id": f"case_{number}", "scene_id": str(number), "pair_id": str(number), **paths})
    writers.write_manifest(folder, cases, num_frames=FRAMES, fps=30, height=GEO4D_HW[0], width=GEO4D_HW[1])


@kept
def ground_truth(data: Data, root: Path) -> None:
    """40 frames of 720p, and a model that gives them with noise."""
    write_sample_world(root / "world", frames=40, height=720, width=1280, seed=0)
    extract_world(root / "world", root / "synthetic/a")
    rng, row = np.random.default_rng(0), next(iter(stream(root, "synthetic")))

    def noise(name: str) -> np.ndarray:
        return rng.standard_normal(row[name].shape, np.float32)

    output = {name: row[name][:] + noise(name) for name in ("flow", "tracks")}
    output["depth"] = row["depth"][:].clip(max=100) * np.exp(noise("depth") / 10)
    writers.write_npz(root / "outputs/a.npz", deflate=False, **output, tracks_visible=row["tracks_visible"][:])


def _skimage_ssim(a: np.ndarray, b: np.ndarray) -> float:
    """In float32, which is faster than its default."""
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}
    return structural_similarity(a.astype(np.float32), b.astype(np.float32), **options)


def _skimage(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    return peak_signal_noise_ratio(a, b), _skimage_ssim(a, b)


def _torchmetrics(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    pair = [torch.from_numpy(frame[None]).permute(0, 3, 1, 2) / 255 for frame in (a, b)]  # channels last is faster
    functions = torch_image.peak_signal_noise_ratio, torch_image.structural_similarity_index_measure
    return tuple(float(function(*pair, data_range=1.0)) for function in functions)


def _frames(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as video:
        video.streams.video[0].thread_type = "AUTO"
        yield from (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))


def _video_loop(root: Path, compare: Callable[..., tuple[float, float]]) -> list[np.ndarray]:
    means = []
    for case in json.loads((root / "camxtime_eval/manifest.json").read_text())["cases"]:
        generated = _frames(root / "outputs" / f"{case['case_id']}.mp4")
        target = _frames(root / "camxtime_eval" / case["target_path"] / "video.mp4")
        means.append(np.mean(list(map(compare, generated, target)), axis=0))
    return means


def _numpy_flow(flow: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    totals = np.zeros(2)
    for predicted, true, marked in zip(flow, truth, valid):  # a frame stays in the processor's cache
        true = true.astype(np.float32)
        error, length = (np.sqrt(own[..., 0] ** 2 + own[..., 1] ** 2)[marked] for own in (predicted - true, true))
        totals += error.sum(), np.count_nonzero((error > 3) & (error > 0.05 * length))
    return totals / np.count_nonzero(valid)


def _numpy_depth(depth: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    valid = np.isfinite(truth)
    depth, truth = depth[valid], truth[valid]
    ratios = depth * (np.median(truth) / np.median(depth)) / truth
    return np.abs(ratios - 1).mean(), np.mean((ratios < 1.25) & (ratios > 0.8))


def _numpy_tracks(tracks: np.ndarray, visible: np.ndarray, truth: np.ndarray, seen: np.ndarray) -> list[Any]:
    """For queries on the first frame."""
    squares, visible, seen = np.square(tracks - truth).sum(-1)[:, 1:], visible[:, 1:], seen[:, 1:]
    scores = [np.mean(visible == seen)]
    for threshold in (1, 2, 4, 8, 16):
        right = (squares < threshold**2) & seen
        scores += [right.sum() / seen.sum(), (right & visible).sum() / (seen.sum() + (visible & ~right).sum())]
    return scores


def _arguments(root: Path, task: str) -> list[np.ndarray]:
    """The output's arrays for a task, and then the truth's, as NumPy and h5py read them."""
    output, case = np.load(root / "outputs/a.npz"), root / "synthetic/a"
    if task == "tracks":
        truth, scale = np.load(case / "tracks.npz"), np.float32([256 / 1280, 256 / 720])
        return [output["tracks"] * scale, output["tracks_visible"], truth["tracks"] * scale, truth["visible"]]
    with h5py.File(case / f"{task}.h5") as truth:
        return [output[task], *(truth[key][()] for key in (task, "valid") if key in truth)]


def _our_tracks(*arrays: np.ndarray) -> dict[str, float]:
    return ours.track_scores(*arrays, np.zeros(len(arrays[0])))


_TASKS = {
    "flow": (ours.flow_errors, _numpy_flow),
    "depth": (ours.depth_errors, _numpy_depth),
    "tracks": (_our_tracks, _numpy_tracks),
}


def _scoring(root: Path, config: str, chosen: list[str] | None = None) -> Timed:
    return lambda: score(root / "outputs", stream(root, config), chosen, overwrite=True)


def _in_memory(work: str, load: Callable[[], Any], function: Any, peer_name: str, peer: Any) -> Contest:
    return Contest(work, lambda: partial(function, *load()), peer_name, lambda: partial(peer, *load()), target="2x")


def metrics(data: Data, _: Server) -> Iterator[Contest]:
    views, truth = novel_views(data), ground_truth(data)
    for name, compare in (("scikit-image", _skimage), ("torchmetrics", _torchmetrics)):
        yield Contest(
            f"score: PSNR and SSIM of {CASES} MP4s of {FRAMES} frames, 832x480",
            partial(_scoring, views, "camxtime", ["psnr", "ssim"]),
            f"PyAV and {name}",
            lambda compare=compare: partial(_video_loop, views, compare),
            target="5x",
            peer_rounds=1,
        )
    yield Contest(
        "score: flow, depth and tracks of 40 frames of 720p",
        partial(_scoring, truth, "synthetic"),
        "h5py and NumPy",
        lambda: lambda: [peer(*_arguments(truth, task)) for task, (_, peer) in _TASKS.items()],
        target="2x",
    )

    def videos() -> tuple[np.ndarray, np.ndarray]:
        rgb = footage(data.videos[0], 34, GEO4D_HW)
        return rgb[2:], rgb[:-2]

    for function, name, peer in ((ours.psnr, "OpenCV", cv2.PSNR), (ours.ssim, "scikit-image", _skimage_ssim)):
        work = f"{function.__name__} of 32 frames, 832x480"
        yield _in_memory(work, videos, function, name, lambda a, b, peer=peer: list(map(peer, a, b)))
    for task, (function, peer) in _TASKS.items():
        yield _in_memory(
            f"the metrics of {task}, 40 frames of 720p", partial(_arguments, truth, task), function, "NumPy", peer
        )

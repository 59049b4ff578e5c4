"""geo4d: a generated video against the target, and the cameras estimated from it against those that were asked for."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from datasets4d.evaluation.metrics.frames import Frames, as_flags, map_frames, mask_frames
from datasets4d.evaluation.metrics.pictures import as_levels, frame_psnr, frame_ssim
from datasets4d.evaluation.metrics.poses import POSE_METRICS, as_poses, pose_errors
from datasets4d.evaluation.metrics.ssim_kernel import WINDOW
from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Output, Row, Scorer
from datasets4d.evaluation.scorers.predictions import (
    Prediction,
    SavedArray,
    SavedOutput,
    find_file,
    is_given,
    outcomes_of,
    spellings,
)
from datasets4d.formats import model_outputs
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.model_outputs import ARRAY_SUFFIX, VIDEO_SUFFIX
from datasets4d.runtime.errors import DataError

_PICTURE_METRICS = {"psnr": frame_psnr, "ssim": frame_ssim}
_GOALS = ("control_c2w", "target_c2w")  # the first that a case has


class NovelViewScorer(Scorer):
    """An output has `video`, (T, H, W, 3), and `c2w`, (T, 4, 4). Either may be missing."""

    metrics = (*_PICTURE_METRICS, *POSE_METRICS)

    def columns(self, metrics: Sequence[str]) -> set[str]:
        pictures = {"target_video", "covisible_mask", "target_time"} if _PICTURE_METRICS.keys() & metrics else set()
        return pictures | (set(_GOALS) if set(POSE_METRICS) & set(metrics) else set())

    def paths(self, folder: Path, case: str) -> list[Path]:
        return [path for suffix in (VIDEO_SUFFIX, "", ARRAY_SUFFIX) for path in spellings(folder, case, suffix)]

    def open(self, folder: Path, case: str) -> Output:
        arrays = {}
        if video := _saved_video(folder, case):
            arrays["video"] = video
        if path := find_file(folder, case, ARRAY_SUFFIX):
            arrays["c2w"] = SavedArray(path, partial(model_outputs.read_array, path))
        return SavedOutput(arrays)

    def score(self, row: Row, output: Output, metrics: Sequence[str]) -> dict[str, Outcome]:
        pictures = [metric for metric in metrics if metric in _PICTURE_METRICS]
        poses = [metric for metric in metrics if metric in POSE_METRICS]
        return {
            **outcomes_of(pictures, partial(_score_video, row, output, pictures), "no pixel is co-visible"),
            **outcomes_of(poses, partial(_score_path, row, output), "one frame has no step"),
        }


def _saved_video(folder: Path, case: str) -> SavedArray | None:
    video, (pictures,) = find_file(folder, case, VIDEO_SUFFIX), spellings(folder, case)
    try:
        has_pictures = bool(model_outputs.pictures_in(pictures))
    except DataError as fault:
        return SavedArray.faulty(pictures, fault)
    if video and has_pictures:
        return SavedArray.faulty(video, DataError(f"{video}: the folder {pictures} holds a video too. Remove one"))
    if has_pictures:
        return SavedArray(pictures, partial(model_outputs.open_pictures, pictures))
    return SavedArray(video, partial(model_outputs.open_video, video)) if video else None


def _score_video(row: Row, output: Output, metrics: Sequence[str]) -> Mapping[str, Outcome] | NoScore:
    """The mean of each metric over the frames, from one pass over both videos."""
    if row.get("target_video") is None:
        return NoScore(State.NOT_APPLICABLE, "the case has no target video")
    if not is_given(output, "video"):
        return NoScore(State.NOT_GENERATED, "there is no video")
    target = Frames(row["target_video"])
    mask = mask_frames("covisible_mask", row.get("covisible_mask"), target.shape[:3])
    video = Prediction(row, output, "video", 4)
    video.require_shape(target.shape)
    if isinstance(output, SavedOutput):
        _require_no_gap(video, output["video"], row)
    video.convert(as_levels, video.shape)

    outcomes: dict[str, Outcome] = {}
    if min(target.shape[1:3]) < WINDOW:
        outcomes["ssim"] = NoScore(State.UNCOMPUTABLE, "the pictures are smaller than its window")
    measured = [metric for metric in metrics if metric not in outcomes]

    def measure(generated: np.ndarray, true: np.ndarray, marked: np.ndarray | None) -> list[float] | None:
        marked = as_flags(marked, true.shape[:2])
        if not marked.any():  # any model's PSNR would be infinite
            return None
        return [_PICTURE_METRICS[metric](generated, as_levels(true), marked) for metric in measured]

    frames = [values for values in map_frames(measure, video, target, mask) if values is not None]
    means = np.mean(frames, axis=0).tolist() if frames else [math.nan] * len(measured)
    return outcomes | dict(zip(measured, means))


def _require_no_gap(video: Prediction, stored: LazyArray, row: Row) -> None:
    """A gap in the pictures' numbers would shift the frames after it, unless the numbers are the target's times."""
    numbers = stored.reference.times
    if numbers is None or numbers[-1] - numbers[0] == len(numbers) - 1:
        return
    if row.get("target_time") is None or not np.array_equal(numbers, row["target_time"]):
        before_gap = next(number for number, following in pairwise(numbers) if following > number + 1)
        raise video.fault(f"its pictures' numbers have a gap after {before_gap}, and are not the target's times")


def _score_path(row: Row, output: Output) -> Mapping[str, Outcome] | NoScore:
    column = next((name for name in _GOALS if row.get(name) is not None), None)
    if column is None:
        return NoScore(State.NOT_APPLICABLE, "the case has no control and no target cameras")
    if not is_given(output, "c2w"):
        if is_given(output, "video"):
            return NoScore(State.NO_POSE, "there is a video, and no cameras")
        return NoScore(State.NOT_GENERATED, "there is no video, and no cameras")
    goal = np.asarray(row[column])
    path = Prediction(row, output, "c2w", 3)
    path.require_shape((len(goal), 3 if path.shape[1:2] == (3,) else 4, 4))
    estimated = path.read_all()
    if lost := np.count_nonzero(~np.isfinite(estimated).all((1, 2))):  # which is how estimators mark a failure
        return NoScore(State.NO_POSE, f"{path.label}: {lost} of its {len(goal)} poses are not finite")
    with path.blamed():
        estimated = as_poses("the path", estimated)
    return pose_errors(estimated, goal)

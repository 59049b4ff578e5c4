"""`synthetic`: a model's depth, flow and tracks against the exact ground truth."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datasets4d.evaluation.metrics.depth import DEPTH_METRICS, depth_errors
from datasets4d.evaluation.metrics.flow import FLOW_METRICS, flow_errors
from datasets4d.evaluation.metrics.tracks import TRACK_METRICS, as_visibility, track_scores
from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Output, Row, Scorer
from datasets4d.evaluation.scorers.predictions import (
    FaultyOutput,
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
from datasets4d.formats.model_outputs import ARCHIVE_SUFFIX
from datasets4d.kinds import Kind, Size
from datasets4d.kinds.maps import DEPTH, DISPARITY, FLOW
from datasets4d.kinds.resample import as_float32
from datasets4d.kinds.warp import Warp
from datasets4d.runtime.errors import DataError

TAP_VID_SIDE = 256  # px: its thresholds are for a square picture of this size
_AXES = {"depth": 3, "disparity": 3, "flow": 4, "tracks": 3, "tracks_visible": 2, "tracks_grid": 1}  # of each array

Result = Mapping[str, Outcome] | NoScore


def _on_grid_of(row: Row, output: Output, kind: Kind, shape: tuple[int, ...]) -> Prediction:
    """A map on any grid that covers the picture, brought to the ground truth's as a clip would bring it.

    Scoring on the model's grid would favour a coarse one, which has no fine detail to get wrong.
    """
    prediction = Prediction(row, output, kind.name, len(shape))
    prediction.require_shape((shape[0], "h", "w", *shape[3:]))
    own, size = (prediction.shape[1], prediction.shape[2]), (shape[1], shape[2])
    if own == size:
        return prediction
    if own == size[::-1]:
        raise prediction.fault(f"its shape is {prediction.shape}: height and width are swapped")
    warp = Warp.resize(size if kind.stretches else own, size)
    prediction.convert(lambda frames: kind.warp(as_float32(frames), warp), shape)
    return prediction


def _score_flow(row: Row, output: Output) -> Result:
    if not is_given(output, "flow"):
        return NoScore(State.NOT_GENERATED, "there is no flow")
    flow = _on_grid_of(row, output, FLOW, row["flow"].shape)
    errors: dict[str, Outcome] = dict(flow_errors(flow, row["flow"], row["flow_valid"]))
    if errors["epe"] == math.inf:
        errors["epe"] = NoScore(State.ERROR, f"{flow.label}: it is not finite at some pixels that have a true flow")
    return errors


def _score_depth(row: Row, output: Output) -> Result:
    if is_given(output, "depth"):
        return depth_errors(_on_grid_of(row, output, DEPTH, row["depth"].shape), row["depth"], align="median")
    if is_given(output, "disparity"):
        return depth_errors(_on_grid_of(row, output, DISPARITY, row["depth"].shape), row["depth"], align="disparity")
    return NoScore(State.NOT_GENERATED, "there is no depth and no disparity")


def _score_tracks(row: Row, output: Output) -> Result:
    """Positions and visibility each cost only the scores that need them."""
    true_tracks = _on_tap_vid_grid(np.asarray(row["tracks"]), _picture_size(row))
    true_visible = np.asarray(row["tracks_visible"])
    tracks = _read_part(output, "tracks", partial(_read_tracks, row, output, true_tracks.shape))
    visible = _read_part(output, "tracks_visible", partial(_read_visibility, row, output, true_visible.shape))
    scores: dict[str, Outcome] = dict(
        track_scores(
            true_tracks if isinstance(tracks, NoScore) else tracks,
            true_visible if isinstance(visible, NoScore) else visible,
            true_tracks,
            true_visible,
            np.asarray(row["track_queries"])[:, 0],
        )
    )
    if isinstance(visible, NoScore):
        scores["average_jaccard"] = scores["occlusion_accuracy"] = visible
    if isinstance(tracks, NoScore):
        scores["average_jaccard"] = scores["average_pts_within_thresh"] = tracks
    return scores


def _read_part(output: Output, name: str, read: Callable[[], np.ndarray]) -> np.ndarray | NoScore:
    if not is_given(output, name):
        return NoScore(State.NOT_GENERATED, f"there is no {name}")
    try:
        return read()
    except FaultyOutput as fault:
        return NoScore(State.ERROR, str(fault))


def _read_tracks(row: Row, output: Output, shape: tuple[int, ...]) -> np.ndarray:
    tracks = Prediction(row, output, "tracks", 3)
    tracks.require_shape(shape)
    return _on_tap_vid_grid(tracks.read_all(), _tracks_grid(row, output) or _picture_size(row))


def _tracks_grid(row: Row, output: Output) -> Size | None:
    """The (height, width) that the positions are pixels of, if the output states one."""
    if is_given(output, "tracks_grid"):
        grid = Prediction(row, output, "tracks_grid", 1)
        grid.require_shape((2,))
        height, width = grid.read_all().tolist()
        if not (0 < height < math.inf and 0 < width < math.inf):
            raise grid.fault(f"({height}, {width}) is no height and width")
        return height, width
    return _stated_grid(output["tracks"])


def _stated_grid(tracks: object) -> Size | None:
    return tracks.meaning.grid.hw if isinstance(tracks, LazyArray) and tracks.meaning else None


def _picture_size(row: Row) -> Size:
    """A lazy array of tracks knows it, so that cases need not be loaded with their height and width."""
    return _stated_grid(row["tracks"]) or (row["height"], row["width"])


def _read_visibility(row: Row, output: Output, shape: tuple[int, ...]) -> np.ndarray:
    visible = Prediction(row, output, "tracks_visible", 2)
    visible.require_shape(shape)
    visible.convert(as_visibility, shape)
    return visible.read_all()


def _on_tap_vid_grid(tracks: np.ndarray, size: Size) -> np.ndarray:
    return tracks * (TAP_VID_SIDE / np.array(size[::-1]))


class _Task(NamedTuple):
    """Metrics that are measured together."""

    metrics: tuple[str, ...]
    columns: tuple[str, ...]  # without one of these, there is no score
    measure: Callable[[Row, Output], Result]
    optional_columns: tuple[str, ...] = ()

    def score(self, row: Row, output: Output) -> Result:
        if lacking := [column for column in self.columns if row.get(column) is None]:
            return NoScore(State.NOT_APPLICABLE, f"the case has no {lacking[0]}")
        return self.measure(row, output)


_TASKS = (
    _Task(FLOW_METRICS, ("flow", "flow_valid"), _score_flow),
    _Task(DEPTH_METRICS, ("depth",), _score_depth),
    _Task(TRACK_METRICS, ("tracks", "tracks_visible", "track_queries"), _score_tracks, ("height", "width")),
)


class GroundTruthScorer(Scorer):
    """An output has any of `depth` or `disparity`, `flow`, `tracks` and `tracks_visible`."""

    metrics = tuple(metric for task in _TASKS for metric in task.metrics)

    def columns(self, metrics: Sequence[str]) -> set[str]:
        tasks = [task for task in _TASKS if set(task.metrics) & set(metrics)]
        return {column for task in tasks for column in (*task.columns, *task.optional_columns)}

    def paths(self, folder: Path, case: str) -> list[Path]:
        return spellings(folder, case, ARCHIVE_SUFFIX)

    def open(self, folder: Path, case: str) -> Output:
        if not (path := find_file(folder, case, ARCHIVE_SUFFIX)):
            return SavedOutput({})
        try:
            keys = model_outputs.keys_in(path)
            if not _AXES.keys() & keys:
                raise DataError(f"{path}: it holds {', '.join(keys) or 'nothing'}, and none of {', '.join(_AXES)}")
        except DataError as fault:
            return SavedOutput(dict.fromkeys(_AXES, SavedArray.faulty(path, fault)))
        opener = partial(model_outputs.open_member, path)
        return SavedOutput({key: SavedArray(path, partial(opener, key, _AXES.get(key))) for key in keys})

    def score(self, row: Row, output: Output, metrics: Sequence[str]) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        for task in _TASKS:
            wanted = [metric for metric in metrics if metric in task.metrics]
            outcomes |= outcomes_of(wanted, partial(task.score, row, output), "the ground truth has nothing to count")
        return outcomes

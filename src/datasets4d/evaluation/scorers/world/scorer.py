"""The scorer of `real`: which score comes from what, and the order of the benchmark's states and gates."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from datasets4d.evaluation.metrics.features import LEAST_FRAMES, geophys_score, semantic_score
from datasets4d.evaluation.outcomes import NoScore, Outcome, State, attempt
from datasets4d.evaluation.scorers.base import Output, Row, Scorer
from datasets4d.evaluation.scorers.world import geometry, video_gate
from datasets4d.evaluation.scorers.world.base import FAILURE, finite
from datasets4d.evaluation.scorers.world.geometry import score_geometry
from datasets4d.extract.devices import DeviceError, open_rasteriser
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.npz import NPZ
from datasets4d.io import Access
from datasets4d.sets.estimates.columns import STORED
from datasets4d.sets.estimates.facts import TRANSPARENT


class _FeatureMetric(NamedTuple):
    column: str  # also its name in an output, whose file and key are those of the reference
    compute: Callable[[Any, Any], float]
    least_frames: int = 1


_FEATURE_METRICS = {
    "semantic_dinov3": _FeatureMetric("dinov3", semantic_score),
    "semantic_tips": _FeatureMetric("tips", semantic_score),
    "geophys_dinov3": _FeatureMetric("geophys", geophys_score, LEAST_FRAMES),
}
_FEATURE_FILES = {metric.column: STORED[metric.column] for metric in _FEATURE_METRICS.values()}
_EXCLUDED = NoScore(State.EXCLUDED, "transparent: the main object is behind a transparent surface")


class WorldScorer(Scorer):
    """An output has `world`, the path of a world's folder, and perhaps `dinov3`, `tips` and `geophys`, each (T, D)."""

    metrics = tuple(geometry.METRICS)
    optional_metrics = tuple(_FEATURE_METRICS)

    def __init__(self, device: str = "cpu") -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError(f"device is {device!r}; it must be 'cpu' or 'cuda'")
        try:
            self._rasteriser, _ = open_rasteriser(device)
        except DeviceError as error:
            raise ValueError(f"device is {device!r}, and {error}") from error

    def columns(self, metrics: Sequence[str]) -> set[str]:
        of_geometry = {column for name in metrics if name in self.metrics for column in geometry.METRICS[name].columns}
        of_features = {_FEATURE_METRICS[name].column for name in metrics if name in _FEATURE_METRICS}
        return {"transparent", *video_gate.COLUMNS, *of_geometry, *of_features}

    def paths(self, folder: Path, case: str) -> list[Path]:
        return [folder / case / "world", *(folder / case / file for file, _ in _FEATURE_FILES.values())]

    def open(self, folder: Path, case: str) -> Output:
        output: dict[str, Any] = {}
        if (folder / case / "world").is_dir():
            output["world"] = folder / case / "world"
        for name, (file, key) in _FEATURE_FILES.items():
            if (folder / case / file).exists():
                output[name] = LazyArray(NPZ.reference(str(folder / case), file, key=key), access=Access.grant())
        return output

    def score(self, row: Row, output: Output, metrics: Sequence[str]) -> dict[str, Outcome]:
        is_transparent = row["case"] in TRANSPARENT if row.get("transparent") is None else row["transparent"]
        outcomes: dict[str, Outcome] = {name: _EXCLUDED for name in metrics if is_transparent and name in self.metrics}
        if wanted := [name for name in metrics if name not in outcomes]:
            outcomes |= self._score_past_gates(row, output, wanted)
        return {name: outcomes[name] for name in metrics}

    def _score_past_gates(self, row: Row, output: Output, metrics: list[str]) -> dict[str, Outcome]:
        if "world" not in output:
            return dict.fromkeys(metrics, NoScore(State.NOT_GENERATED, f"there is no {row['case']}/world"))
        world = Path(output["world"])
        if fault := video_gate.video_fault(world, row):
            return dict.fromkeys(metrics, fault)
        outcomes = {name: _score_features(name, row, output) for name in metrics if name in _FEATURE_METRICS}
        if names := [name for name in metrics if name in self.metrics]:
            scored = attempt(partial(score_geometry, world, row, names, self._rasteriser), FAILURE)
            outcomes |= dict.fromkeys(names, scored) if isinstance(scored, NoScore) else scored
        return outcomes


def _score_features(name: str, row: Row, output: Output) -> Outcome:
    column, compute, least_frames = _FEATURE_METRICS[name]
    if row.get(column) is None:
        return NoScore(State.ERROR, f"{FAILURE}: the case has no {column}")
    if column not in output:
        return NoScore(State.NOT_GENERATED, f"there is no {row['case']}/{_FEATURE_FILES[column][0]}")
    outcome = attempt(partial(compute, output[column], row[column]), FAILURE)
    if not isinstance(outcome, NoScore) and len(row[column]) < least_frames:
        return NoScore(State.UNCOMPUTABLE, f"no_pairing: it needs {least_frames} frames")
    return finite(outcome)

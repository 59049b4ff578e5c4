"""Which way each metric is better, and its worst value where the benchmark defines one."""

from typing import NamedTuple


class Metric(NamedTuple):
    """What the report knows of a metric. Of a user's own it knows nothing."""

    higher_is_better: bool | None = None
    worst: float | None = None  # what a missing or failed output counts as
    skips_transparent: bool = False  # the benchmark excludes the transparent cases


_SIMILARITY = Metric(higher_is_better=True, worst=0.0)
_GEOMETRIC_SIMILARITY = Metric(higher_is_better=True, worst=0.0, skips_transparent=True)
_HIGHER, _LOWER = Metric(higher_is_better=True), Metric(higher_is_better=False)

METRICS = {
    # 4DCodeBench's scores, with those that only its own scorer gives
    **dict.fromkeys(["flow_distribution", "track2d_dtw", "dynamic_iou", "uni3d_moge_scene"], _GEOMETRIC_SIMILARITY),
    "depth_error": Metric(higher_is_better=False, worst=2.0, skips_transparent=True),
    **dict.fromkeys(["semantic_dinov3", "semantic_tips", "geophys_dinov3"], _SIMILARITY),
    **dict.fromkeys(["scene_3d", "trajectory_dtw", "emd_step", "occupancy_dtw", "uni3d_point_scene"], _SIMILARITY),
    **dict.fromkeys(["interpenetration", "mesh_watertight", "mesh_manifold"], _SIMILARITY),
    **dict.fromkeys(["mesh_clean_faces", "mesh_no_self_intersection"], _SIMILARITY),
    # Against the synthetic ground truth
    **dict.fromkeys(["epe", "outliers", "abs_rel"], _LOWER),
    **dict.fromkeys(["delta1", "average_jaccard", "average_pts_within_thresh", "occlusion_accuracy"], _HIGHER),
    # geo4d
    **dict.fromkeys(["psnr", "ssim"], _HIGHER),
    **dict.fromkeys(["rotation_error", "translation_error", "ate", "rpe_translation", "rpe_rotation"], _LOWER),
}


def plain_name(name: str) -> str:
    """A column's name as `score` would write it: `Depth Error` is `depth_error`."""
    return "_".join(name.lower().split())


def metric_called(name: str) -> Metric:
    """What is known of a metric, however its name is capitalised and spaced."""
    return METRICS.get(plain_name(name), Metric())

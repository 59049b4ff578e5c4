"""The metrics behind `score`, on NumPy arrays, torch tensors and lazy arrays. Long inputs are read block by block."""

from datasets4d.evaluation.metrics.depth import depth_errors
from datasets4d.evaluation.metrics.features import geophys_score, semantic_score
from datasets4d.evaluation.metrics.flow import flow_errors
from datasets4d.evaluation.metrics.pictures import psnr, ssim
from datasets4d.evaluation.metrics.poses import pose_errors
from datasets4d.evaluation.metrics.tracks import track_scores

__all__ = [
    "depth_errors",
    "flow_errors",
    "geophys_score",
    "pose_errors",
    "psnr",
    "semantic_score",
    "ssim",
    "track_scores",
]

"""The errors of an estimated camera path."""

import math
from typing import Any, Literal

import numpy as np

from datasets4d.evaluation.metrics.frames import require_shape
from datasets4d.formats.cameras.poses import is_rigid
from datasets4d.formats.user_arrays import as_numpy
from datasets4d.runtime.errors import unknown

POSE_METRICS = ("rotation_error", "translation_error", "ate", "rpe_translation", "rpe_rotation")
STRAIGHT = 1e-4  # a path that leaves a line by less than this share of its extent is that line
STILL = 1e-12  # positions that differ by less than this share of their size differ by rounding


def pose_errors(estimated: Any, goal: Any, align: Literal["first", "sim3"] = "first") -> dict[str, float]:
    """Give the errors of a camera path, after aligning it with the goal.

    Args:
        estimated: Camera to world, (T, 4, 4) or (T, 3, 4), in any world and at any scale.
        goal: The path that it should be.
        align: "first" takes both paths relative to their first frame, and scales the estimate by least squares, but
            never by a negative factor. "sim3" is Umeyama's alignment of the positions, as in evo. Where a path is a
            point or a line, the orientations fix the rotation that the positions leave open.

    Returns:
        `rotation_error` and `translation_error`, the mean angle and distance; `ate`, the RMS distance; and
        `rpe_translation` and `rpe_rotation`, the RMS errors of the steps between frames, which are NaN for one frame.
        Angles are in degrees, and distances in the goal's unit.

    Example:
        >>> left, right = datasets4d.camera_path("pan_left", 5), datasets4d.camera_path("pan_right", 5)
        >>> errors = datasets4d.metrics.pose_errors(left, right)
        >>> round(errors["rotation_error"], 3), errors["translation_error"]
        (15.0, 0.0)
    """
    if align not in _ALIGNMENTS:
        raise unknown("alignment", align, _ALIGNMENTS)
    estimated, goal = as_poses("estimated", estimated), as_poses("goal", goal)
    require_shape("estimated", estimated.shape, goal.shape)
    rotation, scale, translation = _ALIGNMENTS[align](estimated, goal)
    aligned = estimated.copy()
    aligned[:, :3, :3] = rotation @ estimated[:, :3, :3]
    aligned[:, :3, 3] = scale * estimated[:, :3, 3] @ rotation.T + translation
    angles, distances = _differences(goal, aligned)
    step_angles, step_distances = _differences(_between(goal[:-1], goal[1:]), _between(aligned[:-1], aligned[1:]))
    errors = angles.mean(), distances.mean(), _rms(distances), _rms(step_distances), _rms(step_angles)
    return dict(zip(POSE_METRICS, map(float, errors)))


def as_poses(name: str, values: Any) -> np.ndarray:
    """Checked (T, 4, 4) float64 poses with exact rotations, in a world whose origin is the first camera's position."""
    given = as_numpy(values)
    if given.shape[1:] not in ((4, 4), (3, 4)) or not len(given):
        raise ValueError(f"{name} must have the shape (T, 4, 4) or (T, 3, 4), not {given.shape}")
    poses = np.tile(np.eye(4), (len(given), 1, 1))
    poses[:, : given.shape[1]] = given
    if (wrong := ~is_rigid(poses)).any():
        raise ValueError(
            f"Frame {wrong.argmax()} of {name} is not a pose. It needs finite numbers, a rotation that is orthonormal "
            "and not mirrored, and a last row of 0, 0, 0, 1"
        )
    rotations, positions = poses[:, :3, :3], poses[:, :3, 3]
    for _ in range(4):  # Newton's way to the nearest rotation, which doubles the digits with each step
        rotations[:] = 1.5 * rotations - 0.5 * rotations @ rotations.mT @ rotations
    rounding = STILL * np.abs(positions).max()
    positions -= positions[0].copy()
    if np.abs(positions).max() <= rounding:  # scaling would make a path of it
        positions[:] = 0
    poses[:, 3] = 0, 0, 0, 1
    return poses


Similarity = tuple[np.ndarray, float, np.ndarray]  # a rotation, a scale and a translation


def _align_first(estimated: np.ndarray, goal: np.ndarray) -> Similarity:
    rotation = goal[0, :3, :3] @ estimated[0, :3, :3].T
    return rotation, _scale(estimated[:, :3, 3] @ rotation.T, goal[:, :3, 3]), np.zeros(3)


def _align_sim3(estimated: np.ndarray, goal: np.ndarray) -> Similarity:
    centre, goal_centre = estimated[:, :3, 3].mean(0), goal[:, :3, 3].mean(0)
    offsets, goal_offsets = estimated[:, :3, 3] - centre, goal[:, :3, 3] - goal_centre
    covariance = goal_offsets.T @ offsets
    dimensions = min(np.linalg.matrix_rank(own, rtol=STRAIGHT) for own in (offsets, goal_offsets))
    if dimensions < 2:
        # The positions fix one axis or none. The rest comes from the orientations, with less weight than that axis.
        left, _, right = np.linalg.svd(covariance)
        orientations = (goal[:, :3, :3] @ estimated[:, :3, :3].mT).mean(0)
        free_left, free_right = left[:, dimensions:], right[dimensions:]
        covariance = free_left @ free_left.T @ orientations @ free_right.T @ free_right
        covariance += 2 * left[:, :dimensions] @ right[:dimensions]
    rotation = _nearest_rotation(covariance)
    scale = _scale(offsets @ rotation.T, goal_offsets)
    return rotation, scale, goal_centre - scale * rotation @ centre


_ALIGNMENTS = {"first": _align_first, "sim3": _align_sim3}


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def _scale(positions: np.ndarray, goal: np.ndarray) -> float:
    """The least-squares factor. A negative one would turn a move to the left into a perfect move to the right."""
    length = np.vdot(positions, positions)
    return max(0.0, float(np.vdot(positions, goal) / length)) if length else 0.0


def _between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """inverse(first) @ second, for each pair of rigid poses, as (T, 3, 4)."""
    moved = second[:, :3].copy()
    moved[:, :, 3] -= first[:, :3, 3]
    return first[:, :3, :3].mT @ moved


def _differences(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle in degrees, and the distance, between each pair of poses."""
    difference = _between(first, second)
    turn = difference[:, :, :3]
    sine = np.linalg.norm(turn - turn.mT, axis=(1, 2)) / math.sqrt(8)  # the cosine alone loses small angles
    cosine = (np.trace(turn, axis1=1, axis2=2) - 1) / 2
    return np.degrees(np.arctan2(sine, cosine)), np.linalg.norm(difference[:, :, 3], axis=1)


def _rms(errors: np.ndarray) -> float:
    return math.sqrt(np.mean(errors**2)) if len(errors) else math.nan

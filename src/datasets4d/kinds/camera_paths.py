"""NeoVerse's camera moves, which are the controls of DynPose and SpatialVID. Axes are x right, y down, z forward."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from datasets4d.runtime.errors import unknown

ANGLE, DISTANCE, RADIUS = 30, 0.1, 0.5  # where a keyframe spec omits them

# name: (what moves, axis, sign)
PATHS = {
    "pan_left": ("turn", 1, -1),
    "pan_right": ("turn", 1, 1),
    "tilt_up": ("turn", 0, 1),
    "tilt_down": ("turn", 0, -1),
    "move_left": ("shift", 0, -1),
    "move_right": ("shift", 0, 1),
    "boom_up": ("shift", 1, -1),
    "boom_down": ("shift", 1, 1),
    "push_in": ("shift", 2, 1),
    "pull_out": ("shift", 2, -1),
    "orbit_left": ("orbit", 1, 1),
    "orbit_right": ("orbit", 1, -1),
}


def move(name: str, angle: float = ANGLE, distance: float = DISTANCE, orbit_radius: float = RADIUS) -> np.ndarray:
    """One operation as a (4, 4) pose. The angle is in degrees."""
    pose = np.eye(4)
    if name == "static":
        return pose
    if name not in PATHS:
        raise unknown("camera path", name, PATHS)
    kind, axis, sign = PATHS[name]
    if kind == "shift":
        pose[axis, 3] = sign * distance
    else:
        pose[:3, :3] = Rotation.from_rotvec(sign * angle * np.eye(3)[axis], degrees=True).as_matrix()
    if kind == "orbit":  # about the point that lies `orbit_radius` ahead
        pose[:3, 3] = orbit_radius * (np.eye(3)[2] - pose[:3, 2])
    return pose


def net_turn(operations: Iterable[tuple[str, Mapping[str, float]]]) -> float:
    """The most degrees by which the operations, each a name and its parameters, together turn about one axis."""
    degrees = np.zeros(3)
    for name, parameters in operations:
        kind, axis, sign = PATHS.get(name, ("shift", 0, 0))
        degrees[axis] += 0 if kind == "shift" else sign * parameters.get("angle", ANGLE)
    return float(np.abs(degrees).max())


def part_of(name: str, share: float, angle: float = ANGLE, distance: float = DISTANCE, **others: float) -> np.ndarray:
    """The pose after a share, from 0 to 1, of one operation. An orbit follows its arc."""
    return move(name, share * angle, share * distance, **others)


def interpolate(frames: np.ndarray, poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The (T, 4, 4) poses at `times`, on the path through `poses` at the rising `frames`."""
    path = np.tile(np.eye(4), (len(times), 1, 1))
    path[:, :3, :3] = Slerp(frames, Rotation.from_matrix(poses[:, :3, :3]))(times).as_matrix()
    for axis in range(3):
        path[:, axis, 3] = np.interp(times, frames, poses[:, axis, 3])
    return path

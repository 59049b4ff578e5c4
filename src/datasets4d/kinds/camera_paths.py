"""NeoVerse's camera moves, which are the controls of DynPose and SpatialVID. Axes are x right, y down, z forward."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from datasets4d.runtime.errors import unknown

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


def move(name: str, angle: float = 30, distance: float = 0.1, orbit_radius: float = 0.5) -> np.ndarray:
    """One operation as a (4, 4) pose. The angle is in degrees. The defaults are those of a keyframe spec."""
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


def interpolate(frames: np.ndarray, poses: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The (T, 4, 4) poses at `times`, on the path through `poses` at the rising `frames`."""
    path = np.tile(np.eye(4), (len(times), 1, 1))
    path[:, :3, :3] = Slerp(frames, Rotation.from_matrix(poses[:, :3, :3]))(times).as_matrix()
    for axis in range(3):
        path[:, axis, 3] = np.interp(times, frames, poses[:, axis, 3])
    return path

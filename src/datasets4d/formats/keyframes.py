"""NeoVerse's camera paths, which are the controls of DynPose and SpatialVID. Axes are x right, y down, z forward."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.io import Location
from datasets4d.io.files import LocalFile, read_json
from datasets4d.io.source import inside
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error, unknown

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
_STANDARD = {"angle": 15, "distance": 0.1, "orbit_radius": 1.0}
_SPEC_FRAMES = 81


def _step(name: str, angle: float = 30, distance: float = 0.1, orbit_radius: float = 0.5) -> np.ndarray:
    """One operation as a pose. The defaults are those of a keyframe spec."""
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


def _keyposes(spec: Mapping[str, Any], file: Path | None) -> tuple[Any, Any]:
    """The frames at which the spec gives a pose, and the poses."""
    if "keyframes" in spec:
        frames, poses, pose = [], [], np.eye(4)
        for keyframe in spec["keyframes"]:
            ((frame, operations),) = keyframe.items()
            for operation in operations:
                ((name, settings),) = operation.items()
                pose = pose @ _step(name, **settings)
            frames.append(float(frame))
            poses.append(pose)
        return frames, poses
    matrices: Any = spec["trajectory"]
    if "file" in matrices:  # NeoVerse writes it from its own root; it is looked for beside the spec
        folder, name = (file or Path("spec")).resolve().parent, Path(inside(file, matrices["file"])).name
        matrices = {
            key: LazyArray(Reference("npz", str(folder), name, key)) for key in ("frame_indices", "frame_matrices")
        }
    return matrices["frame_indices"], matrices["frame_matrices"]


def camera_path(
    path: str | Location | Mapping[str, Any], num_frames: int | None = None, *, source_c2w: ArrayLike | None = None
) -> np.ndarray:
    """A camera path as (T, 4, 4) float64 poses: relative, or with `source_c2w` the control that geo4d would store.

    `path` is one of the 12 names (`pan_left`, `orbit_right`, ...), a keyframe spec, or the JSON file of one. A spec is
    stretched evenly if T is not its own `num_frames`.
    """
    source = None if source_c2w is None else np.asarray(source_c2w, np.float64)
    if source is not None and (source.shape[1:] != (4, 4) or num_frames not in (None, len(source))):
        raise ValueError(f"source_c2w must have the shape ({num_frames or 'T'}, 4, 4), not {source.shape}")
    file, spec = None, path
    if isinstance(path, os.PathLike) or (isinstance(path, str) and path.endswith(".json")):
        with LocalFile(os.fspath(path)) as opened:
            file, spec = Path(path), read_json(opened)
    elif isinstance(path, str):
        _step(path)
        spec = {"keyframes": [{0: []}, {_SPEC_FRAMES - 1: [{path: _STANDARD}]}]}
    name = file or "the keyframe spec"
    if not isinstance(spec, Mapping) or not {"keyframes", "trajectory"} & spec.keys():
        raise DataError(f"{name}: it needs `keyframes` or `trajectory`, and holds {spec!r:.200}")
    with as_data_error(name, "not a valid keyframe spec", ValueError, TypeError, KeyError, AttributeError, IndexError):
        last = int(spec.get("num_frames", _SPEC_FRAMES)) - 1
        frames, poses = (np.asarray(part, np.float64) for part in _keyposes(spec, file))
        if frames[0] != 0 or frames[-1] != last or poses.shape != (len(frames), 4, 4):
            raise ValueError(f"it needs 4x4 poses from frame 0 to frame {last}, and has them at {frames.tolist()}")
        turn = Slerp(frames, Rotation.from_matrix(poses[:, :3, :3]))
    count = len(source) if source is not None else last + 1 if num_frames is None else num_frames
    limits.check(name, "the path", count, limits.FRAMES, "frames")
    times = np.linspace(0, last, count)
    relative = np.tile(np.eye(4), (count, 1, 1))
    relative[:, :3, :3] = turn(times).as_matrix()
    relative[:, :3, 3] = np.stack([np.interp(times, frames, poses[:, axis, 3]) for axis in range(3)], 1)
    if source is None:
        return relative
    return relative if spec.get("mode") == "global" else source @ relative

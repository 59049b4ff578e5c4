"""Camera paths from NeoVerse's keyframe specs."""

import os
from collections.abc import Mapping
from itertools import accumulate
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from datasets4d.formats.cameras.poses import is_rigid
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.npz import NPZ
from datasets4d.io import Location
from datasets4d.io.files import LocalFile, read_json
from datasets4d.io.source import inside
from datasets4d.kinds.camera_paths import PATHS, interpolate, move, net_turn, part_of
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

_STANDARD = {"angle": 15, "distance": 0.1, "orbit_radius": 1.0}
_SPEC_FRAMES = 81


Operations = list[tuple[str, dict[str, float]]]  # each one's name and parameters


def _keyframes(spec: Mapping[str, Any]) -> tuple[list[float], list[Operations]]:
    """The frames at which the spec has operations, and those of each."""
    frames, operations = [], []
    for keyframe in spec["keyframes"]:
        frame, listed = _only_item(keyframe, "a keyframe needs one frame number")
        frames.append(float(frame))
        operations.append([_only_item(operation, "an operation needs one name") for operation in listed])
    return frames, operations


def _only_item(value: Any, rule: str) -> tuple[Any, Any]:
    if not isinstance(value, Mapping) or len(value) != 1:
        raise ValueError(f"{rule}, and one is {value!r:.200}")
    return next(iter(value.items()))


def _after(pose: np.ndarray, operations: Operations, share: float = 1) -> np.ndarray:
    """The pose after a share of each of the operations."""
    for name, parameters in operations:
        if any(isinstance(value, bool) or not isinstance(value, Real) for value in parameters.values()):
            raise ValueError(f"the parameters of {name} must be numbers, not {parameters!r:.200}")
        usable = {"turn": {"angle"}, "shift": {"distance"}}.get(PATHS.get(name, "?")[0], {"angle", "orbit_radius"})
        if parameters and name in PATHS and usable.isdisjoint(parameters):
            raise ValueError(f"{name} takes {' and '.join(sorted(usable))}, and has only {', '.join(parameters)}")
        pose = pose @ part_of(name, share, **parameters)
    return pose


def _from_keyframes(spec: Mapping[str, Any], times: np.ndarray, last: int) -> np.ndarray:
    """Slerp takes the short way between two poses, so a half turn or more follows its operations instead."""
    frames, operations = _keyframes(spec)
    poses = list(accumulate(operations, _after, initial=np.eye(4)))[1:]
    path = _through(frames, poses, times, last)
    for start, stop, pose, own in zip(frames, frames[1:], poses, operations[1:]):
        turn = net_turn(own)
        if turn < 180:
            continue
        for at in np.flatnonzero((times > start) & (times < stop)):
            followed = _after(pose, own, (times[at] - start) / (stop - start))
            path[at, :3, :3] = followed[:3, :3]
            if turn > 180 and any(name.startswith("orbit") for name, _ in own):  # its chord is on the wrong side
                path[at, :3, 3] = followed[:3, 3]
    return path


def _from_matrices(spec: Mapping[str, Any], file: Path | None, times: np.ndarray, last: int) -> np.ndarray:
    matrices: Any = spec["trajectory"]
    if "file" in matrices:  # NeoVerse writes it from its own root; it is looked for beside the spec
        folder = (file or Path("spec")).resolve().parent
        archive = NPZ.reference(str(folder), Path(inside(file, matrices["file"])).name)
        matrices = {key: LazyArray(archive.replace(key=key)) for key in ("frame_indices", "frame_matrices")}
    return _through(matrices["frame_indices"], matrices["frame_matrices"], times, last)


def _through(key_frames: Any, key_poses: Any, times: np.ndarray, last: int) -> np.ndarray:
    frames, poses = np.asarray(key_frames, np.float64), np.asarray(key_poses, np.float64)
    if frames[0] != 0 or frames[-1] != last or poses.shape != (len(frames), 4, 4):
        raise ValueError(f"it needs 4x4 poses from frame 0 to frame {last}, and has them at {frames.tolist()}")
    if not is_rigid(poses).all():
        raise ValueError(f"the matrix at frame {frames[is_rigid(poses).argmin()]:g} is not a pose")
    return interpolate(frames, poses, times)


def camera_path(
    path: str | Location | Mapping[str, Any], num_frames: int | None = None, *, source_c2w: ArrayLike | None = None
) -> np.ndarray:
    """Make a camera path from a standard move or a keyframe spec.

    Args:
        path: One of the 12 names (`pan_left`, `orbit_right`, ...), a keyframe spec, or the JSON file of one.
        num_frames: T. The default is the length of `source_c2w`, or else the spec's own. A spec is stretched evenly.
        source_c2w: The source's (T, 4, 4) poses, to compose the path with.

    Returns:
        (T, 4, 4) float64 poses: relative ones, or with `source_c2w` the control that geo4d would store.

    Example:
        >>> datasets4d.camera_path("pan_left", 81).shape
        (81, 4, 4)
    """
    source = None if source_c2w is None else np.asarray(source_c2w, np.float64)
    if source is not None and (source.shape[1:] != (4, 4) or num_frames not in (None, len(source))):
        raise ValueError(f"source_c2w must have the shape ({num_frames or 'T'}, 4, 4), not {source.shape}")
    file, spec = None, path
    if isinstance(path, os.PathLike) or (isinstance(path, str) and path.endswith(".json")):
        with LocalFile(os.fspath(path)) as opened:
            file, spec = Path(path), read_json(opened)
    elif isinstance(path, str):
        move(path)
        spec = {"keyframes": [{0: []}, {_SPEC_FRAMES - 1: [{path: _STANDARD}]}]}
    name = file or "the keyframe spec"
    if not isinstance(spec, Mapping) or len({"keyframes", "trajectory"} & spec.keys()) != 1:
        raise DataError(f"{name}: it needs either `keyframes` or `trajectory`, and holds {spec!r:.200}")
    spec = {str(key).lower(): value for key, value in spec.items()}
    if units := [key for key in spec if "unit" in key and "deg" not in str(spec[key]).lower() and "angle" in key]:
        raise DataError(f"{name}: its angles must be in degrees, and {units[0]} is {spec[units[0]]!r:.200}")
    mode = str(spec.get("mode") or "relative").strip().lower()
    if mode not in ("relative", "global"):
        raise DataError(f"{name}: its mode must be `relative` or `global`, not {spec['mode']!r:.200}")
    with as_data_error(
        name, "not a valid keyframe spec", ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError
    ):
        last = float(spec.get("num_frames", _SPEC_FRAMES)) - 1
        if not last.is_integer():
            raise ValueError(f"num_frames must be a whole number, not {spec['num_frames']!r}")
        count = len(source) if source is not None else int(last) + 1 if num_frames is None else num_frames
        limits.check(name, "the path", count, limits.FRAMES, "frames")
        times = np.linspace(0, last, count)
        if "keyframes" in spec:
            relative = _from_keyframes(spec, times, int(last))
        else:
            relative = _from_matrices(spec, file, times, int(last))
    return relative if source is None or mode == "global" else source @ relative

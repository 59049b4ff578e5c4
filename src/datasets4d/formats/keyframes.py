"""Camera paths from NeoVerse's keyframe specs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.npz import NPZ
from datasets4d.io import Location
from datasets4d.io.files import LocalFile, read_json
from datasets4d.io.source import inside
from datasets4d.kinds.camera_paths import interpolate, move
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

_STANDARD = {"angle": 15, "distance": 0.1, "orbit_radius": 1.0}
_SPEC_FRAMES = 81


def _keyposes(spec: Mapping[str, Any], file: Path | None) -> tuple[Any, Any]:
    """The frames at which the spec gives a pose, and the poses."""
    if "keyframes" in spec:
        frames, poses, pose = [], [], np.eye(4)
        for keyframe in spec["keyframes"]:
            ((frame, operations),) = keyframe.items()
            for operation in operations:
                ((name, settings),) = operation.items()
                pose = pose @ move(name, **settings)
            frames.append(float(frame))
            poses.append(pose)
        return frames, poses
    matrices: Any = spec["trajectory"]
    if "file" in matrices:  # NeoVerse writes it from its own root; it is looked for beside the spec
        folder = (file or Path("spec")).resolve().parent
        archive = NPZ.reference(str(folder), Path(inside(file, matrices["file"])).name)
        matrices = {key: LazyArray(archive.replace(key=key)) for key in ("frame_indices", "frame_matrices")}
    return matrices["frame_indices"], matrices["frame_matrices"]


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
    if not isinstance(spec, Mapping) or not {"keyframes", "trajectory"} & spec.keys():
        raise DataError(f"{name}: it needs `keyframes` or `trajectory`, and holds {spec!r:.200}")
    with as_data_error(name, "not a valid keyframe spec", ValueError, TypeError, KeyError, AttributeError, IndexError):
        last = int(spec.get("num_frames", _SPEC_FRAMES)) - 1
        frames, poses = (np.asarray(part, np.float64) for part in _keyposes(spec, file))
        if frames[0] != 0 or frames[-1] != last or poses.shape != (len(frames), 4, 4):
            raise ValueError(f"it needs 4x4 poses from frame 0 to frame {last}, and has them at {frames.tolist()}")
        count = len(source) if source is not None else last + 1 if num_frames is None else num_frames
        limits.check(name, "the path", count, limits.FRAMES, "frames")
        relative = interpolate(frames, poses, np.linspace(0, last, count))
    if source is None:
        return relative
    return relative if spec.get("mode") == "global" else source @ relative

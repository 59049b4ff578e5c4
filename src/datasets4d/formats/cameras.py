"""Cameras from a `transforms.json`. The matrices are taken as they are: no axis is flipped and nothing is rescaled."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.memory import decoded
from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.io.files import read_json
from datasets4d.runtime.errors import DataError, as_data_error

# The file's keys, in the order of `Reference.names`, which overrides them.
KEYS = {
    "camera_frames": "frames",
    "camera_picture": "file_path",
    "camera_matrix": "transform_matrix",
    "camera_fx": "fl_x",
    "camera_fy": "fl_y",
    "camera_cx": "cx",
    "camera_cy": "cy",
}


def natural(name: str) -> list[Any]:
    """A sort key that puts 9 before 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def records(name: str, document: Any, key: str) -> list[dict[str, Any]]:
    """The list of frames of a camera file."""
    frames = document.get(key) if isinstance(document, dict) else None
    if not isinstance(frames, list) or not frames or not all(isinstance(frame, dict) for frame in frames):
        held = f"the keys {', '.join(document)}" if isinstance(document, dict) else "no JSON object"
        raise DataError(f"{name}: it needs a list of frames under {key!r}, and holds {held}")
    return frames


def setting(name: str, document: Mapping[str, Any], frame: Mapping[str, Any], key: str) -> Any:
    """A value that stands at the root or in the frame. The root wins."""
    value = document.get(key) if document.get(key) is not None else frame.get(key)
    if value is None:
        raise DataError(
            f"{name}: it has no {key!r}. The root has the keys {', '.join(document)}; a frame has {', '.join(frame)}"
        )
    return value


def _parse(name: str, document: Any, keys: Sequence[str]) -> dict[str, np.ndarray]:
    frames_key, picture, matrix, *lens = keys
    frames = records(name, document, frames_key)
    if all(isinstance(frame.get(picture), str) for frame in frames):  # pictures are in the order of their numbers
        frames = sorted(frames, key=lambda frame: natural(frame[picture]))
    with as_data_error(name, f"{matrix!r} must be 4x4 numbers and {', '.join(lens)} numbers", ValueError, TypeError):
        c2w = np.array([setting(name, {}, frame, matrix) for frame in frames], np.float64)
        fx, fy, cx, cy = np.array(
            [[setting(name, document, frame, key) for frame in frames] for key in lens], np.float64
        )
        intrinsics = np.zeros((len(frames), 3, 3))
        intrinsics[:, [0, 1, 0, 1, 2], [0, 1, 2, 2, 2]] = np.stack([fx, fy, cx, cy, np.ones_like(fx)], 1)
    if c2w.shape[1:] == (3, 4):
        c2w = np.concatenate([c2w, np.broadcast_to([0.0, 0, 0, 1], (len(c2w), 1, 4))], 1)
    if c2w.shape[1:] != (4, 4) or not (np.isfinite(c2w).all() and np.isfinite(intrinsics).all()):
        raise DataError(f"{name}: every {matrix!r} must be 4x4, and every number finite")
    c2w.flags.writeable = intrinsics.flags.writeable = False
    return {"c2w": c2w, "intrinsics": intrinsics}


class Cameras(WholeFormat):
    """A reference's `key` is `c2w`, (T, 4, 4), or `intrinsics`, (T, 3, 3). Both are float64, and always cached."""

    name = "transforms"
    copied_into_packages = True

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        keys = tuple(reference.names or KEYS.values())
        if len(keys) != len(KEYS) or reference.key not in ("c2w", "intrinsics"):
            raise DataError(f"{reference.name}: its reference does not name a camera's keys")
        with reference.open(source) as file:
            cameras = decoded.cached(
                (file.identity, keys),
                lambda: _parse(file.name, read_json(file, numbers_as_written=True), keys),
                lambda cameras: 2 * cameras["c2w"].nbytes,
            )
        return cameras[reference.key]


CAMERAS = Cameras()

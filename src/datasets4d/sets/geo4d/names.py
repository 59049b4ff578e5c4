"""Every name that geo4d_evals' card does not state, and that is therefore assumed."""

import os
from collections.abc import Mapping
from typing import Any

from datasets4d.formats.cameras import KEYS
from datasets4d.io.files import LocalFile, read_json
from datasets4d.runtime.errors import DataError, unknown
from datasets4d.runtime.selection import as_list
from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Overrides
from datasets4d.sets.geo4d.columns import ANALYSIS

# Each role has the names that are tried for it, in order. File names are glob patterns within a sequence's folder.
NAMES: dict[str, tuple[str, ...]] = {
    # the manifest
    "cases": ("cases",),
    "pairing": ("pairing",),
    "protocol": ("protocol",),
    "extensions": ("extensions",),
    "masks": ("masks",),
    "mask_meaning": ("meaning",),
    # a case, or the protocol
    "case": ("case_id", "id"),
    "scene": ("scene_id", "scene"),
    "source_path": ("source_path",),
    "target_path": ("target_path",),
    "pair_id": ("pair_id",),
    "camera_control": ("camera_control",),
    "control_path": ("path",),
    "caption": ("caption",),
    "target_caption": ("target_caption",),
    "num_frames": ("num_frames",),
    "height": ("height", "h"),
    "width": ("width", "w"),
    "fps": ("fps",),
    "fps_rational": ("output_fps_rational",),
    "translation_unit": ("translation_unit", "camera_translation_unit"),
    "trajectory": ("trajectory", "trajectory_id"),
    "pattern": ("pattern", "temporal_pattern"),
    **{column.name: (column.name,) for column in ANALYSIS},
    # the meanings that a mask may be declared to have
    **{f"means_{meaning}": (meaning,) for meaning in ("dynamic", "background", "sky", "valid")},
    "means_covisible": ("covisible", "co-visible"),
    # files
    "pictures": ("rgb", "rgb.mp4", "video.mp4", "images", "frames"),
    "camera_file": ("transforms.json",),
    "caption_file": ("caption.txt", "prompt.txt"),
    "mapping_file": ("extras/temporal_mapping.json", "extras/frame_mapping.json"),
    "sky_file": ("extras/sky_masks.npz",),
    "depth_file": ("extras/*.zip",),
    "vipe_pose_file": ("extras/*pose*.npz",),
    "vipe_intrinsics_file": ("extras/*intrinsics*.npz",),
    "fsff_file": ("extras/original_fsff.npz",),
    # a mapping file
    "mapping_frames": ("frames",),
    "time_camxtime": ("source_motion_frame",),
    "time_dycheck": ("time_id",),
    "time_dynpose": ("source_frame_index",),
    "time_spatialvid": ("source_frame_index",),
    "time_vista4d": ("source_frame_index",),
    # inside npz and camera files, which are not opened for a row: only the first name counts
    "vipe_data": ("data",),
    "vipe_frames": ("inds",),
    "fsff_c2w": ("cam_c2w_fsff",),
    "fsff_intrinsics": ("intrinsics_fsff",),
    **{role: (key,) for role, key in KEYS.items()},
}


class NameTable(dict[str, tuple[str, ...]]):
    """`NAMES` with a user's overrides: a mapping from role to names, or a JSON file of one."""

    def __init__(self, overrides: Overrides = None) -> None:
        super().__init__(NAMES)
        given, where = overrides or {}, "names"
        if isinstance(given, str | os.PathLike):
            with LocalFile(os.fspath(given)) as file:
                given, where = read_json(file), file.name
        if not isinstance(given, Mapping):
            raise DataError(f"{where}: it must map roles to names")
        for role, names in given.items():
            if role not in NAMES:
                raise unknown(f"role in {where} called", role, sorted(NAMES))
            self[role] = tuple(as_list(names))
            if not self[role] or not all(isinstance(name, str) for name in self[role]):
                raise DataError(f"{where}: {role!r} needs a name or a list of names, not {names!r}")

    def find(self, role: str, *objects: Any) -> Any:
        """The first value that is not null, under any of the role's names, in the first object that has one."""
        for held in objects:
            if isinstance(held, dict):
                for name in self[role]:
                    if (value := held.get(name)) is not None:
                        return value
        return None

    def missing(self, where: str, role: str, held: Any) -> DataError:
        """The error that shows what is there in place of a role's name, and how to use it."""
        return DataError(
            f"{where}: found no {' or '.join(map(repr, self[role]))}. It holds: {summary(held)}. "
            f'If the name differs, pass names={{"{role}": "<name>"}}'
        )


def summary(held: Any) -> str:
    """The first keys or names of a collection, for a message."""
    if not isinstance(held, dict | list | set):
        return f"{held!r:.200}"
    names = [f"{name!s:.80}" for name in (sorted(held) if isinstance(held, set) else held)]
    return abbreviate(names, 40) or "nothing"

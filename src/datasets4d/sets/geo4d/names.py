"""`names=`: what a user calls the things that structure alone does not tell apart."""

import os
from collections.abc import Mapping

from datasets4d.formats.cameras import conventions, hints
from datasets4d.io.files import LocalFile, read_json
from datasets4d.runtime.errors import DataError, unknown
from datasets4d.runtime.selection import as_list
from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Overrides
from datasets4d.sets.geo4d.columns import ANALYSIS
from datasets4d.sets.geo4d.facts import FACTS

MASK_MEANINGS = ("dynamic", "background", "sky", "valid", "covisible")

# What each group of roles names. File names are glob patterns within a sequence's folder.
ROLES: dict[str, tuple[str, ...]] = {
    "A key at the top of the manifest": ("cases", "pairing", "protocol"),
    "A key that holds declarations of masks, and the key of a mask's meaning": ("extensions", "masks", "mask_meaning"),
    "A case's key for its name or a path": (
        *("case", "pair_id", "source_path", "target_path", "camera_control", "control_path"),
    ),
    "The key of that column's value": (
        *("scene", "caption", "target_caption", "num_frames", "height", "width", "fps", "fps_rational"),
        *("translation_unit", "trajectory", "pattern", *(column.name for column in ANALYSIS)),
    ),
    "What a mask of that meaning is declared as": tuple(f"means_{meaning}" for meaning in MASK_MEANINGS),
    "A sequence's video, or its folder of PNGs": ("pictures",),
    "A file in a sequence": (
        *("camera_file", "caption_file", "mapping_file", "sky_file", "depth_file", "vipe_pose_file"),
        *("vipe_intrinsics_file", "fsff_file"),
    ),
    "A mapping file's list of frames, and its key of the times": (
        "mapping_frames",
        *(f"time_{config}" for config in FACTS),
    ),
    "An array in an npz file": ("vipe_data", "vipe_frames", "fsff_c2w", "fsff_intrinsics"),
    **{about: (role,) for role, about in hints.ROLES.items()},
}


class Names(dict[str, tuple[str, ...]]):
    """A user's names by role, from a mapping or a JSON file of one. Any other role has none."""

    def __init__(self, overrides: Overrides = None) -> None:
        given, where = overrides or {}, "names"
        if isinstance(given, str | os.PathLike):
            with LocalFile(os.fspath(given)) as file:
                given, where = read_json(file), file.name
        if not isinstance(given, Mapping):
            raise DataError(f"{where}: it must map roles to names")
        roles = sorted(role for group in ROLES.values() for role in group)
        for role, names in given.items():
            if role not in roles:
                raise unknown(f"role in {where} called", role, roles)
            self[role] = tuple(as_list(names)) if isinstance(names, str | list | tuple) else ()
            if not self[role] or not all(isinstance(name, str) and name for name in self[role]):
                raise DataError(f"{where}: {role!r} needs a name or a list of names, not {names!r}")
        conventions.chosen_by_user(self["camera_convention"])

    def __missing__(self, role: str) -> tuple[str, ...]:
        return ()

    def missing(self, where: str, role: str, held: object, wanted: str = "") -> DataError:
        """The error that shows what is there in place of a role, and how to use it."""
        wanted = " or ".join(map(repr, self[role])) or wanted or repr(role)
        return DataError(
            f"{where}: found no {wanted}. It holds: {summary(held)}. "
            f'If it is among these, pass names={{"{role}": "<name>"}}'
        )


def ambiguous(where: str, role: str, what: str, candidates: list[str]) -> DataError:
    """The error for two readings."""
    return DataError(
        f"{where}: each of {abbreviate(candidates, 20)} could be {what}. "
        f'Choose with names={{"{role}": "{candidates[0]}"}} or the like'
    )


def summary(held: object) -> str:
    """The first keys or names of a collection, for a message."""
    if isinstance(held, str):
        return held
    if not isinstance(held, dict | list | set):
        return f"{held!r:.200}"
    names = [f"{name!s:.80}" for name in (sorted(held) if isinstance(held, set) else held)]
    return abbreviate(names, 40) or "nothing"

"""The poses of a camera file: T rigid matrices, under any key."""

from typing import Any, NamedTuple

import numpy as np

from datasets4d.formats.cameras import conventions
from datasets4d.formats.cameras.conventions import C2W, OTHER, Convention
from datasets4d.formats.cameras.hints import Hints
from datasets4d.formats.documents import Fields, Keys, describe, dotted, is_named, numbers
from datasets4d.runtime.errors import DataError

RIGID_TOLERANCE = 0.05  # of a rotation's orthonormality. `check` reports far smaller errors
SAME_TOLERANCE = 1e-4  # between two ways in which a file gives one pose


class Reading(NamedTuple):
    """A camera file's values, and where they come from."""

    values: np.ndarray
    key: str
    rule: str


def find_poses(where: str, fields: Fields, hints: Hints, general: Convention) -> Reading:
    """The (T, 4, 4) poses as OpenCV's camera to world. `general` is what is declared outside the file."""
    candidates = _candidates(where, fields, hints)
    readings: list[Reading] = []
    for keys, matrices in sorted(candidates.items()):
        wrong = ~is_rigid(matrices) if not hints.named("camera_matrix") else ~np.isfinite(matrices).all((1, 2))
        if wrong.any():
            raise DataError(
                f"{where}: {dotted(keys)} of frame {wrong.argmax()} is not a pose. It needs finite numbers, a rotation "
                "that is orthonormal and not mirrored, and a last row of 0, 0, 0, 1"
            )
        convention = _convention(where, fields, keys, hints, general, alone=len(candidates) == 1)
        reading = Reading(convention.to_opencv_c2w(matrices), dotted(keys), convention.describe())
        readings.insert(0 if convention.direction == C2W else len(readings), reading)
    first = readings[0]
    for other in readings[1:]:
        tolerance = SAME_TOLERANCE * max(1, np.abs(first.values).max())
        if first.values.shape != other.values.shape or np.abs(first.values - other.values).max() > tolerance:
            raise DataError(
                f"{where}: {first.key} and {other.key} are different poses. "
                f'Choose with names={{"camera_matrix": "{first.key}"}} or the other'
            )
    return first


def _candidates(where: str, fields: Fields, hints: Hints) -> dict[Keys, np.ndarray]:
    named = hints.named("camera_matrix")
    stacks = {keys: stack for keys, value in fields.items() if (stack := _as_matrices(value)) is not None}
    ours = {keys: stack for keys, stack in stacks.items() if (is_named(keys, named) if named else hints.is_ours(keys))}
    if not ours:
        wanted = " or ".join(map(repr, named)) or "poses"
        raise DataError(
            f"{where}: found no {wanted}, as a 4x4 or 3x4 matrix for each frame. It holds: {describe(fields)}. "
            'If they are among these, pass names={"camera_matrix": "<name>"}'
        )
    ours = {keys: stack for keys, stack in ours.items() if is_rigid(stack).any()} or ours  # not projection matrices
    return {keys: stack for keys, stack in ours.items() if _by_key(where, keys).direction} or ours


def _as_matrices(value: Any) -> np.ndarray | None:
    """(T, 4, 4), from 4x4 or 3x4 matrices that are nested or flat."""
    array = numbers(value) if isinstance(value, list | np.ndarray) else None
    if array is None or array.shape[1:] not in ((4, 4), (3, 4), (16,), (12,)) or not len(array):
        return None
    rows = array.reshape(len(array), -1, 4)
    matrices = np.tile(np.eye(4), (len(array), 1, 1))
    matrices[:, : rows.shape[1]] = rows
    return matrices


def is_rigid(matrices: np.ndarray) -> np.ndarray:
    """For each (4, 4) matrix, whether it turns and moves, and does nothing else."""
    finite = np.isfinite(matrices).all((1, 2))
    rotations = np.where(finite[:, None, None], matrices[:, :3, :3], 0).clip(-2, 2)
    orthonormal = np.abs(rotations @ rotations.mT - np.eye(3)).max((1, 2)) < RIGID_TOLERANCE
    last_row = np.abs(matrices[:, 3] - (0, 0, 0, 1)).max(1) < RIGID_TOLERANCE
    return orthonormal & last_row & (np.linalg.det(rotations) > 0)


def _by_key(where: str, keys: Keys) -> Convention:
    labels = conventions.labels_in(dotted(keys)) - {conventions.OTHER}
    return conventions.named_by(where, dotted(keys), labels)


def _convention(
    where: str, fields: Fields, keys: Keys, hints: Hints, general: Convention, *, alone: bool
) -> Convention:
    """The user's word wins, then the key's, the file's, and what is declared outside it."""
    by_key, chosen = _by_key(where, keys), conventions.chosen_by_user(hints.named("camera_convention"))
    try:
        in_file = conventions.declared(where, fields, hints.side)
    except DataError:
        if chosen == Convention():
            raise
        in_file = Convention()
    stated = Convention(*(None if part == OTHER else part for part in in_file))
    if alone and chosen.over(by_key).over(stated) != chosen.over(stated).over(by_key):
        raise conventions.unclear(where, f"{' '.join(filter(None, stated))} and called {dotted(keys)}")
    convention = chosen.over(by_key).over(in_file).over(general)
    if OTHER in convention:
        doubts = [f"{dotted(own)}={fields[own]!r:.80}" for own in fields if conventions.casts_doubt(own, fields[own])]
        raise conventions.unclear(where, ", ".join(doubts) or "something else in a note of its manifest or sequence")
    return convention

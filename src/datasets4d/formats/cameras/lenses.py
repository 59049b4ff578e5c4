"""The intrinsics of a camera file: pinhole matrices or their four numbers, shared or for each frame."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from datasets4d.formats.cameras.hints import Hints
from datasets4d.formats.cameras.poses import Reading
from datasets4d.formats.documents import (
    Fields,
    Keys,
    PerFrame,
    describe,
    dotted,
    is_foreign,
    is_named,
    numbers,
    side_of,
    sizes_in,
    spelling,
    words_in,
)
from datasets4d.runtime.errors import DataError

PLACES = {"fx": (0, 0), "fy": (1, 1), "cx": (0, 2), "cy": (1, 2), "skew": (0, 1)}
FOUR = ("fx", "fy", "cx", "cy")

_FOCAL, _CENTRE = "(f|fl|focal|focallength|focallengths)", "(c|pp|principal|principalpoint|opticalcenter)"
_SPELLINGS = {
    "fx": f"{_FOCAL}x",
    "fy": f"{_FOCAL}y",
    "cx": f"{_CENTRE}x|u0",
    "cy": f"{_CENTRE}y|v0",
    "skew": "skew",
}
_LENS_WORDS = {"k", "ks", "intrinsic", "intrinsics", "pinhole", "params", "fxfycxcy"}
_NOT_LENS_WORDS = {"r", "rot", "rotation", "rotations", "orientation", "depth", "inv", "inverse", "crop", "resize"}
_NORMALISED_WORDS = {"normalized", "normalised", "ndc"}
_DISTORTION = re.compile(
    r"k[1-6]|p[12]|d|dist(coeffs?|coefficients|params)?|(radial|tangential)(coeffs?)?|.*distortion.*"
)
_ANY_LENS = re.compile("^(f[xy]|fl[xy]?|k|cameramatrix|zoom.*)$|focal|intrinsic|fov|^cameraangle")
_OTHER_LENS = re.compile(r"fisheye|radial|equirect|spherical|ortho|kannala|omni|panoram|\bmei\b")


class _Statement(NamedTuple):
    """One of the five numbers, as one key gives it."""

    part: str
    keys: Keys
    values: np.ndarray  # (1,) if shared, or (T,) with NaN for a frame that does not state it
    specificity: int  # a frame's own value wins over a shared one, and `fx` over one focal length for both axes


def find_intrinsics(where: str, fields: Fields, hints: Hints) -> Reading:
    """The pinhole matrices: (T, 3, 3), or (1, 3, 3) if all frames share one."""
    ours = {keys: value for keys, value in fields.items() if keys and hints.is_ours(keys)}
    require_pinhole(where, ours)
    _require_size(where, ours, hints)
    statements = list(_statements(where, fields, hints))
    _require_all_used(where, ours, statements)
    counts = {len(statement.values) for statement in statements} - {1}
    if len(counts) > 1:
        raise DataError(f"{where}: its intrinsics are for different numbers of frames. It holds: {describe(fields)}")
    matrices = np.tile(np.eye(3), (max(counts, default=1), 1, 1))
    for part, (row, column) in PLACES.items():
        values = _merged(where, [own for own in statements if own.part == part], len(matrices))
        if part != "skew" and np.isnan(values).any():
            wanted = " or ".join(map(repr, hints.named(f"camera_{part}"))) or part
            raise DataError(
                f"{where}: found no {wanted} for the intrinsics of frame {np.isnan(values).argmax()}. It holds: "
                f'{describe(fields)}. If it is among these, pass names={{"camera_{part}": "<name>"}}'
            )
        matrices[:, row, column] = np.nan_to_num(values)
    if hints.hw and min(hints.hw) > 2 and ((matrices[:, :2, 2] > 0) & (matrices[:, :2, 2] < 1)).all():
        raise DataError(f"{where}: its principal point is {matrices[0, :2, 2].tolist()}, so it is not in pixels")
    keys = ", ".join(dict.fromkeys(dotted(statement.keys) for statement in statements))
    return Reading(matrices, keys, "a pinhole for each frame" if counts else "one pinhole for all frames")


def _require_all_used(where: str, fields: Fields, statements: list[_Statement]) -> None:
    """Frames whose lens is stated in a way that is not read must not get the shared one."""
    if any(own.part == "fx" and own.specificity > 1 for own in statements):
        return
    used = {own.keys for own in statements}
    for keys, value in fields.items():
        is_about_lens = _ANY_LENS.search(spelling(keys[-1])) and not words_in(keys) & _NOT_LENS_WORDS
        if isinstance(value, PerFrame) and is_about_lens and keys not in used and any(own != value[0] for own in value):
            raise DataError(
                f"{where}: {dotted(keys)} changes between frames, and is not a focal length in pixels or a pinhole "
                f"matrix on all of them. It holds: {describe(fields)}"
            )


def _statements(where: str, fields: Fields, hints: Hints) -> Iterator[_Statement]:
    chosen = hints.named("camera_intrinsics")
    has_sensor = any("sensor" in words_in(keys) for keys in fields)  # then a focal length is in its millimetres
    by_user = {part: hints.named(f"camera_{part}") for part in FOUR}
    for keys, value in fields.items():
        named_parts = [part for part, names in by_user.items() if is_named(keys, names)]
        is_chosen = any(is_named(keys[:end], chosen) for end in range(1, len(keys) + 1))
        is_open = keys and hints.is_ours(keys) and not words_in(keys) & (_NOT_LENS_WORDS | _NORMALISED_WORDS)
        if not (named_parts or (is_chosen if chosen else is_open)) or (array := numbers(value)) is None:
            continue
        parts = dict.fromkeys(named_parts, array.reshape(-1)) or _parts(keys, value, array, is_chosen)
        stated = [item is not None for item in value] if isinstance(value, PerFrame) else ...
        if parts and not np.isfinite(array[stated]).all():
            raise DataError(f"{where}: every number of {dotted(keys)} must be finite")
        for_both_axes = "fx" in parts and parts["fx"] is parts.get("fy")
        if for_both_axes and has_sensor and not named_parts:
            continue
        for part, values in parts.items():
            if part in named_parts or not by_user.get(part):
                per_frame = len(values) > 1 or isinstance(value, PerFrame)
                yield _Statement(part, keys, values, 2 * per_frame + (not for_both_axes))


def _parts(keys: Keys, value: Any, array: np.ndarray, is_chosen: bool) -> dict[str, np.ndarray]:
    """The numbers that a value holds, by its key and its shape."""
    spellings = [re.sub("(px|pixels)$", "", "".join(map(spelling, keys[-count:]))) for count in (1, 2)]
    for part, pattern in _SPELLINGS.items():
        if array.ndim <= 1 and any(re.fullmatch(pattern, own) for own in spellings):
            return {part: array.reshape(-1)}
    is_pair = array.shape[1:] == (2,) or (array.shape == (2,) and not isinstance(value, PerFrame))
    if is_pair and re.fullmatch(f"{_FOCAL}|{_CENTRE}", spellings[0]):
        return dict(zip(FOUR[:2] if spellings[0][0] == "f" else FOUR[2:], array.reshape(-1, 2).T))
    if array.ndim <= 1 and re.fullmatch(_FOCAL, spellings[0]):
        return dict.fromkeys(FOUR[:2], array.reshape(-1))
    is_lens = is_chosen or bool(words_in(keys) & _LENS_WORDS) or spellings[0] == "fxfycxcy"
    if is_lens and array.shape[-1:] == (4,) and array.ndim <= 2 and not _is_padded_matrix(array):
        return dict(zip(FOUR, array.reshape(-1, 4).T))
    if is_lens and array.shape[-2:] == (4, 4) and array.ndim <= 3:
        array = array[..., :3, :3]
    if (array.shape[-2:] == (3, 3) and array.ndim <= 3) or (array.shape[-1:] == (9,) and array.ndim <= 2):
        matrices = array.reshape(-1, 3, 3)
        stated = matrices[~np.isnan(matrices).all((1, 2))]
        is_triangular = not np.nan_to_num(stated[:, [1, 2, 2], [0, 0, 1]]).any() and (stated[:, 2, 2] == 1).all()
        if is_triangular and not (np.abs(stated) == np.eye(3)).all():  # a camera at rest has such a rotation
            return {part: matrices[:, row, column] for part, (row, column) in PLACES.items()}
    return {}


def _is_padded_matrix(array: np.ndarray) -> bool:
    return array.ndim == 2 and len(array) > 1 and array[1, 0] == 0


def _merged(where: str, statements: list[_Statement], count: int) -> np.ndarray:
    """The most specific value for each frame, or NaN. Equally specific ones must agree."""
    merged = np.full(count, np.nan)
    for statement in sorted(statements, key=lambda own: (own.specificity, own.keys)):
        for other in statements:
            differs = np.abs(statement.values - other.values) > 1e-4 * np.maximum(1, np.abs(other.values))
            if other.specificity == statement.specificity and differs.any():
                raise DataError(
                    f"{where}: {dotted(statement.keys)} and {dotted(other.keys)} give different intrinsics. "
                    f'Choose with names={{"camera_intrinsics": "{dotted(statement.keys)}"}} or the other'
                )
        merged = np.where(np.isnan(statement.values), merged, statement.values)
    return merged


def require_pinhole(where: str, fields: Fields) -> None:
    """Refuse what a 3x3 matrix in pixels cannot hold."""
    for keys, value in fields.items():
        last, text = spelling(keys[-1]), str(value[0] if isinstance(value, PerFrame) else value)[:200].lower()
        is_distortion = any(_DISTORTION.fullmatch(spelling(key)) and "undist" not in key.lower() for key in keys)
        array = numbers(value) if is_distortion or last == "pixelaspectratio" else None
        if array is not None and np.nan_to_num(array - (last == "pixelaspectratio")).any() and "removed" not in last:
            cause = "lens distortion" if is_distortion else "pixels that are not square"
        elif last == "params" and (own := numbers(value)) is not None and own.ndim and own[..., 4:].any():
            cause = "lens distortion"
        elif _names_other_lens(keys, value, text):
            cause = "another lens than a pinhole"
        elif _declares_other_units(keys, value, text):
            cause = "intrinsics that are not (fx, fy, cx, cy) in pixels"
        else:
            continue
        raise DataError(f"{where}: it states {cause} ({dotted(keys)} is {text:.80}), which `intrinsics` cannot hold")


def _names_other_lens(keys: Keys, value: Any, text: str) -> bool:
    if value is True:
        return bool(_OTHER_LENS.search(keys[-1].lower()))
    return bool(words_in(keys[-1:]) & {"model", "type", "projection", "lens"} and _OTHER_LENS.search(text))


def may_state_lens(keys: Keys, side: str) -> bool:
    """Whether a manifest's value may be one that `require_pinhole` refuses. There, `d` or `type` alone are not."""
    own = words_in(keys)
    is_about_lens = own & {"distortion", "fisheye", "lens"} or (own & {"camera", "cameras"} and own & {"model", "k1"})
    return bool(is_about_lens) and not is_foreign(keys) and side_of(keys) in (None, side)


def _declares_other_units(keys: Keys, value: Any, text: str) -> bool:
    own = words_in(keys)
    is_about_lens = bool(own & {"intrinsic", "intrinsics"})
    if value is True:
        return (
            bool(own & _NORMALISED_WORDS) and not own & {"sign", "pose", "poses"} and (is_about_lens or len(own) == 1)
        )
    order = re.findall(r"\b[fc][xy]\b", text)
    is_reordered = sorted(order) == sorted(FOUR) and tuple(order) != FOUR and "0" not in text
    return is_about_lens and (is_reordered or text in _NORMALISED_WORDS or text == "mm")


def _require_size(where: str, fields: Fields, hints: Hints) -> None:
    """Intrinsics hold for one size of picture, so a size in their file must be the pictures'."""
    if hints.hw is None:
        return
    sizes = sizes_in(fields)
    of_frames = [size for size in sizes if any(isinstance(side, PerFrame) for side in size.pair)]
    for size in of_frames or [size for size in sizes if len(size.keys) == len(sizes[0].keys)]:
        sides = [numbers(side) for side in size.pair]
        orders = [hints.hw] if size.ordered else [hints.hw, hints.hw[::-1]]
        if not any(all(map(_all_equal, sides, order)) for order in orders):
            stated = " x ".join(str(side[0] if isinstance(side, list) and side else side)[:20] for side in size.pair)
            raise DataError(
                f"{where}: its intrinsics are for pictures of {stated} ({dotted(size.keys)}), "
                f"and the case's height and width are {hints.hw[0]} x {hints.hw[1]}"
            )


def _all_equal(stated: np.ndarray | None, side: int) -> bool:
    return stated is None or bool(((stated == side) | np.isnan(stated)).all())

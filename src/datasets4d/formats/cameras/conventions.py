"""What a document declares of its poses: which way the camera's axes point, and which way a matrix maps."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from datasets4d.formats.documents import Keys, PerFrame, dotted, is_foreign, side_of, spelling, words, words_in
from datasets4d.runtime.errors import DataError

OPENCV, OPENGL = "opencv", "opengl"  # x right, y down and z forward; x right, y up and z back
C2W, W2C = "c2w", "w2c"
OTHER = "other"  # a convention that is not converted

_CAMERA, _TO, _WORLD = "(?:camera|cam|view)", " ?(?:to|2) ?", "world"
_RELATIVE = "relative (c2w|w2c)"
_PATTERNS = {
    OPENCV: r"open ?cv|\bcv\b|colmap|\brdf\b|right down forward",
    OPENGL: r"open ?gl|\bgl\b|blender|\bnerf\b|arkit|\brub\b|right up back",
    C2W: rf"(?<!inverse )(c2w|{_CAMERA}{_TO}{_WORLD})|{_WORLD} from {_CAMERA}",
    W2C: rf"(?<!inverse )(w2c|{_WORLD}{_TO}{_CAMERA})|{_CAMERA} from {_WORLD}|view matri|inverse c2w",
    OTHER: r"pytorch ?3d|unity|unreal|\bros\b|direct ?x|llff|left handed|column major|^t ?(cw|wc)$"
    f"|^{_RELATIVE}$",
}
# Prose may say what a convention is not, or what it was made from.
_DISCLAIMER = re.compile(
    rf"\b(not|no|never|unlike|rather than|instead of|inverse of|originally|from(?! {_WORLD}| {_CAMERA}))"
    r"\b.*?(?= to open|$)"
)
_POSE_WORDS = frozenset({"pose", "poses", "extrinsic", "extrinsics", "matrix", "matrices", "transform", "transforms"})
_AXES_WORDS = frozenset({"coordinate", "coordinates", "coord", "coords", "axes", "axis", "basis", "handedness"})
_CAMERA_WORDS = _POSE_WORDS | _AXES_WORDS | {"camera", "cameras", "cam"}
_CONVENTION_WORDS = frozenset({"convention", "conventions"})
_DIRECTION_WORDS = frozenset({"x", "y", "z", "forward", "up"})
_KEY_WORDS = _CAMERA_WORDS | _CONVENTION_WORDS | _DIRECTION_WORDS | {"system", "type", "format", "frame", "direction"}
_KEY_WORDS |= {"space", "kind", "semantics", "representation", "meaning", "definition", "model", "layout", "order"}
_KEY_WORDS |= {"stored", "output", "mode", "orientation", "target", "control"}
_OTHER_TOPICS = frozenset({"depth", "mask", "masks", "path", "paths", "caption", "prompt", "time", "naming", "files"})
_PROSE_WORDS = frozenset({"note", "notes", "comment", "comments", "description", "info"})
_SAYS_NO_AXES = re.compile("world|right ?hand|arbitrary|unspecified|reconstruction|metric|scene|camera")


class Convention(NamedTuple):
    """Either part is None where nothing declares it, and `OTHER` where something casts doubt on the default."""

    axes: str | None = None
    direction: str | None = None

    def over(self, general: Convention) -> Convention:
        """This one, with what it leaves open taken from a less specific declaration."""
        return Convention(self.axes or general.axes, self.direction or general.direction)

    def to_opencv_c2w(self, matrices: np.ndarray) -> np.ndarray:
        """(T, 4, 4) poses of this convention as OpenCV's camera to world."""
        if self.direction == W2C:
            matrices = np.linalg.inv(matrices)
            matrices[:, 3] = (0, 0, 0, 1)
        if self.axes == OPENGL:
            matrices = matrices.copy()
            matrices[:, :3, 1:3] *= -1
        return matrices

    def describe(self) -> str:
        """The rule that gives a pose, for `check`."""
        if self == Convention():
            return "nothing is declared, so OpenCV c2w as the card says"
        converted = self.axes == OPENGL or self.direction == W2C
        return f"declared {' '.join(filter(None, self))}" + (", converted" if converted else "")


@lru_cache(1 << 12)
def labels_in(text: str) -> frozenset[str]:
    """The conventions that a key or a piece of text names."""
    clauses = re.split(r"[,;()]|\. ", re.sub(r"-+>|\u2192", " to ", text[:1000]))
    kept = " ".join(_DISCLAIMER.sub("", " ".join(words(clause))) for clause in clauses)
    kept = " ".join(kept.split())
    found = {label for label, pattern in _PATTERNS.items() if re.search(pattern, kept)}
    y_axis = re.search(r"\by (?:axis |is |points )*(up|down)", kept)
    z_axis = re.search(r"\bz (?:axis |is |points )*(forward|back)", kept)
    if y_axis and z_axis and not found & {OPENCV, OPENGL}:
        looks_along_z = (z_axis[1] == "forward") != bool(re.search(r"(^|\W)-z", text.lower()))
        found.add({("down", True): OPENCV, ("up", False): OPENGL}.get((y_axis[1], looks_along_z), OTHER))
    return frozenset(found)


def named_by(where: str, what: str, labels: frozenset[str]) -> Convention:
    """The one convention among the labels. `what` is the text that they come from."""
    axes, directions = labels & {OPENCV, OPENGL}, labels & {C2W, W2C}
    if OTHER in labels or len(axes) > 1 or len(directions) > 1:
        raise unclear(where, what)
    return Convention(min(axes, default=None), min(directions, default=None))


def chosen_by_user(names: Sequence[str]) -> Convention:
    """The convention in `names={"camera_convention": ...}`."""
    labels = labels_in(" ".join(names))
    if names and not labels:
        raise DataError(f"names: camera_convention must be opencv or opengl, c2w or w2c, or both, not {names[0]!r}")
    return named_by("names", repr(" ".join(names)), labels)


def unclear(where: str, what: str) -> DataError:
    """The error for a convention that is neither converted nor the default."""
    return DataError(
        f"{where}: its poses are declared as {what:.300}, which is not one of OpenCV or OpenGL axes with c2w or w2c "
        'matrices. If it is, say which with names={"camera_convention": "opencv c2w"} or the like'
    )


@lru_cache(1 << 14)
def _is_declaration(keys: Keys) -> bool:
    """Whether the keys are clearly about poses. `source_convention` may be that of the data's provenance."""
    last = set(words(keys[-1]))
    if labels_in(keys[-1]) or spelling(keys[-1]) in ("relative", "isrelative"):
        return True
    is_about_poses = words_in(keys) & (_CAMERA_WORDS | _CONVENTION_WORDS) or last & _DIRECTION_WORDS
    return bool(last and is_about_poses) and last <= _KEY_WORDS


@lru_cache(1 << 14)
def may_concern(keys: Keys, side: str) -> bool:
    """Whether the value under these keys may declare the convention of this camera, or cast doubt on it."""
    is_flag = len(keys) == 1 and spelling(keys[0]) in ("relative", "isrelative")
    if not keys or (is_foreign(keys) and not is_flag) or words_in(keys) & _OTHER_TOPICS:
        return False
    if side_of(keys) not in (None, side) or words(keys[-1])[-1:] in (("source",), ("id",)):
        return False
    if spelling(keys[-1]) == "cameracontrol":  # the card's key for its path
        return False
    return _is_declaration(keys) or bool(words_in(keys[-1:]) & (_PROSE_WORDS | _KEY_WORDS))


def declared(where: str, fields: Mapping[Keys, Any], side: str) -> Convention:
    """The convention that the fields declare for one camera."""
    stated = {keys: text for keys in fields if may_concern(keys, side) and (text := _text(keys, fields[keys]))}
    return _declared(where, tuple(stated.items())) if stated else Convention()


def _text(keys: Keys, value: Any) -> str:
    """A value as prose. A convention that only some frames state contradicts that of the others."""
    if isinstance(value, PerFrame):
        is_words = all(isinstance(item, str | int | None) for item in value)
        texts = [_text(keys, item) for item in dict.fromkeys(value)] if is_words and _is_declaration(keys) else []
        is_partial = "" in texts and any(labels_in(text) & {OPENGL, W2C} for text in texts)
        return ", ".join([*texts, *(["opencv c2w"] if is_partial else [])]).strip(", ")
    key, labels = spelling(keys[-1]), labels_in(keys[-1])
    if isinstance(value, int) and value in (0, 1) and key in ("relative", "isrelative"):
        return "relative c2w" if value else ""
    if isinstance(value, int) and value in (0, 1) and labels:
        return keys[-1] if value else {C2W: W2C, OPENCV: "y up"}.get(min(labels), "")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)[:1000]
    if not isinstance(value, str) or re.search(r"\.(json|np[zy]|mp4|png)$|^/", value):
        return ""
    if key in ("forward", "up") and (axis := re.fullmatch("([+-]?)([yz])", value.lower())):
        return f"{axis[2]} { ({'forward': 'back', 'up': 'down'}[key] if axis[1] == '-' else key) }"
    return f"{key} {value}" if key in ("x", "y", "z") else value[:1000]


@lru_cache(1 << 10)
def _declared(where: str, stated: tuple[tuple[Keys, str], ...]) -> Convention:
    clear = {keys: text for keys, text in stated if _is_declaration(keys)}
    by_axis = ", ".join(text for keys, text in clear.items() if spelling(keys[-1]) in _DIRECTION_WORDS)
    labels = set(labels_in(by_axis))
    for keys, text in clear.items():
        own = labels_in(text)
        labels |= own - {OPENCV} if "model" in words(keys[-1]) else own  # OPENCV is also a lens, with any axes
    what = ", ".join(f"{dotted(keys)}={text!r}" for keys, text in clear.items())
    convention = named_by(where, what, frozenset(labels))
    for keys, text in stated:
        convention = convention.over(_doubt(keys, text))
    return convention


def casts_doubt(keys: Keys, value: Any) -> bool:
    """Whether a value is one that makes a part of a convention `OTHER`."""
    return bool(keys) and OTHER in _doubt(keys, _text(keys, value)) and bool(_text(keys, value))


def _doubt(keys: Keys, text: str) -> Convention:
    """`OTHER` for each part that a text which settles nothing gives cause to doubt."""
    labels, last, spoken = labels_in(text), set(words(keys[-1])), " ".join(words(text))
    if not _is_declaration(keys):
        is_about_poses = words_in(keys) & (_CAMERA_WORDS | _CONVENTION_WORDS)
        is_opengl = OPENGL in labels and OPENCV not in labels and bool(is_about_poses or "opengl" in spelling(text))
        is_not_c2w = labels & {W2C, C2W} == {W2C} or re.fullmatch(_RELATIVE, spoken)
        return Convention(OTHER if is_opengl else None, OTHER if is_not_c2w else None)
    is_about_axes = last & (_AXES_WORDS | _CONVENTION_WORDS) and not last & {"matrix", "transform", "handedness"}
    has_other_axes = (is_about_axes and not _SAYS_NO_AXES.search(spoken)) or re.search(r"\by up|\bz back", spoken)
    has_other_direction = last & _POSE_WORDS and re.fullmatch("extrinsics?|relative|delta|inverse", spoken)
    return Convention(OTHER if has_other_axes and not labels else None, OTHER if has_other_direction else None)

"""What a document declares of its poses: which way the camera's axes point, and which way a matrix maps."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from datasets4d.formats.documents import Keys, PerFrame, dotted, is_foreign, side_of, words, words_in
from datasets4d.runtime.errors import DataError

OPENCV, OPENGL = "opencv", "opengl"  # x right, y down and z forward; x right, y up and z back
C2W, W2C = "c2w", "w2c"
OTHER = "other"  # a convention that is not converted

_CAMERA, _TO, _WORLD = "(?:camera|cam)", " ?(?:to|2) ?", "world"
_PATTERNS = {
    OPENCV: r"open ?cv|\bcv\b|colmap|\brdf\b|right down forward",
    OPENGL: r"open ?gl|\bgl\b|blender|\bnerf\b|arkit|\brub\b|right up back",
    C2W: rf"c2w|{_CAMERA}{_TO}{_WORLD}|{_WORLD} from {_CAMERA}",
    W2C: rf"w2c|{_WORLD}{_TO}{_CAMERA}|{_CAMERA} from {_WORLD}",
    OTHER: r"pytorch ?3d|unity|unreal|\bros\b|direct ?x|llff|left handed|column major|^relative (c2w|w2c)$",
}
# Prose may say what a convention is not, or what it was made from.
_DISCLAIMER = re.compile(
    rf"\b(not|no|never|unlike|rather than|instead of|inverse of|originally|from(?! {_WORLD}| {_CAMERA}))"
    r"\b.*?(?= to open|$)"
)
_KEY_WORDS = frozenset(
    {"camera", "cameras", "cam", "pose", "poses", "extrinsic", "extrinsics", "matrix", "matrices", "transform"}
    | {"transforms", "coordinate", "coordinates", "coord", "coords", "axes", "axis", "convention", "conventions"}
    | {"system", "type", "format", "frame", "direction", "space", "kind", "semantics", "representation", "meaning"}
    | {"definition", "model", "handedness", "layout", "order", "source", "target", "control", "x", "y", "z"}
)
_PROSE_WORDS = frozenset({"note", "notes", "comment", "comments", "description", "info"})


class Convention(NamedTuple):
    """Either part is None where nothing declares it."""

    axes: str | None = None
    direction: str | None = None

    def over(self, general: "Convention") -> "Convention":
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
        raise _unclear(where, what)
    return Convention(min(axes, default=None), min(directions, default=None))


def _unclear(where: str, what: str) -> DataError:
    return DataError(
        f"{where}: its poses are declared as {what:.300}, which is not one of OpenCV or OpenGL axes with c2w or w2c "
        'matrices. If it is, say which with names={"camera_convention": "opencv c2w"} or the like'
    )


@lru_cache(1 << 14)
def is_declaration(keys: Keys, side: str) -> bool:
    """Whether the value under these keys may declare the convention of this camera."""
    if not keys or is_foreign(keys) or side_of(keys) not in (None, side) or words_in(keys) & {"depth", "mask", "masks"}:
        return False
    last = words(keys[-1])
    is_provenance = last[-1:] == ("source",)
    return bool(last) and not is_provenance and (_KEY_WORDS.issuperset(last) or bool(labels_in(keys[-1])))


def declared(where: str, fields: Mapping[Keys, Any], side: str) -> Convention:
    """The convention that the fields declare for one camera."""
    stated = {keys: text for keys in fields if is_declaration(keys, side) and (text := _text(keys, fields[keys]))}
    return _declared(where, tuple(stated.items())) if stated else Convention()


def _text(keys: Keys, value: Any) -> str:
    if isinstance(value, bool):
        return keys[-1] if value else W2C if labels_in(keys[-1]) == {C2W} else ""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(dict.fromkeys(value))
    if not isinstance(value, str) or re.search(r"\.(json|np[zy])$|/.*/", value):
        return ""
    return f"{keys[-1]} {value}" if keys[-1].lower() in ("x", "y", "z") else value


@lru_cache(1 << 10)
def _declared(where: str, stated: tuple[tuple[Keys, str], ...]) -> Convention:
    labels = set(labels_in(", ".join(text for keys, text in stated if keys[-1].lower() in ("x", "y", "z"))))
    not_understood = False
    for keys, text in stated:
        own, last = labels_in(text), set(words(keys[-1]))
        labels |= own - {OPENCV} if "model" in last else own  # a `camera_model` of OPENCV is a lens, with any axes
        is_about_axes = last & {"convention", "axes"} and not last & {"matrix", "transform"}
        not_understood |= not own and bool(is_about_axes or re.search(r"\by\W?up|\bz\W?back", text.lower()))
    what = ", ".join(f"{dotted(keys)}={text!r}" for keys, text in stated)
    convention = named_by(where, what, frozenset(labels))
    if not_understood and convention.axes is None:
        raise _unclear(where, what)
    return convention


def require_no_hint(where: str, fields: Mapping[Keys, Any], side: str, convention: Convention) -> None:
    """Refuse a file that mentions another convention than the default where it is not clearly a declaration."""
    open_parts = {OPENGL} if convention.axes is None else set()
    open_parts |= {W2C} if convention.direction is None else set()
    for keys, value in fields.items():
        text = value[0] if isinstance(value, PerFrame) else value
        if not isinstance(text, str) or not keys or is_foreign(keys) or side_of(keys) not in (None, side):
            continue
        is_label = re.fullmatch(r"(open ?gl|w2c|c2w|world ?(to|2) ?cam(era)?| )+", " ".join(words(text[:100])))
        if (is_label or _PROSE_WORDS & set(words(keys[-1]))) and labels_in(text) & open_parts:
            raise _unclear(where, f"{dotted(keys)}={text!r}")

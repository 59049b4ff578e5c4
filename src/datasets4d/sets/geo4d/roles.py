"""Which keys can hold what. A rule ranks a key for a role by its words, and a lower rank is more certain."""

import re
from collections.abc import Callable
from functools import partial

from datasets4d.formats.documents import CONTROL, SOURCE, TARGET, Keys, is_foreign, side_of, spelling, words, words_in
from datasets4d.sets.geo4d.columns import ANALYSIS

Rank = tuple[int, ...]
Rule = Callable[[Keys], Rank | None]

PATH_WORDS = frozenset({"path", "paths", "file", "filename", "dir", "directory", "folder", "root", "location"})
PICTURE_WORDS = frozenset({"video", "rgb", "frames", "images", "image", "imgs", "color", "colour", "mp4", "png"})
CAPTION_WORDS = frozenset({"caption", "captions", "prompt", "prompts"})
CAMERA_WORDS = frozenset({"transforms", "camera", "cameras", "calibration"})
POSE_WORDS = frozenset({"pose", "poses", "extrinsic", "extrinsics", "c2w", "w2c"})
LENS_WORDS = frozenset({"intrinsic", "intrinsics"})
MASK_WORDS = frozenset({"mask", "masks"})

_SIDE_NAMES = frozenset({"source", "src", "input", "target", "tgt", "gt"})
_NOT_OF_THE_CASE = MASK_WORDS | {"depth", "statistics", "stats", "summary", "counts", "total", "totals", "mapping"}


def setting(*spellings: str, sides: tuple[str | None, ...] = (None, SOURCE), depth: int = 99) -> Rule:
    """A value under one of these spellings, in one key or in two, as in `scene_id` and `scene.id`."""

    def rank(keys: Keys) -> Rank | None:
        for count in (1, 2):
            name, parents = "".join(map(spelling, keys[-count:])), keys[:-count]
            is_ours = side_of(parents) in sides and not is_foreign(parents) and not words_in(parents) & _NOT_OF_THE_CASE
            if name in spellings and is_ours and len(parents) < depth:
                return len(parents), spellings.index(name)
        return None

    return rank


def _sequence_path(side: str) -> Rule:
    """A sequence's folder is preferred to its pictures. A path that names no side can only be the source's."""

    def rank(keys: Keys) -> Rank | None:
        rest = words_in(keys) - _SIDE_NAMES - {"sequence", "seq", "clip", "data", "relative", "paths", "scenes"}
        is_sided = side_of(keys) == side
        if not (is_sided or (side == SOURCE and side_of(keys) is None and (rest or "sequence" in words_in(keys)))):
            return None
        if not rest - {"scene", "case", "sample"} <= PATH_WORDS | PICTURE_WORDS or not (is_sided or rest - {"scene"}):
            return None
        return not is_sided, bool(rest & PICTURE_WORDS), not rest, len(keys)

    return rank


def _control_path(keys: Keys) -> Rank | None:
    """Any text about the control may be its path. A keyframe spec and the source's cameras are not."""
    own = words_in(keys[1:] if spelling(keys[0]) == "cameracontrol" else keys) - {"control", "controls", "trajectory"}
    if (
        side_of(keys) != CONTROL
        or is_foreign(tuple(own - {"relative"} if own & PATH_WORDS else own))
        or "source" in own
    ):
        return None
    if not own <= PATH_WORDS | CAMERA_WORDS | POSE_WORDS | {"absolute", "json", "target", "relative", "paths"}:
        return None
    return "relative" in own, "control" not in words_in(keys) and "controls" not in words_in(keys)


def _caption(side: str) -> Rule:
    """`source_caption` and `captions.source` are text. `caption_source` and `caption.source` say who wrote it."""

    def rank(keys: Keys) -> Rank | None:
        listed = [word for key in keys for word in words(key)]
        at = max((at for at, word in enumerate(listed) if word in CAPTION_WORDS), default=None)
        if at is None or is_foreign(keys[:-1]) or "negative" in listed or side_of(keys) == CONTROL:
            return None
        after = set(listed[at + 1 :]) - PATH_WORDS - {"text", "txt", "json", "value", "en"}
        names_side = after == {TARGET} or (after == {SOURCE} and listed[at].endswith("s"))
        if after and not names_side:
            return None
        if (side_of(keys) or SOURCE) != side:
            return None
        is_qualified = bool(set(words(keys[-1])) - CAPTION_WORDS - _SIDE_NAMES - PATH_WORDS - {"text"})
        is_path = not PATH_WORDS.isdisjoint(listed[at:])
        return is_qualified, side_of(keys) is None, is_path, not listed[at].startswith("caption"), len(keys)

    return rank


def _pattern(keys: Keys) -> Rank | None:
    if side_of(keys) == SOURCE:
        return None
    name = "".join(map(spelling, keys[-2:]))
    is_pattern = re.search("(^|target|temporal|time|retiming)pattern(id|name)?$", spelling(keys[-1]))
    return (len(keys),) if is_pattern or re.search("pattern(id|name)$", name) else None


def _anywhere(name: str, keys: Keys) -> Rank | None:
    """The card states these names, so they count even among the `original_metadata`."""
    return (len(keys),) if spelling(keys[-1]) == spelling(name) else None


_ANY_SIDE = (None, SOURCE, TARGET, CONTROL)

RULES: dict[str, Rule] = {
    "case": setting("caseid", "id", "casename", "sampleid", "case", "uid", depth=1),
    "name": setting("name", "key", depth=1),
    "pair_id": setting("pairid", depth=1),
    "scene": setting("sceneid", "scene", "scenename", "sourcescene", "originalscene", "originalsceneid"),
    "num_frames": setting("numframes", "framecount", "nframes", "numberofframes"),
    "fps": setting("fps", "outputfps", "framerate"),
    "fps_rational": setting("outputfpsrational", "fpsrational"),
    "translation_unit": setting("translationunit", "cameratranslationunit", "translationunits"),
    "trajectory": setting("trajectory", "trajectoryid", "trajectoryname", sides=_ANY_SIDE),
    "control_name": setting("cameracontrolname", "cameracontrolid", "controlname", "controlid", sides=_ANY_SIDE),
    "pattern": _pattern,
    "source_path": _sequence_path(SOURCE),
    "target_path": _sequence_path(TARGET),
    "control_path": _control_path,
    "caption": _caption(SOURCE),
    "target_caption": _caption(TARGET),
    "text": setting("text", "description", depth=1),
    **{column.name: partial(_anywhere, column.name) for column in ANALYSIS},
}

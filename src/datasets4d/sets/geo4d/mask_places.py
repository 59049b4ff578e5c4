"""Which of a sequence's files a declared path of a mask is."""

import posixpath
import re
from fnmatch import fnmatchcase

from datasets4d.io.source import join
from datasets4d.sets.geo4d.roles import CAMERA_WORDS, LENS_WORDS, MASK_WORDS, POSE_WORDS
from datasets4d.sets.geo4d.sequence import Item, Sequence

_NO_MASK_WORDS = CAMERA_WORDS | POSE_WORDS | LENS_WORDS | {"fsff", "vipe", "depth"}
_PLACEHOLDER = re.compile(r"\{[^{}/]*\}|<[^<>/]*>|%[0-9]*d|#{2,}|N{4,}")
_ARRAY = re.compile(r"(?<=\.npz)[:#]+(.*)")


def may_hold_frames(item: Item) -> bool:
    """Whether the item can be pictures or a mask."""
    is_array = item.suffix in (".npz", ".npy") and (item.words & MASK_WORDS or not item.words & _NO_MASK_WORDS)
    return bool(item.run or item.suffix == ".mp4" or is_array)


def array_in(path: str) -> str | None:
    """The key in a path such as `masks.npz:sky`."""
    found = _ARRAY.search(path)
    return found[1] if found else None


def items_at(sequence: Sequence, path: str, scene: str, *, may_lie_outside: bool) -> list[Item] | None:
    """The items that a path names. None if it is the path of another sequence's mask."""
    pattern = _as_pattern(path, scene)
    if found := _matching(sequence, pattern):
        return found
    folder = posixpath.dirname(pattern) if pattern.lower().endswith(".png") else pattern
    if "*" in folder:
        return []
    if may_lie_outside and sequence.include(folder) and (found := _matching(sequence, pattern)):
        return found
    files = sequence.manifest.files
    place = files.resolve(sequence.name, folder)
    is_outside = "/" in folder and files.has_top_of(place) and not place.startswith(f"{sequence.folder}/")
    return None if is_outside and (sequence.belongs_elsewhere(place) or not may_lie_outside) else []


def _as_pattern(path: str, scene: str) -> str:
    """A path as a glob pattern: it may have placeholders for the scene, the sequence and the frame."""
    path = _ARRAY.sub("", path.replace("\\", "/")).removeprefix("./").rstrip("/")
    path = re.sub(r"[{<]scene(_id)?[}>]", lambda _: scene, path)
    return _PLACEHOLDER.sub("*", path)


def _matching(sequence: Sequence, pattern: str) -> list[Item]:
    """The items that a pattern names: exactly, without its ending, or as a folder's only content."""
    items = [item for item in sequence.items if may_hold_frames(item)]
    from_the_set = pattern if pattern.startswith("*") else sequence.manifest.files.resolve(sequence.name, pattern)
    for place in (join(sequence.folder, pattern), from_the_set):
        for ending in ("", ".*", "/*"):
            wanted = place.lower().replace("[", "[[]") + ending
            found = [item for item in items if any(fnmatchcase(path.lower(), wanted) for path in _paths_of(item))]
            if len(found) == 1 or (found and ending != "/*" and "*" not in pattern):
                return found
    return []


def _paths_of(item: Item) -> list[str]:
    """A run is named by its folder or by its first file."""
    return [item.path, join(item.path, item.run.names[0])] if item.run else [item.path]

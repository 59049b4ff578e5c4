"""The names of a case's scene, trajectory and retiming pattern."""

import posixpath
import re

from datasets4d.formats.documents import words
from datasets4d.sets.geo4d.entry import CONTROLS, Entry
from datasets4d.sets.geo4d.facts import PATTERNS
from datasets4d.sets.geo4d.found import Found
from datasets4d.sets.geo4d.paths import is_file
from datasets4d.sets.geo4d.roles import CAMERA_WORDS
from datasets4d.sets.geo4d.statements import Statements, as_text

_PART_OF_A_SCENE = re.compile(
    r"(source|src|input|train|forward|rgb|video|frames|images|cam(era)?_?\d+|source_cam(era)?_?\d+)(\.mp4)?",
    re.IGNORECASE,
)
_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(PATTERNS)})(?![a-z])")


def _by_card(entry: Entry) -> list[str]:
    """The scene and the trajectory, if the control is at the card's `camera_controls/<scene>/<trajectory>/`."""
    parts = (entry.control_file or "").split("/")
    return parts[-3:-1] if parts[-4:-3] == [CONTROLS] else []


def scene(entry: Entry) -> Found | None:
    """Without a key for it, the name in the control's or the source's path. A case's own folder is no scene's."""
    if found := entry.statements.find("scene", as_text):
        return found
    if names := _by_card(entry):
        return Found(names[0], entry.statements.file, "", "the folder of its controls")
    parts = entry.source.split("/")
    if "cases" in parts[:-1]:
        return None
    name = next((part for part in reversed(parts) if not _PART_OF_A_SCENE.fullmatch(part)), parts[-1])
    name = parts[-1] if name.lower().endswith("_eval") else name
    return Found(posixpath.splitext(name)[0] if is_file(name) else name, entry.statements.file, "", "the source's path")


def trajectory(entry: Entry) -> Found | None:
    """Without a key for it, the name in the control's path."""
    if entry.control is None:
        return None
    own = entry.statements
    if found := own.find("trajectory", as_text):
        return found
    if names := _by_card(entry):
        return Found(names[1], own.file, "", "the control's folder")
    if (found := own.find("control_name", as_text)) or entry.control_file is None:
        return found
    folder, file = posixpath.split(entry.control_file)
    stem = posixpath.splitext(file)[0]
    is_generic = CAMERA_WORDS.issuperset(words(stem) or [stem]) or file in own.names["camera_file"]
    return Found(posixpath.basename(folder) if is_generic else stem, own.file, "", "the control's path")


def pattern(entry: Entry, pair: Statements) -> Found | None:
    """Without a key for it, the one of the card's seven names that the entry holds."""
    own = entry.statements
    if found := own.find("pattern", as_text) or pair.find("pattern", as_text):
        return found
    stated = {value for value in own.fields.values() if isinstance(value, str) and value in PATTERNS}
    scene_name = found.value if (found := scene(entry)) else ""
    in_paths = (set(_PATTERN.findall(text.replace(scene_name, ""))) for text in (entry.target or "", entry.case.value))
    names = next(filter(None, (stated, *in_paths)), set())
    return Found(names.pop(), own.file, "", "the one of the card's patterns that it names") if len(names) == 1 else None

"""Labels that name a direction, such as `pan_left`, after a flip or a reversal."""

import re
from typing import Any

_TURNS = [("clockwise", "counterclockwise"), ("cw", "ccw")]
_SIDEWAYS = [("left", "right"), ("leftward", "rightward")]
_VERTICAL = [("up", "down"), ("upward", "downward"), ("above", "below"), ("top", "bottom")]
_ALONG = [("forward", "backward"), ("in", "out"), ("push", "pull")]
_WITHOUT_DIRECTION = {"pan", "tilt", "move", "boom", "orbit", "arc", "crane", "dolly", "truck", "zoom", "follow", "yaw"}
_WITHOUT_DIRECTION |= {"pitch", "roll", "rotate", "translate", "turn", "static", "stationary", "front", "back", "side"}
_KNOWN = _WITHOUT_DIRECTION | {word for pair in _TURNS + _SIDEWAYS + _VERTICAL + _ALONG for word in pair}


def _opposites(pairs: list[tuple[str, str]]) -> dict[str, str]:
    return dict(pairs) | {second: first for first, second in pairs}


MIRRORED = _opposites(_SIDEWAYS + _TURNS)
UPSIDE_DOWN = _opposites(_VERTICAL + _TURNS)
REVERSED = _opposites(_SIDEWAYS + _VERTICAL + _ALONG + _TURNS)


def turned(label: Any, opposites: dict[str, str]) -> Any:
    """A label or a list of them with the opposite words, or None if it has a word that may be any direction."""
    if isinstance(label, list | tuple):
        labels = [turned(own, opposites) for own in label]
        return None if None in labels else labels
    if not isinstance(label, str) or not _KNOWN.issuperset(re.findall(r"[^\W\d_]+", label)):
        return None
    return re.sub(r"[^\W\d_]+", lambda word: opposites.get(word[0], word[0]), label)

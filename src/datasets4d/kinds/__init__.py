"""What an array means, and so how it is cut, resized, flipped, batched and coloured."""

from datasets4d.kinds.base import FIXED, PER_FRAME, Kind
from datasets4d.kinds.geometry import INTRINSICS, POSE, QUERIES, TRACKS, TRACKS_3D, UNIT_INTRINSICS, VISIBILITY
from datasets4d.kinds.grid import Coverage, Grid, Size
from datasets4d.kinds.maps import BACKWARD_FLOW, DEPTH, DISPARITY, FLOW, LABELS, MASK, POINTS, SCENE_FLOW, VIDEO
from datasets4d.kinds.meaning import Meaning
from datasets4d.runtime.errors import unknown

__all__ = ["Coverage", "Grid", "Kind", "Meaning", "Size"]

_MAPS = (VIDEO, FLOW, BACKWARD_FLOW, SCENE_FLOW, DEPTH, DISPARITY, MASK, LABELS, POINTS)
_GEOMETRY = (TRACKS, TRACKS_3D, QUERIES, VISIBILITY, POSE, INTRINSICS, UNIT_INTRINSICS)
KINDS: dict[str, Kind] = {kind.name: kind for kind in (*_MAPS, *_GEOMETRY, PER_FRAME, FIXED)}  # the names are stored


def kind_named(name: str) -> Kind:
    """The kind, or an error that lists them all."""
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return KINDS[name]

"""What geo4d_evals' card states."""

from dataclasses import dataclass

REPO = "HugMinjun/geo4d_evals"


@dataclass(frozen=True)
class Facts:
    """What the card says of one set."""

    category: str
    time_structure: str
    camera_origin: str
    caption_origin: str
    sources: int
    cases: int
    paired: int
    has_pngs: bool


FACTS = {
    "camxtime": Facts("multi_view_novel_time", "retimed", "grid", "original", 31, 217, 217, False),
    "dycheck": Facts("multi_view", "synchronized", "capture", "generated", 20, 20, 13, True),
    "dynpose": Facts("monocular", "original", "reconstruction", "original", 377, 4524, 0, False),
    "spatialvid": Facts("monocular", "subsampled", "reconstruction", "generated", 200, 2400, 0, True),
    "vista4d": Facts("monocular", "original", "designed", "original", 51, 110, 0, False),
}
WITH_STANDARD_CONTROLS = ("dynpose", "spatialvid")
PATTERNS = ("backward", "zigzag", "slowmo", "fastmo", "bullettime_early", "bullettime_mid", "bullettime_late")

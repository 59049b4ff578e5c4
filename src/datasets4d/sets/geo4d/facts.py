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
    pictures: str


FACTS = {
    "camxtime": Facts("multi_view_novel_time", "retimed", "grid", "original", 31, 217, 217, "mp4"),
    "dycheck": Facts("multi_view", "synchronized", "capture", "generated", 20, 20, 13, "png"),
    "dynpose": Facts("monocular", "original", "reconstruction", "original", 377, 4524, 0, "mp4"),
    "spatialvid": Facts("monocular", "subsampled", "reconstruction", "generated", 200, 2400, 0, "png"),
    "vista4d": Facts("monocular", "original", "designed", "original", 51, 110, 0, "mp4"),
}
PATTERNS = ("backward", "zigzag", "slowmo", "fastmo", "bullettime_early", "bullettime_mid", "bullettime_late")

CARD_TEXT = """\
### The five geo4d configs

A case has a filmed target, a camera control, or neither. In CamXTime equal indices of source and target are different
moments: compare `time` with `target_time`. A DyCheck pair holds the time ids that both cameras have.

{columns}"""

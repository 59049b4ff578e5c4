"""Every column, declared once. Features, clips, checks, the docs and the card derive from these tables."""

from dataclasses import dataclass
from enum import Enum, auto

from datasets4d.runtime.errors import unknown

ESTIMATES_REPO = "4DCodeBench/Dataset-Model-Estimation"
VIDEO_REPOS = {"real": "4DCodeBench/Dataset-Real-World", "synthetic": "4DCodeBench/Dataset-Synthetic"}
GEO4D_REPO = "HugMinjun/geo4d_evals"

ESTIMATES = ("real", "synthetic")
GEO4D = ("camxtime", "dycheck", "dynpose", "spatialvid", "vista4d")
CONFIGS = ESTIMATES + GEO4D


class Rule(Enum):
    """How a column follows a resize, crop or flip of the picture."""

    FIXED = auto()  # not tied to pixel positions
    PICTURE = auto()  # filtered
    SAMPLED = auto()  # each pixel is copied from the nearest one
    FLOW = auto()  # sampled, and the vectors move
    DISPARITY = auto()  # brought to the video's grid, then sampled
    POINTS = auto()  # sampled; a flip mirrors x
    TRACKS = auto()  # the last two numbers are a pixel position
    VISIBLE = auto()  # false where the track has left the picture
    INTRINSICS = auto()
    UNIT_INTRINSICS = auto()  # for an image of size 1 x 1
    POSE = auto()  # a flip mirrors the world
    UNALIGNED = auto()  # on a canvas whose relation to the video is not recorded


@dataclass(frozen=True)
class Column:
    """A scalar, or with `axes` an array. An axis is a number or one of T, T-1, H, W, Q, and the free h, w, N."""

    name: str
    dtype: str
    about: str
    axes: tuple[str, ...] | None = None
    unit: str = ""
    rule: Rule = Rule.FIXED
    only: tuple[str, ...] = ()  # the configs in which it can have a value; empty is all of its table's
    file: str = ""  # the estimates' file, and the key in it
    key: str | None = None

    @property
    def time_axis(self) -> int | None:
        """The position of the T or T-1 axis."""
        return next((at for at, axis in enumerate(self.axes or ()) if axis.startswith("T")), None)

    @property
    def short_by(self) -> int:
        """How many entries the time axis has fewer than T: 1 for a column of steps between frames, else 0."""
        return int("T-1" in (self.axes or ()))


def _array(
    name: str, axes: str, dtype: str, unit: str, rule: Rule, about: str, stored: str = "", only: str = ""
) -> Column:
    file, _, key = stored.partition(":")
    return Column(name, dtype, about, tuple(axes.split()), unit, rule, tuple(only.split()), file, key or None)


# fmt: off
_CASE = Column("case", "string", "The case's name")
_SIZE = (
    Column("num_frames", "int64", "T, the length of the timeline that every time axis is on"),
    Column("height", "int64", "H, the video's height", unit="px"),
    Column("width", "int64", "W, the video's width", unit="px"),
)

ESTIMATES_COLUMNS = (
    _CASE,
    *_SIZE,
    Column("fps", "float64", "The video's frame rate; the timeline's is fps / stride", unit="1/s"),
    Column("stride", "int64", "Timeline index t is the video's frame t * stride"),
    Column("transparent", "bool", "The main object is behind a transparent surface, so geometry is not scored"),
    _array("flow", "T-1 H W 2", "float16", "px", Rule.FLOW,
           "(u, v) from t to t + 1: RAFT in `real`, ground truth in `synthetic`", "flow.h5:flow"),
    _array("flow_valid", "T-1 H W", "bool", "", Rule.SAMPLED,
           "Where `flow` has a value; elsewhere it is zero", "flow.h5:valid"),
    _array("disparity", "T h w", "float16", "relative", Rule.DISPARITY,
           "Video Depth Anything, up to scale and shift. On the model's grid in a row; in a clip, float32 on the "
           "clip's grid", "depth.h5:disparity", "real"),
    _array("depth", "T H W", "float32", "m", Rule.SAMPLED,
           "Camera z; `inf` where there is no surface", "depth.h5:depth", "synthetic"),
    _array("tracks", "Q T 2", "float32", "px", Rule.TRACKS,
           "(x, y): CoTracker3 in `real`, ground truth in `synthetic`. May be NaN or outside the picture",
           "tracks.npz:tracks"),
    _array("tracks_visible", "Q T", "bool", "", Rule.VISIBLE, "Whether the point is seen", "tracks.npz:visible"),
    _array("track_queries", "Q 3", "float32", "px", Rule.TRACKS,
           "(0, x, y): where each track starts on the case's first frame", "tracks.npz:queries"),
    _array("track_on_mask", "Q", "bool", "", Rule.FIXED, "The query is on a dynamic object", "tracks.npz:on_mask"),
    _array("points", "H W 3", "float32", "model scale", Rule.POINTS,
           "MoGe-3 points of the case's first frame, in the camera; NaN outside `points_mask`", "moge.npz:points",
           "real"),
    _array("points_mask", "H W", "bool", "", Rule.SAMPLED, "Where `points` has a value", "moge.npz:mask", "real"),
    _array("points_intrinsics", "3 3", "float32", "picture sizes", Rule.UNIT_INTRINSICS,
           "Projects `points` onto a picture of size 1 x 1", "moge.npz:intrinsics", "real"),
    _array("dinov3", "T 1024", "float32", "", Rule.FIXED,
           "DINOv3 ViT-L/16 class token", "semantic_dinov3.npz:embeddings"),
    _array("tips", "T 1024", "float32", "", Rule.FIXED, "TIPSv2 L/14 class token", "semantic_tips.npz:embeddings"),
    _array("geophys", "T 1024", "float32", "", Rule.FIXED,
           "Mean DINOv3 patch token at block 18", "geophys_dinov3.npz:trajectory"),
    _array("video", "T H W 3", "uint8", "", Rule.PICTURE, "The reference video, RGB", "reference.mp4"),
    _array("dynamic_mask", "T H W", "uint8", "", Rule.SAMPLED,
           "The benchmark's annotation: 1 where dynamic", "dynamic_mask.npz:mask", "real"),
    Column("metadata", "string", "JSON: every other stored scalar, by file name"),
)

GROUPINGS = (
    Column("category", "string", "`monocular`, `multi_view` or `multi_view_novel_time`"),
    Column("supervision", "string", "`paired`, `mixed_pair` (a pair in a set that is not all pairs), `camera_only` "
           "or `source_only`"),
    Column("time_structure", "string", "`original`, `synchronized`, `subsampled` or `retimed`"),
    Column("camera_origin", "string", "`capture`, `grid`, `reconstruction` or `designed`"),
    Column("caption_origin", "string", "`original`, or `generated` by Qwen3-VL"),
    Column("translation_unit", "string", "The manifest's, or `unspecified`: then lengths compare only within a scene"),
    Column("trajectory", "string", "The name of the camera control"),
    Column("pattern", "string", "The name of the target's retiming; `target_time` is what it does", only=("camxtime",)),
)

ANALYSIS = (
    Column("dynamic_ratio", "float64", "The share of the picture that moves", only=("spatialvid",)),
    Column("crowd_density", "string", "Deserted, Sparse, Moderate, Crowded or Unknown", only=("spatialvid",)),
    Column("motion_tags", "list", "Words for the camera's motion", only=("spatialvid",)),
    Column("scene_type", "string", "Such as `Urban;Street Scene`", only=("spatialvid",)),
    Column("aesthetic_score", "float64", "SpatialVID's score", only=("spatialvid",)),
    Column("camera_move_distance", "float64", "How far the source camera moves", unit="scene", only=("spatialvid",)),
    Column("camera_rotation_angle", "float64", "How far it turns", unit="rad", only=("spatialvid",)),
)

_PAIRED, _CONTROLLED = "camxtime dycheck", "dynpose spatialvid vista4d"

GEO4D_COLUMNS = (
    _CASE,
    Column("config", "string", "The set that the case is in"),
    Column("scene", "string", "The scene; cases of one scene share it"),
    Column("caption", "string", "Describes the source"),
    *_SIZE,
    Column("fps", "float64", "None for SpatialVID, whose frames are not evenly timed", unit="1/s"),
    Column("fps_rational", "string", "The exact rate, such as `30000/1001`"),
    Column("pair_id", "string", "The source and target pair"),
    *GROUPINGS,
    _array("video", "T H W 3", "uint8", "", Rule.PICTURE, "The observed source, RGB"),
    _array("c2w", "T 4 4", "float64", "scene", Rule.POSE, "The source's camera to world"),
    _array("intrinsics", "T 3 3", "float64", "px", Rule.INTRINSICS, "The source's pinhole matrix"),
    _array("time", "T", "int64", "frames", Rule.FIXED, "The original frame index, time id or motion frame"),
    _array("target_video", "T H W 3", "uint8", "", Rule.PICTURE, "What the target camera saw", only=_PAIRED),
    _array("target_c2w", "T 4 4", "float64", "scene", Rule.POSE, "The target's camera to world", only=_PAIRED),
    _array("target_intrinsics", "T 3 3", "float64", "px", Rule.INTRINSICS, "The target's pinhole matrix", only=_PAIRED),
    _array("target_time", "T", "int64", "frames", Rule.FIXED,
           "As `time`. Equal to it in DyCheck, and not in CamXTime", only=_PAIRED),
    Column("target_caption", "string", "Describes the target", only=tuple(_PAIRED.split())),
    _array("control_c2w", "T 4 4", "float64", "scene", Rule.POSE,
           "A camera path to follow. It has no pictures", only=_CONTROLLED),
    _array("control_intrinsics", "T 3 3", "float64", "px", Rule.INTRINSICS,
           "The control's pinhole matrix; it changes in a zoom", only=_CONTROLLED),
    _array("dynamic_mask", "T H W", "bool", "", Rule.SAMPLED, "Moving objects in the source", only="vista4d"),
    _array("sky_mask", "T H W", "bool", "", Rule.SAMPLED, "Sky in the source; not the background", only="vista4d"),
    _array("valid_mask", "T H W", "bool", "", Rule.SAMPLED,
           "Source pixels that hold data (the alpha channel); not motion", only="dycheck"),
    _array("target_valid_mask", "T H W", "bool", "", Rule.SAMPLED, "The same for the target", only="dycheck"),
    _array("covisible_mask", "T H W", "bool", "", Rule.SAMPLED,
           "Target pixels that the source also saw: where to score", only="dycheck"),
    _array("depth", "T h w", "float16", "scene", Rule.UNALIGNED,
           "ViPE's camera z, on the uncropped canvas and not the video's", only="dynpose"),
    _array("vipe_c2w", "N 4 4", "float32", "scene", Rule.UNALIGNED, "ViPE's poses as it wrote them", only="dynpose"),
    _array("vipe_intrinsics", "N 4", "float32", "px", Rule.UNALIGNED,
           "ViPE's (fx, fy, cx, cy), on the canvas of `depth`", only="dynpose"),
    _array("vipe_frames", "N", "int64", "frames", Rule.FIXED, "The frame of each ViPE pose", only="dynpose"),
    _array("fsff_c2w", "N 4 4", "float64", "scene", Rule.UNALIGNED,
           "Vista4D's original FSFF path; not a standard control", only="vista4d"),
    _array("fsff_intrinsics", "N 4", "float64", "px", Rule.UNALIGNED,
           "Its (fx, fy, cx, cy), on the original canvas", only="vista4d"),
    *ANALYSIS,
    Column("metadata", "string", "JSON: the manifest's entry, its other keys, and the mapping files"),
)
# fmt: on


def columns_of(config: str) -> dict[str, Column]:
    """The config's columns by name, in order."""
    if config not in CONFIGS:
        raise unknown("config", config, CONFIGS)
    return {column.name: column for column in (ESTIMATES_COLUMNS if config in ESTIMATES else GEO4D_COLUMNS)}


def previews_of(config: str) -> dict[str, str]:
    """The pictures that a hub package adds to each row, with what they show."""
    if config in ESTIMATES:
        return {
            "preview_video": "The middle frame, where it may be shown",
            "preview_flow": "The middle flow, direction as hue and speed as saturation",
            "preview_depth": "The middle disparity or depth; near is bright",
            "preview_tracks": "The tracks up to the middle frame",
        }
    return {
        "preview_video": "The source's middle frame, or without a target its first",
        "preview_target": "The target's middle frame",
        "preview_cameras": "The camera paths from above and from the side",
    }

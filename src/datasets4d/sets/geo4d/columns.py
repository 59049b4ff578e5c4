"""The columns of the five geo4d configs."""

from datasets4d.kinds import Coverage
from datasets4d.kinds.base import FIXED, PER_FRAME
from datasets4d.kinds.geometry import INTRINSICS, POSE
from datasets4d.kinds.maps import DEPTH, MASK, VIDEO
from datasets4d.sets.columns import CASE, SIZE, Column, Preview, array_column, by_name

UNRELATED = Coverage.UNRELATED

# fmt: off
GROUPINGS = (
    Column("category", "string", "`monocular`, `multi_view` or `multi_view_novel_time`"),
    Column("supervision", "string", "`paired`, `mixed_pair` (a pair in a set that is not all pairs), `camera_only` "
           "or `source_only`", side="case"),
    Column("time_structure", "string", "`original`, `synchronized`, `subsampled` or `retimed`"),
    Column("camera_origin", "string", "`capture`, `grid`, `reconstruction` or `designed`"),
    Column("caption_origin", "string", "`original` or `generated`"),
    Column("translation_unit", "string", "The manifest's, or `unspecified`: then lengths compare only within a scene"),
    Column("trajectory", "string", "The name of the camera control", side="case", label="path"),
    Column("pattern", "string", "The name of the target's retiming; `target_time` is what it does", only=("camxtime",),
           side="case", label="timing"),
)

ANALYSIS = (
    Column("dynamic_ratio", "float64", "The share of the picture that moves", only=("spatialvid",)),
    Column("crowd_density", "string", "Deserted, Sparse, Moderate, Crowded or Unknown", only=("spatialvid",)),
    Column("motion_tags", "list", "Words for the camera's motion", only=("spatialvid",), label="motion"),
    Column("scene_type", "string", "Such as `Urban;Street Scene`", only=("spatialvid",)),
    Column("aesthetic_score", "float64", "SpatialVID's score", only=("spatialvid",)),
    Column("camera_move_distance", "float64", "How far the source camera moves", unit="scene", only=("spatialvid",)),
    Column("camera_rotation_angle", "float64", "How far it turns", unit="rad", only=("spatialvid",)),
)

_PAIRED, _CONTROLLED = "camxtime dycheck", "dynpose spatialvid vista4d"

COLUMNS = by_name(
    CASE,
    Column("config", "string", "The set that the case is in"),
    Column("scene", "string", "The scene; cases of one scene share it"),
    Column("caption", "string", "Describes the source"),
    *SIZE,
    Column("fps", "float64", "None where the frames are not evenly timed", unit="1/s"),
    Column("fps_rational", "string", "The exact rate, such as `30000/1001`"),
    Column("pair_id", "string", "The source and target pair", side="case"),
    *GROUPINGS,
    array_column("video", VIDEO, "uint8", "The observed source, RGB", partner="time"),
    array_column("c2w", POSE, "float64", "The source's camera to world", unit="scene"),
    array_column("intrinsics", INTRINSICS, "float64", "The source's pinhole matrix", unit="px"),
    array_column("time", PER_FRAME, "int64", "The original frame index, time id or motion frame",
                 axes="T", unit="frames"),
    array_column("target_video", VIDEO, "uint8", "What the target camera saw", only=_PAIRED, partner="target_time",
                 side="target"),
    array_column("target_c2w", POSE, "float64", "The target's camera to world", unit="scene", only=_PAIRED,
                 side="target"),
    array_column("target_intrinsics", INTRINSICS, "float64", "The target's pinhole matrix", unit="px", only=_PAIRED,
                 side="target"),
    array_column("target_time", PER_FRAME, "int64", "As `time`, and equal to it unless the pair is retimed",
                 axes="T", unit="frames", only=_PAIRED, side="target"),
    Column("target_caption", "string", "Describes the target", only=tuple(_PAIRED.split()), side="target"),
    array_column("control_c2w", POSE, "float64", "A camera path to follow. It has no pictures",
                 unit="scene", only=_CONTROLLED, side="case"),
    array_column("control_intrinsics", INTRINSICS, "float64", "The control's pinhole matrix; it changes in a zoom",
                 unit="px", only=_CONTROLLED, side="case"),
    array_column("dynamic_mask", MASK, "bool", "Moving objects in the source", only="vista4d"),
    array_column("sky_mask", MASK, "bool", "Sky in the source; not the background", only="vista4d"),
    array_column("valid_mask", MASK, "bool", "Source pixels that hold data (the alpha channel); not motion",
                 only="dycheck"),
    array_column("target_valid_mask", MASK, "bool", "The same for the target", only="dycheck", side="target"),
    array_column("covisible_mask", MASK, "bool", "Target pixels that the source also saw: where to score",
                 only="dycheck", side="target"),
    array_column("depth", DEPTH, "float16", "ViPE's camera z on the uncropped canvas; in a clip, on the video's grid",
                 axes="T h w", unit="scene", only="dynpose", coverage=UNRELATED),
    array_column("vipe_c2w", POSE, "float32", "ViPE's poses as it wrote them",
                 axes="N 4 4", unit="scene", only="dynpose", coverage=UNRELATED, assumed_dtype=True),
    array_column("vipe_intrinsics", INTRINSICS, "float32", "ViPE's (fx, fy, cx, cy), on the canvas of `depth`",
                 axes="N 4", unit="px", only="dynpose", coverage=UNRELATED, assumed_dtype=True),
    array_column("vipe_frames", FIXED, "int64", "The frame of each ViPE pose",
                 axes="N", unit="frames", only="dynpose", assumed_dtype=True),
    array_column("fsff_c2w", POSE, "float64", "Vista4D's original FSFF path; not a standard control",
                 axes="N 4 4", unit="scene", only="vista4d", coverage=UNRELATED, assumed_dtype=True, side="case"),
    array_column("fsff_intrinsics", INTRINSICS, "float64", "Its (fx, fy, cx, cy), on the original canvas",
                 axes="N 4", unit="px", only="vista4d", coverage=UNRELATED, assumed_dtype=True, side="case"),
    *ANALYSIS,
    Column("metadata", "string", "JSON: the manifest's entry, its other keys, and the mapping files", side="case"),
)
# fmt: on

PREVIEWS = (
    Preview(
        "preview_clip",
        "An MP4 of the source beside its target, or without a target of the source's start",
        ("video", "target_video"),
        moves=True,
    ),
    Preview("preview_video", "The source's middle frame, or without a target its first", ("video",)),
    Preview("preview_target", "The target's middle frame", ("target_video",)),
    Preview("preview_cameras", "The camera paths from above and from the side", ("c2w", "target_c2w", "control_c2w")),
)

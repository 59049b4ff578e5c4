"""The columns of `real` and `synthetic`, and the files that hold them."""

from datasets4d.kinds.base import FIXED, PER_FRAME
from datasets4d.kinds.geometry import INTRINSICS, POSE, QUERIES, TRACKS, TRACKS_3D, UNIT_INTRINSICS, VISIBILITY
from datasets4d.kinds.maps import BACKWARD_FLOW, DEPTH, DISPARITY, FLOW, LABELS, MASK, POINTS, SCENE_FLOW, VIDEO
from datasets4d.sets.columns import CASE, SIZE, Column, Preview, array_column, by_name

# fmt: off
COLUMNS = by_name(
    CASE,
    *SIZE,
    Column("fps", "float64", "The video's frame rate; the timeline's is fps / stride", unit="1/s"),
    Column("stride", "int64", "Timeline index t is the video's frame t * stride"),
    Column("transparent", "bool", "The main object is behind a transparent surface, so geometry is not scored"),
    array_column("flow", FLOW, "float16", "(u, v) from t to t + 1",
                 unit="px", partner="flow_valid"),
    array_column("flow_valid", MASK, "bool", "Where `flow` has a value; elsewhere it is zero",
                 axes="T-1 H W", partner="flow"),
    array_column("disparity", DISPARITY, "float16",
                 "Video Depth Anything, up to scale and shift. On the model's grid in a row; in a clip, float32 on the "
                 "clip's grid",
                 unit="relative", only="real"),
    array_column("depth", DEPTH, "float32", "Camera z; `inf` where there is no surface", unit="m", only="synthetic"),
    array_column("tracks", TRACKS, "float32",
                 "(x, y). May be NaN or outside the picture",
                 unit="px", partner="tracks_visible"),
    array_column("tracks_visible", VISIBILITY, "bool", "Whether the point is seen", partner="tracks"),
    array_column("track_queries", QUERIES, "float32", "(0, x, y): where each track starts on the case's first frame",
                 unit="px"),
    array_column("track_on_mask", FIXED, "bool", "The query is on a dynamic object", axes="Q"),
    array_column("points", POINTS, "float32",
                 "MoGe-3 points of the case's first frame, in the camera; NaN outside `points_mask`",
                 unit="model scale", only="real", partner="points_mask"),
    array_column("points_mask", MASK, "bool", "Where `points` has a value", axes="H W", only="real", partner="points"),
    array_column("points_intrinsics", UNIT_INTRINSICS, "float32", "Projects `points` onto a picture of size 1 x 1",
                 unit="picture sizes", only="real"),
    array_column("dinov3", PER_FRAME, "float32", "DINOv3 ViT-L/16 class token", axes="T 1024"),
    array_column("tips", PER_FRAME, "float32", "TIPSv2 L/14 class token", axes="T 1024"),
    array_column("geophys", PER_FRAME, "float32", "Mean DINOv3 patch token at block 18", axes="T 1024"),
    array_column("video", VIDEO, "uint8", "The reference video, RGB"),
    array_column("dynamic_mask", MASK, "uint8", "1 on dynamic objects"),
    array_column("c2w", POSE, "float64", "The world's fixed camera, to the world", unit="m", only="synthetic"),
    array_column("intrinsics", INTRINSICS, "float64", "Its pinhole matrix", unit="px", only="synthetic"),
    array_column("object_ids", LABELS, "int32", "The object that is seen; 0 where there is no surface",
                 only="synthetic"),
    array_column("backward_flow", BACKWARD_FLOW, "float16", "(u, v) from t + 1 to t, on the pixels of t + 1",
                 unit="px", only="synthetic", partner="backward_flow_valid"),
    array_column("backward_flow_valid", MASK, "bool", "Where `backward_flow` has a value; elsewhere it is zero",
                 axes="T-1 H W", only="synthetic", partner="backward_flow"),
    array_column("flow_occluded", MASK, "bool", "The flow is valid, and its point is hidden or out of view at t + 1",
                 axes="T-1 H W", only="synthetic", partner="flow"),
    array_column("scene_flow", SCENE_FLOW, "float32",
                 "Motion from t to t + 1, in the camera's axes; NaN where the flow is invalid",
                 unit="m", only="synthetic"),
    array_column("tracks_3d", TRACKS_3D, "float32", "The tracks' points, in the camera's axes; NaN once one is lost",
                 unit="m", only="synthetic", partner="tracks"),
    Column("metadata", "string", "JSON: every other stored scalar, by file name"),
)
# fmt: on

# Each array's file, and its key there.
STORED = {
    "flow": ("flow.h5", "flow"),
    "flow_valid": ("flow.h5", "valid"),
    "disparity": ("depth.h5", "disparity"),
    "depth": ("depth.h5", "depth"),
    "tracks": ("tracks.npz", "tracks"),
    "tracks_visible": ("tracks.npz", "visible"),
    "track_queries": ("tracks.npz", "queries"),
    "track_on_mask": ("tracks.npz", "on_mask"),
    "points": ("moge.npz", "points"),
    "points_mask": ("moge.npz", "mask"),
    "points_intrinsics": ("moge.npz", "intrinsics"),
    "dinov3": ("semantic_dinov3.npz", "embeddings"),
    "tips": ("semantic_tips.npz", "embeddings"),
    "geophys": ("geophys_dinov3.npz", "trajectory"),
    "video": ("reference.mp4", ""),
    "dynamic_mask": ("dynamic_mask.npz", "mask"),
    "c2w": ("camera.npz", "c2w"),
    "intrinsics": ("camera.npz", "intrinsics"),
    "object_ids": ("objects.h5", "ids"),
    "backward_flow": ("backward_flow.h5", "flow"),
    "backward_flow_valid": ("backward_flow.h5", "valid"),
    "flow_occluded": ("occlusion.h5", "occluded"),
    "scene_flow": ("scene_flow.h5", "scene_flow"),
    "tracks_3d": ("tracks_3d.npz", "tracks"),
}
STORED_BY_CONFIG = {"real": STORED, "synthetic": STORED | {"dynamic_mask": ("objects.h5", "dynamic")}}

PREVIEWS = (
    Preview(
        "preview_clip",
        "An MP4 of the video, where it may be shown, beside its flow and depth",
        ("video", "flow", "disparity", "depth"),
        moves=True,
    ),
    Preview("preview_video", "The middle frame, where it may be shown", ("video",)),
    Preview("preview_flow", "The middle flow, direction as hue and speed as saturation", ("flow",)),
    Preview("preview_depth", "The middle disparity or depth; near is bright", ("disparity", "depth")),
    Preview("preview_tracks", "The tracks up to the middle frame", ("tracks",)),
)

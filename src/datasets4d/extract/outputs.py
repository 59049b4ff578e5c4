"""What can be extracted, and the files that hold it. Arrays go by the names of their `synthetic` columns."""

from collections.abc import Iterable

from datasets4d.runtime.errors import unknown

BENCHMARK_FILES = DEPTH, FLOW, TRACKS = "depth.h5", "flow.h5", "tracks.npz"
CAMERA, TRACKS_3D = "camera.npz", "tracks_3d.npz"

# The file of each name that `--with` takes.
EXTRAS = {
    "objects": "objects.h5",
    "backward": "backward_flow.h5",
    "occlusion": "occlusion.h5",
    "scene_flow": "scene_flow.h5",
    "tracks_3d": TRACKS_3D,
}
FILES = (*BENCHMARK_FILES, CAMERA, *EXTRAS.values())

# For each array with a value per pixel: its file, its key there, its dtype, and the axes after (H, W).
MAPS: dict[str, tuple[str, str, str, tuple[int, ...]]] = {
    "depth": (DEPTH, "depth", "float32", ()),
    "flow": (FLOW, "flow", "float16", (2,)),
    "flow_valid": (FLOW, "valid", "bool", ()),
    "object_ids": (EXTRAS["objects"], "ids", "int32", ()),
    "dynamic_mask": (EXTRAS["objects"], "dynamic", "uint8", ()),
    "backward_flow": (EXTRAS["backward"], "flow", "float16", (2,)),
    "backward_flow_valid": (EXTRAS["backward"], "valid", "bool", ()),
    "flow_occluded": (EXTRAS["occlusion"], "occluded", "bool", ()),
    "scene_flow": (EXTRAS["scene_flow"], "scene_flow", "float32", (3,)),
}
ON_FRAMES = frozenset({"depth", "object_ids", "dynamic_mask"})  # the others are on the steps between frames


def files_for(extras: str | Iterable[str]) -> list[str]:
    """The files of a case that is extracted with these extras. A name may be `all`, or several joined by commas."""
    given = [extras] if isinstance(extras, str) else extras
    names = [name.strip() for text in given for name in text.split(",")]
    for name in names:
        if name not in EXTRAS and name != "all":
            raise unknown("extra ground truth", name, [*EXTRAS, "all"])
    return [*BENCHMARK_FILES, CAMERA, *(file for name, file in EXTRAS.items() if name in names or "all" in names)]

"""What DynPose and Vista4D keep of their upstream projects: ViPE's depth and cameras, and the FSFF paths."""

from datasets4d.formats.canvas_depth import CANVAS_DEPTH, Lenses
from datasets4d.formats.documents import spelling, words
from datasets4d.formats.exr import EXR
from datasets4d.formats.npz import NPZ
from datasets4d.formats.reference import Reference
from datasets4d.sets.geo4d.found import Found, attempt, narrow
from datasets4d.sets.geo4d.names import ambiguous
from datasets4d.sets.geo4d.roles import LENS_WORDS, POSE_WORDS
from datasets4d.sets.geo4d.sequence import Item, Sequence

# column: (the role of its file, words for that file, the role of its array, ViPE's name for that array)
VIPE = {
    "vipe_c2w": ("vipe_pose_file", POSE_WORDS, "vipe_data", "data"),
    "vipe_frames": ("vipe_pose_file", POSE_WORDS, "vipe_frames", "inds"),
    "vipe_intrinsics": ("vipe_intrinsics_file", LENS_WORDS, "vipe_data", "data"),
}
FSFF = {"fsff_c2w": [4, 4], "fsff_intrinsics": [4]}  # the shape of one frame


def vipe_array(sequence: Sequence, column: str) -> Found | None:
    """One of ViPE's own arrays."""
    file_role, file_words, key_role, key = VIPE[column]

    def fits(item: Item) -> bool:
        return item.suffix == ".npz" and bool(item.words & file_words and item.words & {"extras", "vipe", "original"})

    item = sequence.choose(file_role, "ViPE's file", fits)
    if item is None:
        return None
    key = [*sequence.names[key_role], key][0]
    return sequence.found(item, sequence.reference(NPZ, item, key=key), "ViPE's file, by its name", key)


def depth(sequence: Sequence, count: int, intrinsics: Reference | None) -> Found | None:
    """The zip of EXR files, with the two sets of intrinsics that place it on the video if there are both."""
    item = sequence.choose(
        "depth_file", "its depth", lambda item: item.suffix == ".zip", lambda item: "depth" in item.words
    )
    if item is None:
        return None
    reference = sequence.reference(EXR, item, shape=[count, -1, -1])
    on_canvas = attempt(vipe_array, sequence, "vipe_intrinsics")
    if intrinsics is not None and intrinsics.grid and intrinsics.grid.hw and isinstance(on_canvas, Found):
        frames = on_canvas.value.replace(key=[*sequence.names["vipe_frames"], "inds"][0])
        reference = CANVAS_DEPTH.placed_by(reference, Lenses(intrinsics, on_canvas.value, frames))
    return sequence.found(item, reference, "the sequence's one zip")


def fsff_array(holders: list[Sequence], column: str, trajectory: str) -> Found | None:
    """An array of the first FSFF file, by its shape. The file may also hold the control, and other trajectories."""

    def is_of_trajectory(name: str) -> bool:
        return bool(trajectory) and spelling(trajectory) in spelling(name)

    for sequence in holders:
        item = sequence.choose(
            "fsff_file",
            "the FSFF path",
            lambda item: item.suffix == ".npz" and "fsff" in item.words,
            lambda item: is_of_trajectory(item.name),
        )
        if item is None:
            continue
        keys = list(sequence.names[column][:1])
        if not keys:
            with sequence.open(item) as file:
                keys = [key for key, stored in NPZ.describe(file).arrays.items() if stored.shape[1:] == FSFF[column]]
            keys = narrow(
                sorted(key for key in keys if "w2c" not in words(key)), is_of_trajectory, lambda key: "fsff" in key
            )
        if len(keys) > 1:
            raise ambiguous(f"{sequence.manifest.source}/{item.path}", column, column, keys)
        return (
            sequence.found(item, sequence.reference(NPZ, item, key=keys[0]), "by its shape", keys[0]) if keys else None
        )
    return None

"""Masks mean what is declared, in whatever shape the declaration has."""

import numpy as np
import pytest

from datasets4d import DataError
from datasets4d.cli.demo import writers
from datasets4d.sets.geo4d.mask_meanings import Marks, meanings_in
from tests.samples import assert_same
from tests.sets.tiny_geo4d import C2W, LENS, VIDEO, TinySet, stripe

MASK, OTHER = stripe(0), stripe(12)


@pytest.fixture
def tiny(tmp_path):
    return TinySet(tmp_path)


@pytest.mark.parametrize(
    ("text", "marks"),
    [
        ("moving foreground", Marks("dynamic")),
        ("255 = moving object, 0 = static background", Marks("dynamic")),
        ("black: dynamic", Marks("dynamic", True)),
        ("complement of the dynamic mask", Marks("dynamic", True)),
        ("background == ~dynamic", Marks("dynamic", True)),
        ("Sky; not the same as background", Marks("sky")),
        ("RGBA alpha. It is not a dynamic, background or sky mask", Marks("valid")),
        ("valid region for novel-view metrics", Marks("covisible")),
        ("pixels that are also seen by the source camera", Marks("covisible")),
        ("dynamic mask가 아니라 projection의 valid mask", Marks("valid")),
        ("co-visible mask이며 dynamic/background mask가 아님", Marks("covisible")),
        ("everything but the moving objects", Marks("dynamic", True)),
        ("the scene without moving objects", Marks("dynamic", True)),
        ("1 - dynamic", Marks("dynamic", True)),
        ("not dynamic", None),
        ("people", None),
    ],
)
def test_prose(text, marks):
    assert meanings_in(text) == ({marks} if marks else set())


@pytest.mark.parametrize("place", ["manifest", "case", "metadata.json", "transforms.json"])
@pytest.mark.parametrize(
    "declaration",
    [
        {"masks": {"layers/sky": "dynamic"}},
        {"masks": {"sky": "moving things, not sky"}},
        {"masks": [{"type": "dynamic", "dir": "layers/sky", "format": "png"}]},
        {"extensions": {"dynamic_mask": {"pattern": "layers/sky/{frame:05d}.png"}}},
        {"dynamic_mask_path": "walk/layers/sky"},
        {"mask_path": "layers/sky/%05d.png", "mask_semantics": "1 = dynamic"},
        {"extensions": {"m1": {"path": "layers/sky", "values": {"0": "static", "255": "moving"}, "kind": "mask"}}},
    ],
)
def test_a_declaration_wins_over_a_name(tiny, declaration, place):
    writers.write_pngs(tiny.source / "layers/sky", MASK)
    if place.endswith(".json"):
        writers.write_json(tiny.source / place, declaration | LENS | {"c2w": C2W.tolist()})
    else:
        (tiny.manifest if place == "manifest" else tiny.entry).update(declaration)
    row = tiny.row()
    assert_same(row["dynamic_mask"], MASK)
    assert_same(row["video"], VIDEO)
    assert row["sky_mask"] is None


@pytest.mark.parametrize("storage", ["mp4", "npy", "npz", "beside the pictures"])
def test_every_storage(tiny, storage):
    tiny.manifest["extensions"] = {"masks": {"background": "complement of dynamic", "sky": "sky"}}
    for name, mask in (("background", ~MASK), ("sky", OTHER)):
        if storage == "mp4":
            writers.write_mp4(tiny.source / f"{name}.MP4", np.repeat(mask[..., None], 3, -1) * np.uint8(255))
        elif storage == "npy":
            np.save(tiny.source / f"{name}_mask.npy", np.asfortranarray(mask, np.float32))
        elif storage == "beside the pictures":
            writers.write_pngs(tiny.source / "rgb", mask, [f"{t}_{name}" for t in range(4)])
    if storage == "npz":
        writers.write_npz(tiny.source / "masks.npz", background=~MASK, sky=OTHER, frames=np.arange(4))
    row = tiny.row()
    assert_same(row["dynamic_mask"], MASK)
    assert_same(row["sky_mask"], OTHER)
    assert_same(row["video"], VIDEO)


@pytest.mark.parametrize(("level", "cause"), [(3, "only dark"), (128, "other values")])
def test_a_video_that_is_not_black_and_white_is_no_mask(tiny, level, cause):
    writers.write_mp4(tiny.source / "dynamic_mask.mp4", np.repeat(MASK[..., None], 3, -1) * np.uint8(level), crf="0")
    with pytest.raises(DataError, match=rf"dynamic_mask\.mp4: .*{cause}"):
        tiny.row()["dynamic_mask"][0]


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ({"a": {"meaning": "dynamic"}, "b": {"meaning": "dynamic"}}, "a and b are all dynamic masks"),
        ({"a": {"meaning": "dynamic or sky"}, "b": {"meaning": "sky"}}, "'a' means 'dynamic or sky'"),
        ({"a": {"meaning": "dynamic", "inverted": True}, "b": "sky"}, "'a' means 'inverted"),
        ({"a": "sky", "b": "valid", "gone/c": "dynamic"}, "declares a dynamic mask .*gone/c"),
    ],
)
def test_a_mask_in_doubt_is_an_error_of_its_column(tiny, masks, cause):
    writers.write_pngs(tiny.source / "a", MASK)
    writers.write_pngs(tiny.source / "b", OTHER)
    tiny.manifest["extensions"] = {"masks": masks}
    row = tiny.row()
    assert_same(row["video"], VIDEO)
    with pytest.raises(DataError, match=cause):
        row["dynamic_mask"][0]
    mended = tiny.row(rewrite=lambda entry: entry | {"masks": {"a": {"meaning": "dynamic"}, "b": {"meaning": "sky"}}})
    assert_same(mended["dynamic_mask"], MASK)


def test_masks_must_have_the_numbers_of_their_pictures(tiny):
    writers.write_pngs(tiny.source / "dynamic", MASK, ["2", "3", "4", "5"])
    with pytest.raises(DataError, match=r"dynamic: it has 2\.png to 5\.png"):
        tiny.row()["dynamic_mask"][0]


def test_a_frames_picture_is_not_its_mask(tiny):
    writers.write_pngs(tiny.source / "masks", MASK)
    writers.write_pngs(tiny.source / "rgb_2", VIDEO[:, ::2, ::2])
    paths = [{"file_path": f"rgb/{t:05}.png", "mask_path": f"masks/{t:05}.png"} for t in range(4)]
    row = tiny.row_with_cameras({"frames": paths, "mask_meaning": "dynamic"})
    assert_same(row["video"], VIDEO)
    assert_same(row["dynamic_mask"], MASK)


def test_each_side_has_its_own_masks_and_a_name_makes_no_motion(tmp_path):
    tiny = TinySet(tmp_path, "dycheck")
    target = tiny.with_target()
    writers.write_pngs(tiny.source / "masks", MASK)
    writers.write_pngs(tiny.source / "dynamic", OTHER)
    writers.write_pngs(target / "masks", OTHER)
    writers.write_pngs(target / "rgb", np.concatenate([VIDEO, MASK[..., None] * np.uint8(255)], -1))
    tiny.manifest["extensions"] = [
        {"name": "valid_mask", "path": "masks", "applies_to": "source"},
        {"name": "covisible_mask", "path": "masks", "applies_to": "target"},
    ]
    row = tiny.row()
    assert_same(row["valid_mask"], MASK)
    assert_same(row["target_valid_mask"], MASK)
    assert_same(row["covisible_mask"], OTHER)
    assert row["dynamic_mask"] is None

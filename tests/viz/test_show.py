import io

import numpy as np
import pytest
import torch
from PIL import Image

import datasets4d
from datasets4d import Clips, array, show
from datasets4d.kinds.colours import NOTHING
from datasets4d.kinds.drawing import draw_tracks
from datasets4d.viz.panels import Panels
from datasets4d.viz.sheets import _caption
from datasets4d.viz.subject import as_subject
from tests.samples import CONFIGS, first, pyav_frames, stream

VIDEO = np.random.default_rng(0).integers(0, 256, (3, 9, 12, 3), np.uint8)
VIDEO[:, :2], VIDEO[:, -2:] = 0, 255


def panel(item, name, frame=0):
    """One panel, 48 pixels wide."""
    return np.asarray(Panels(as_subject(item), [frame], 48).draw([frame])[name][0], int)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_whole_clip_looks_like_its_row_in_numpy_and_in_torch(config, sample):
    columns = ["video", "flow", "tracks"] if config in ("real", "synthetic") else ["video", "c2w"]
    row = first(sample, config)
    clip = Clips([row], None, columns=[*columns, *({"flow_valid", "tracks_visible", "time"} & row.keys())])[0]
    item = {name: values[0] for name, values in datasets4d.collate([clip]).items()}
    assert isinstance(item["video"], torch.Tensor)
    assert show(row, columns=columns) == show(clip, columns=columns) == show(item, columns=columns)


def test_a_notebook_gets_a_png_and_a_formatted_row_is_drawn(sample):
    cases = datasets4d.load_dataset(sample, "spatialvid", split="test")  # its `fps` is None, which torch makes NaN
    picture = show(cases.with_format("torch")[0])
    assert Image.open(io.BytesIO(picture._repr_png_())).tobytes() == show(cases[0]).tobytes()


def test_a_flipped_clip_has_mirrored_pictures_and_motion():
    clip = {"video": VIDEO, "flow": np.full((2, 9, 12, 2), [1, 0], np.float32)}
    flipped = datasets4d.flip(clip)
    assert np.abs(panel(flipped, "video") - panel(clip, "video")[:, ::-1]).max() <= 1
    assert panel(clip, "flow")[0, 0].tolist() == [255, 0, 0]
    assert np.abs(panel(flipped, "flow")[0, 0] - [0, 255, 255]).max() <= 3


def test_a_padded_clip_says_so_and_has_its_own_length(sample, tmp_path):
    cases = stream(sample, "real", cases="a_full")
    clip = Clips(cases, 16, columns=["video", "flow", "tracks", "num_frames"], short="pad", size=(32, 32), fit="pad")[0]
    panels = Panels(as_subject(clip), [0], 32)
    assert ["padding" in _caption(panels, "video", frame) for frame in (11, 12)] == [False, True]
    assert ["padding" in _caption(panels, "flow", frame) for frame in (10, 11)] == [False, True]
    assert panels.names == ["video", "flow", "tracks"]
    show(clip, tmp_path / "clip.mp4")
    assert len(pyav_frames(tmp_path / "clip.mp4")) == 16


@pytest.mark.parametrize(
    "video",
    [
        VIDEO / 255,
        VIDEO.astype(np.float16),
        VIDEO.astype(np.int64),
        torch.tensor(VIDEO / 127.5 - 1, requires_grad=True).permute(0, 3, 1, 2),
        torch.tensor(VIDEO / 255).bfloat16(),
        array(VIDEO / 60 - 2, "video"),
        VIDEO[:, ::-1].copy()[:, ::-1],
    ],
)
def test_a_models_video_looks_like_the_uint8_one(video):
    assert np.abs(panel({"video": video}, "video") - panel({"video": VIDEO}, "video")).max() <= 2


def test_a_users_tracks_are_drawn_on_their_own_grid_with_their_visibility():
    tracks = np.tile(np.float32([[75, 25], [25, 75]])[:, None], (1, 3, 1))
    row = {
        "video": np.zeros_like(VIDEO),
        "mine": array(tracks, "tracks", grid=(100, 100)),
        "seen": array(np.float32([[0.9] * 3, [0.2] * 3]), "visibility", partner="mine"),
    }
    assert np.argwhere(panel(row, "mine").any(-1)).mean(0).tolist() == [9, 36]
    assert panel({"mine": array(tracks.swapaxes(0, 1), "tracks", axes="T Q 2")}, "mine").max() == 255


def test_a_trail_joins_its_points_and_skips_the_unknown():
    picture = np.zeros((9, 12, 3), np.uint8)
    tracks = np.array([[[np.nan, 0], [1e30, 0], [2.5, 1.5], [2.5, 5.5], [9.5, 5.5]]])
    draw_tracks(picture, tracks, np.ones((1, 5), bool), 4)
    want = np.zeros((9, 12), bool)
    want[1:6, 2] = want[5, 2:11] = want[4:7, 9] = True
    assert np.array_equal(picture.any(-1), want)


def test_a_users_mask_shows_in_its_flow_or_by_itself():
    valid = array(np.zeros((2, 9, 12), bool), "mask", axes="T-1 H W", partner="mine")
    row = {"mine": array(np.ones((2, 9, 12, 2)), "flow"), "valid": valid}
    assert (panel(row, "mine") == NOTHING).all() and Panels(row, [0], 8).names == ["mine"]
    assert Panels({"valid": valid}, [0], 8).names == ["valid"]


def test_one_array_stands_alone(sample):
    near_left = panel(array(np.tile(np.linspace(1, 5, 12), (9, 1)), "depth", axes="H W"), "depth")
    assert near_left[0, 0].sum() > near_left[0, -1].sum()
    row = first(sample, "real")
    assert show(row["video"]) == show({"video": row["video"][:]})
    path = datasets4d.camera_path("orbit_left", 5)
    lost = np.where(np.arange(5)[:, None, None] % 3, path, np.nan)
    assert (panel(array(lost, "pose"), "cameras") != NOTHING).any()


@pytest.mark.parametrize(
    ("item", "options", "cause"),
    [
        (VIDEO, {}, "datasets4d.array"),
        ([{"video": VIDEO}], {}, "one row or clip"),
        ({"video": np.stack([VIDEO] * 2)}, {}, "batch"),
        ({"mine": VIDEO}, {}, "nothing to draw.*datasets4d.array"),
        ({"video": VIDEO[:0]}, {}, "nothing to draw"),
        ({"video": VIDEO}, {"columns": "vidoe"}, "Choose from: video"),
        ({"video": VIDEO}, {"frames": [3]}, "from -3 to 2"),
        ({"video": VIDEO}, {"frames": [0] * 65}, "at most 64"),
    ],
)
def test_what_cannot_be_drawn_gets_a_clear_error(item, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        show(item, **options)

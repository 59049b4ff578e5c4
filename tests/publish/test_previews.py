"""What a package's previews show."""

import io

import av
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from datasets4d.cli import main
from datasets4d.cli.demo.writers import write_h5, write_mp4
from datasets4d.viz.moving import FRAMES, GAP, spread_frames
from tests.samples import first, pyav_frames, stream, write_case


def panels_of(clip, count):
    """(frames, h, w, 3) for each panel."""
    with av.open(io.BytesIO(clip["bytes"])) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in video.decode(video=0)])
    step = (frames.shape[2] + GAP) // count
    return [frames[:, :, left : left + step - GAP].astype(int) for left in range(0, count * step, step)]


def nearest_frames(panel, video):
    """For each frame of a panel, the video's frame that is most like it."""
    resized = np.array([Image.fromarray(frame).resize(panel.shape[2:0:-1], Image.BILINEAR) for frame in video])
    return [np.abs(resized - frame).mean((1, 2, 3)).argmin() for frame in panel]


def built(tmp_path):
    assert main(["build", str(tmp_path / "out"), str(tmp_path / "source"), "--local"]) == 0
    return tmp_path / "out"


@given(st.integers(1, 5000))
def test_frames_are_spread_from_the_first_to_the_last_over_the_middle(span):
    frames = spread_frames(span)
    assert (frames[0], frames[-1], len(set(frames))) == (0, span - 1, min(span, FRAMES)) and span // 2 in frames
    assert span == 1 or np.ptp(np.diff(frames)) <= 1


def test_the_video_moves_beside_its_flow_and_depth(tmp_path):
    """Of 21 frames it shows the even ones. Each has a grey, a speed and a nearness that rise with its number."""
    ramp = np.arange(21)[:, None, None] * np.ones((36, 64))
    flow = np.stack([ramp[:-1], 0 * ramp[:-1]], -1).astype("f2")
    valid = np.broadcast_to(np.arange(64) < 48, flow.shape[:3])
    write_h5(tmp_path / "source/real/a/flow.h5", flow=flow, valid=valid, stride=1)
    write_h5(tmp_path / "source/real/a/depth.h5", disparity=ramp[:, :9, :16].astype("f2"), shape=[21, 36, 64], stride=1)
    write_mp4(tmp_path / "source/videos/a.mp4", np.repeat(12 * ramp[..., None], 3, -1).astype("u1"))
    row = first(built(tmp_path), "real", columns=["preview_clip", "preview_video"])
    video, colours, near = panels_of(row["preview_clip"], 3)
    assert video.shape == (11, 108, 192, 3)
    assert np.abs(video.mean((1, 2, 3)) - 24 * np.arange(11)).max() < 4
    assert abs(np.mean(row["preview_video"]) - 120) < 4
    full_speed = 16  # of the frames that set the scale. Motion to the right fades from white to red
    assert np.abs(colours[:, 54, 60, 1] - 255 * (1 - np.minimum(2 * np.arange(11) / full_speed, 1))).max() < 12
    assert colours[:, 54, 175].max() < 70  # where the flow is invalid
    assert (np.diff(near.mean((1, 2, 3))[2:9]) > 0).all()


def test_each_source_moves_beside_its_own_target(package, sample):
    for row in stream(package, "camxtime", columns=["preview_clip", "pattern"], cases=["*backward", "*_mid"]):
        folders = "source/generated_1", f"target/generated_1/{row['pattern']}"
        for panel, folder in zip(panels_of(row["preview_clip"], 2), folders):
            video = pyav_frames(sample / "camxtime_eval" / folder / "video.mp4")
            assert nearest_frames(panel, video) == [0, 1, 2, 4, 5, 6, 7, 8, 10, 11, 12]


def test_the_cases_of_a_source_share_its_clip_and_not_their_cameras(package):
    rows = list(stream(package, "dynpose", columns=["scene", "preview_clip", "preview_cameras"]))
    assert len({row["preview_clip"]["bytes"] for row in rows}) == 2
    assert len({(row["scene"], row["preview_clip"]["bytes"]) for row in rows}) == 2
    assert len({row["preview_cameras"].tobytes() for row in rows[:12]}) > 9


@pytest.mark.parametrize(("frames", "height", "width"), [(2, 23, 37), (3, 401, 1), (40, 1, 500)])
def test_any_size_and_length_gives_a_video(tmp_path, frames, height, width):
    write_case(tmp_path / "source", "real", "a", frames, height, width)
    flow, _ = panels_of(first(built(tmp_path), "real", columns="preview_clip")["preview_clip"], 2)
    assert len(flow) == min(frames, FRAMES) and max(flow.shape[1:3]) == 192


def test_a_frame_that_cannot_be_read_is_skipped_with_a_warning(tmp_path, caplog):
    (tmp_path / "source/real/a").mkdir(parents=True)
    with h5py.File(tmp_path / "source/real/a/flow.h5", "w") as file:
        flow, file["stride"] = file.create_dataset("flow", (4, 8, 8, 2), "f2", chunks=(1, 8, 8, 2)), 1
        file["valid"] = np.ones((4, 8, 8), bool)
        flow[0], flow[2], flow[3] = (1, 0), (-1, 0), (-1, 0)
    (colours,) = panels_of(first(built(tmp_path), "real", columns="preview_clip")["preview_clip"], 1)
    assert (colours[:, 96, 96, 0] > 128).tolist() == [True, True, False, False, False]  # red, and then cyan
    assert "frame 1 of 'flow'" in caplog.text


def test_one_frame_does_not_move(package):
    row = first(package, "real", "c_one", columns=["preview_clip", "preview_depth"])
    assert row["preview_clip"] is None and row["preview_depth"] is not None

import math
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from datasets4d import DataError, LazyArray
from datasets4d.formats.reference import AS_STORED, Reference
from tests.formats.videos import encoded, lazy_video, sequential, write
from tests.samples import assert_same, first

QUARTER_TURN = (0, 1, -1, 0)
ODD_TURN = (math.cos(0.5), math.sin(0.5), -math.sin(0.5), math.cos(0.5))
MATRICES = {
    "90": {"matrix": QUARTER_TURN},
    "180": {"matrix": (-1, 0, 0, -1)},
    "270": {"matrix": (0, -1, 1, 0)},
    "mirrored": {"matrix": (-1, 0, 0, 1)},
    "upside down": {"matrix": (1, 0, 0, -1)},
    "transposed": {"matrix": (0, 1, 1, 0)},
    "transposed the other way": {"matrix": (0, -1, -1, 0)},
    "scaled": {"matrix": (0, 2, -2, 0)},
    "nearly 90": {"matrix": (0.003, 1, -1, 0.003)},
    "empty": {"matrix": (0, 0, 0, 0)},
    "of the movie too": {"matrix": (-1, 0, 0, 1), "movie_matrix": QUARTER_TURN},
}


def turned(path, **matrices):
    return write(path, replace(encoded("h264", count=6), **matrices))


@pytest.mark.parametrize("name", MATRICES)
def test_a_display_matrix_is_applied_as_the_ffmpeg_command_does(ffmpeg, tmp_path, name):
    video = lazy_video(path := turned(tmp_path / "a.mp4", **MATRICES[name]))
    command = [ffmpeg, "-v", "error", "-i", path, "-fps_mode", "passthrough", "-f", "image2pipe", "-c:v", "ppm", "-"]
    pictures = subprocess.run(command, capture_output=True, check=True).stdout
    header = f"P6\n{video.shape[2]} {video.shape[1]}\n255\n".encode()
    want = np.frombuffer(pictures.replace(header, b""), np.uint8).reshape(video.shape)
    assert np.abs(video[:].astype(int) - want).max() <= 3


def test_rows_have_the_turned_size_on_disk_and_on_the_hub(tmp_path, hub):
    stored, _ = sequential(turned(tmp_path / "videos/a.mp4", matrix=QUARTER_TURN))
    for source in (tmp_path, hub.publish(tmp_path)):
        row = first(source, "real")
        assert (row["height"], row["width"]) == (96, 64)
        assert_same(row["video"][[4, 1, 4]], np.rot90(stored, -1, (1, 2))[[4, 1, 4]])


@pytest.mark.parametrize("name", ["90", "180"])
def test_a_reference_of_an_earlier_release_gives_stored_frames(tmp_path, name):
    stored, _ = sequential(path := turned(tmp_path / "a.mp4", **MATRICES[name]))
    upright = lazy_video(path)
    saved = upright.reference.to_struct() | {"version": 2, "shape": [6, 64, 96, 3]}
    earlier = LazyArray(Reference.from_struct(saved), access=upright.access)
    for _ in range(2):  # the second time, both are in memory
        assert_same(upright[:], np.rot90(stored, -int(name) // 90, (1, 2)))
        assert_same(earlier[:], np.stack(stored))


def test_another_angle_is_refused_unless_frames_are_wanted_as_stored(tmp_path):
    video = lazy_video(turned(tmp_path / "a.mp4"))
    stored, _ = sequential(path := turned(tmp_path / "a.mp4", matrix=ODD_TURN))
    for attempt in (lambda: lazy_video(path), lambda: video[0]):
        with pytest.raises(DataError, match=r"a\.mp4: .* rotation of 29 degrees"):
            attempt()
    assert_same(LazyArray(video.reference.replace(key=AS_STORED), access=video.access)[:], np.stack(stored))


def test_a_rotation_inside_the_stream_is_refused(tmp_path):
    movie = encoded("h264", count=6)
    message = bytes([6, 47, 3, 0b00001000, 0, 0b00001001, 0x80])  # SEI: a display orientation of 90 degrees
    head = replace(movie.samples[0], data=len(message).to_bytes(4) + message + movie.samples[0].data)
    with pytest.raises(DataError, match=r"a\.mp4: frame 0 has a display rotation"):
        lazy_video(write(tmp_path / "a.mp4", movie.having([head, *movie.samples[1:]])))[:]

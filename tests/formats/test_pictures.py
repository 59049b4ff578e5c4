import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from datasets4d import DataError, LazyArray
from datasets4d.cli.demo.writers import write_mp4
from datasets4d.formats import png_decoder as png
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4 import decoder as mp4
from datasets4d.formats.reference import Reference
from tests.samples import assert_same, first, moving_frames, pyav_frames, run_python

FRAMES = moving_frames(40, 48, 80)
X264 = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-x264-params"]
ENCODINGS = {
    "b-frames": [*X264, "bframes=3:b-adapt=0:keyint=12"],
    "open gop": [*X264, "bframes=3:b-adapt=0:keyint=10:open-gop=1:scenecut=0"],
    "fragmented": [*X264, "bframes=2:keyint=9", "-movflags", "frag_keyframe+empty_moov"],
    "faststart with sound": ["-f", "lavfi", "-i", "sine=d=1.3", *X264, "bframes=2", "-movflags", "faststart"],
    "uneven times": [*X264, "bframes=2", "-vf", "setpts=N*N+N", "-fps_mode", "passthrough"],
    "mpeg4": ["-c:v", "mpeg4", "-bf", "2", "-g", "9"],
    "hevc": ["-c:v", "libx265", "-pix_fmt", "yuv420p", "-x265-params", "keyint=12:log-level=none"],
    "bt601": [*X264, "crf=10", "-colorspace", "smpte170m"],
    "bt709": [*X264, "crf=10", "-vf", "scale=out_color_matrix=bt709", "-colorspace", "bt709"],
    "full range": [*X264, "crf=10", "-vf", "scale=out_range=pc", "-color_range", "pc"],
}


def ffmpeg_run(ffmpeg, *arguments, data=None):
    return subprocess.run(
        [ffmpeg, "-v", "error", *map(str, arguments)], input=data, capture_output=True, check=True
    ).stdout


def encode(ffmpeg, path, options):
    path.parent.mkdir(exist_ok=True)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "80x48", "-r", "30000/1001", "-i", "-"]
    ffmpeg_run(ffmpeg, *raw, *options, path, data=FRAMES.tobytes())


@pytest.mark.parametrize("encoding", [*ENCODINGS, "cut by an edit list"])
def test_mp4_is_exact_in_any_order_and_has_ffmpegs_colours(ffmpeg, tmp_path, hub, monkeypatch, encoding):
    path = tmp_path / "videos/a.mp4"
    if encoding in ENCODINGS:
        encode(ffmpeg, path, ENCODINGS[encoding])
    else:
        encode(ffmpeg, whole := path.with_suffix(".mov"), ENCODINGS["b-frames"])
        ffmpeg_run(ffmpeg, "-ss", "0.2", "-i", whole, "-c", "copy", path)
    want = pyav_frames(path)
    raw = ffmpeg_run(ffmpeg, "-i", path, "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    monkeypatch.setattr(decoded, "capacity", want.nbytes // 2)  # frames are not kept, and a decoder is
    order = np.random.default_rng(0).permutation(len(want))
    for source in (tmp_path, hub.publish(tmp_path)):
        video = first(source, "real")["video"]
        for key in (*order, *range(len(want)), slice(None, None, -3), slice(4, 9), slice(9, 20, 2), order, ...):
            assert_same(video[key], want[key])
        assert np.abs(video[:].ravel().astype(int) - np.frombuffer(raw, np.uint8)).max() <= 3


def test_a_damaged_mp4_is_an_error_and_not_a_smear(tmp_path):
    write_mp4(path := tmp_path / "videos/a.mp4", FRAMES)
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    with pytest.raises(DataError, match=r"a\.mp4: frame \d+"):
        first(tmp_path, "real")["video"][:]


def test_500_videos_under_a_limit_of_64_open_files(tmp_path):
    write_mp4(tmp_path / "videos/0.mp4", FRAMES[:8])
    for number in range(1, 500):
        (tmp_path / f"videos/{number}.mp4").hardlink_to(tmp_path / "videos/0.mp4")
    script = """
import resource, sys, datasets4d
from datasets4d.formats.memory import paused_decoders
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
rows = list(datasets4d.load_dataset(sys.argv[1], "real", split="test"))
print(len({row["video"][1:3].tobytes() for row in rows}), len(rows), 0 < paused_decoders.used <= 2 << 20)
"""
    assert run_python("-c", script, tmp_path, env={"DATASETS4D_MEMORY_MB": "4"}).split() == ["1", "500", "True"]


def png_of(rows, width, colour):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    packed, header = zlib.compress(rows.tobytes()), struct.pack(">IIBBBBB", width, len(rows), 8, colour, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", packed[:5])
        + chunk(b"IDAT", packed[5:])
        + chunk(b"IEND", b"")
    )


@settings(max_examples=200)
@given(
    st.sampled_from([(0, 1), (4, 2), (2, 3), (6, 4)]),
    st.integers(1, 40),
    st.lists(st.integers(0, 4), min_size=1, max_size=9),
    st.sampled_from([3, 256]),
)
def test_every_png_filter_gives_pillows_pixels(kind, width, filters, levels):
    rows = np.random.default_rng(width).integers(0, levels, (len(filters), 1 + width * kind[1]), np.uint8)
    rows[:, 0] = filters
    data = png_of(rows, width, kind[0])
    assert_same(png.decode("x", data, (len(rows), width)).samples, np.atleast_3d(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_any_kind_of_png_is_a_picture_or_a_mask(tmp_path, mode):
    picture = Image.fromarray(FRAMES[0] * (FRAMES[1, ..., :1] > 99)).convert(mode)
    picture.save(tmp_path / "1.png")
    stored = Reference("png", str(tmp_path), "", names=["1.png"], lengths=[(tmp_path / "1.png").stat().st_size])
    stored = stored.replace(source=str(tmp_path.parent), path=tmp_path.name)
    want = np.asarray(picture.convert("RGB"))
    assert_same(LazyArray(stored.replace(shape=[1, 48, 80, 3], dtype="uint8"))[0], want)
    assert_same(LazyArray(stored.replace(shape=[1, 48, 80], dtype="bool", convert="nonzero"))[0], want.any(-1))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:200], lambda data: data[:99] + b"xx" + data[101:], lambda _: b"JFIF"]
)
def test_a_damaged_png_is_named(damage):
    Image.fromarray(FRAMES[0]).save(stream := io.BytesIO(), "PNG")
    with pytest.raises(DataError, match=r"x\.png: .*truncated"):
        png.decode("x.png", damage(stream.getvalue()), (48, 80))


def test_overlapping_windows_and_shared_sources_decode_a_frame_at_most_twice(tmp_path, monkeypatch):
    write_mp4(path := tmp_path / "videos/a.mp4", FRAMES)
    video, want, convert, converted = first(tmp_path, "real")["video"], pyav_frames(path), mp4._rgb, []
    monkeypatch.setattr(mp4, "_rgb", lambda frame: converted.append(frame.pts) or convert(frame))
    for window in [*(np.s_[start : start + 5] for start in range(36)), np.s_[:], np.s_[::-1]]:
        assert_same(video[window], want[window])
    assert len(converted) == len(want) + 5


def test_a_window_resumes_the_nearest_paused_decoder(tmp_path, monkeypatch):
    write_mp4(path := tmp_path / "videos/a.mp4", FRAMES)
    video, want, new_context, made = first(tmp_path, "real")["video"], pyav_frames(path), mp4._new_context, []
    monkeypatch.setattr(mp4, "_new_context", lambda *arguments: made.append(arguments) or new_context(*arguments))
    for start in (24, 12, 0, 26, 14, 2, 16, 4, 28):
        assert_same(video[start : start + 2], want[start : start + 2])
    assert len(made) == 3

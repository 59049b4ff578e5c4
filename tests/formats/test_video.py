"""Videos as people have them: what the ffmpeg command makes of them, damage, the Hub, and what reading costs."""

import re
import subprocess
import threading
from dataclasses import replace

import numpy as np
import pytest

from datasets4d import DataError, HubError
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.mp4 import checks as mp4_checks
from datasets4d.formats.mp4 import decoder as mp4_decoder
from datasets4d.formats.mp4 import survey as mp4_survey
from datasets4d.formats.mp4.index import index_of
from datasets4d.io import Folder
from datasets4d.io.hub_file import HubFile
from datasets4d.runtime import process
from tests.formats import videos
from tests.formats.videos import encoded, lazy_video, sequential, write
from tests.samples import assert_same, first, forget

IRREGULAR = {"h264 with intra refresh", "h264 with intra refresh and B-frames", "mpeg2"}
LARGE = {"count": 60, "size": (192, 320), "crf": "1"}  # too large to be fetched in one request


@pytest.fixture(autouse=True)
def nothing_for_free(monkeypatch):
    """Frames are not kept, and a small file's headers are checked no sooner than a large one's."""
    monkeypatch.setattr(decoded, "capacity", 1000)
    monkeypatch.setattr(mp4_checks, "SMALL", 0)


@pytest.fixture
def sent(monkeypatch):
    """For each packet that goes to a decoder, its number and whether it is skipped."""
    log, send = [], mp4_decoder.Decoder.send

    def logged(decoder, packet):
        if packet is not None:
            log.append((packet.pts, decoder.context.skip_frame == "NONREF"))
        send(decoder, packet)

    monkeypatch.setattr(mp4_decoder.Decoder, "send", logged)
    return log


def assert_is_sequential(video, path):
    """Frames by themselves from the last to the first, and then all."""
    want = np.stack(sequential(path)[0])
    assert video.shape == want.shape
    for frame in range(len(want) - 1, -1, -3):
        assert_same(video[frame], want[frame])
    assert_same(video[:], want)


def run(ffmpeg, folder, line):
    subprocess.run([ffmpeg, "-v", "error", *line.split()], cwd=folder, check=True, capture_output=True)


XVID = "-i in.mp4 -c:v libxvid -bf 2 -g 9 -q:v 4"
JOIN = ["-i in.mp4 -t 0.7 -c copy 1.mp4", "-ss 0.6 -i in.mp4 -c copy 2.mp4", "-f concat -i list -c copy a.mp4"]
RECIPES = {
    "from an AVI": ("h264", ["-i in.mp4 -c copy -bsf:v h264_mp4toannexb b.avi", "-i b.avi -c copy a.mp4"]),
    "from a raw stream": ("hevc with open GOPs", ["-i in.mp4 -c copy b.hevc", "-i b.hevc -c copy a.mp4"]),
    "packed B-frames": ("h264", [f"{XVID} b.avi", "-i b.avi -c copy a.mp4"]),
    "trimmed": ("hevc with open GOPs", ["-ss 0.6 -i in.mp4 -t 0.7 -c copy a.mp4"]),
    "trimmed before a keyframe": ("h264", ["-i in.mp4 -ss 0.2 -c copy -copyinkf a.mp4"]),
    "joined H.264": ("h264 with open GOPs", JOIN),
    "joined HEVC": ("hevc with open GOPs", JOIN),
    "fragmented": ("h264 with open GOPs", ["-i in.mp4 -c copy -movflags empty_moov -frag_duration 200000 a.mp4"]),
    "with sound and cover art": (
        "h264",
        [
            "-f lavfi -i sine=d=2 -i in.mp4 -f lavfi -i color=s=32x32:d=0.04 -map 0 -map 1 -map 2 "
            "-c:v:0 copy -c:v:1 png -disposition:v:1 attached_pic a.mp4"
        ],
    ),
    "VP9 superframes": (
        "h264",
        [f"-i in.mp4 -c:v libvpx-vp9 -g 20 -cpu-used 4 -b:v 50k -pass {n} -y a.mp4" for n in (1, 2)],
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_what_the_ffmpeg_command_makes_is_right_from_disk_and_from_the_hub(ffmpeg, tmp_path, hub, recipe):
    name, lines = RECIPES[recipe]
    write(tmp_path / "in.mp4", encoded(name))
    (tmp_path / "list").write_text("file 1.mp4\nfile 2.mp4\n")
    for line in lines:
        run(ffmpeg, tmp_path, line)
    (tmp_path / "videos").mkdir()
    path = (tmp_path / "a.mp4").rename(tmp_path / "videos/a.mp4")
    for source in (tmp_path, hub.publish(tmp_path)):
        assert_is_sequential(first(source, "real")["video"], path)


@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize(
    "change", [{"crf": "40"}, {"color_range": "pc"}, {"colorspace": "bt709"}, {"pixel_format": "yuv444p"}], ids=str
)
def test_settings_that_change_inside_the_stream(tmp_path, change, repeat):
    movie = videos.joined_in_band(encoded("h264", count=14), encoded("h264", 1, 30, **change), repeat=repeat)
    assert_is_sequential(lazy_video(path := write(tmp_path / "a.mp4", movie)), path)


@pytest.mark.parametrize("name", ["h264", "hevc", "vp9", "mjpeg"])
def test_frames_of_another_size_are_refused_and_the_others_are_right(tmp_path, name):
    movie = videos.joined(encoded(name), encoded(name, 1, 5, (80, 64)))
    video, (want, _) = lazy_video(path := write(tmp_path / "a.mp4", movie)), sequential(path)
    assert video.shape == (45, 64, 96, 3)
    with pytest.raises(DataError, match=r"a\.mp4: frame 42 has the size \(80, 64\), not \(64, 96\)"):
        video[42]
    assert_same(video[30:40], np.stack(want[30:40]))


@pytest.mark.parametrize("name", ["h264", "hevc", "vp9", "av1"])
def test_the_size_is_the_streams_and_not_the_containers(tmp_path, name):
    movie = encoded(name)
    entry = movie.samples[0].description
    wrong = entry[:32] + bytes([1, 0, 0, 200]) + entry[36:]
    path = write(tmp_path / "a.mp4", movie.having(replace(sample, description=wrong) for sample in movie.samples))
    if name in ("h264", "hevc"):
        assert_is_sequential(lazy_video(path), path)
    else:
        with pytest.raises(DataError, match=r"a\.mp4: frame 0 has the size"):
            lazy_video(path)[0]


def test_a_vop_that_is_not_coded_is_no_frame(tmp_path):
    movie = encoded("mpeg4 with B-frames")
    samples = list(movie.samples)
    samples.insert(7, replace(samples[7], data=bytes.fromhex("000001b651cf"), is_key=False))
    path = write(tmp_path / "a.mp4", videos.times_in_decoding_order(movie.having(samples), None, None))
    assert len(sequential(path)[0]) == len(movie.samples)
    assert_is_sequential(lazy_video(path), path)


def test_a_packet_without_a_picture_never_shifts_later_frames(tmp_path):
    movie = encoded("vp9")
    last = movie.samples[11]  # before a keyframe, so that nothing depends on it
    hidden = replace(last, data=bytes([last.data[0] & ~2, *last.data[1:]]))  # without show_frame
    path = write(tmp_path / "a.mp4", movie.having([*movie.samples[:11], hidden, *movie.samples[12:]]))
    with pytest.raises(DataError, match=r"a\.mp4: (its tables list 40 frames|frame \d+ cannot be decoded)"):
        lazy_video(path)[30]


def test_a_failed_read_leaves_the_frames_of_other_gops_right(tmp_path):
    movie = encoded("h264")
    want = np.stack(sequential(write(tmp_path / "whole.mp4", movie))[0])
    for number, damage in enumerate([lambda data: bytes(len(data)), lambda data: data[:40] + bytes(len(data) - 40)]):
        samples = list(movie.samples)
        samples[12] = replace(samples[12], data=damage(samples[12].data))
        video = lazy_video(write(tmp_path / f"{number}.mp4", movie.having(samples)))
        for _ in range(2):
            assert_same(video[2:5], want[2:5])
            with pytest.raises(DataError, match=rf"{number}\.mp4: frame \d+ (is corrupt|cannot be decoded)"):
                video[6:20]
            assert_same(video[30:], want[30:])


@pytest.mark.parametrize("length", [0, 5, 30, 2000, -300, -1])
def test_an_empty_or_truncated_file_is_named(tmp_path, hub, length):
    path = write(tmp_path / "videos/a.mp4", encoded("h264"))
    path.write_bytes(path.read_bytes()[:length])
    for source in (tmp_path, hub.publish(tmp_path)):
        with pytest.raises(DataError, match=r"a\.mp4: (the file is (empty|truncated)|not readable as MP4)"):
            first(source, "real")["video"][:]


def test_a_join_that_loses_frames_is_never_passed_over_on_the_hub(tmp_path, hub):
    movie = encoded("hevc with open GOPs")
    second = movie.having(movie.samples[videos.keys_of(movie)[1] :])
    path = write(tmp_path / "videos/a.mp4", videos.joined(movie, second))
    assert_is_sequential(lazy_video(path), path)
    with pytest.raises(DataError, match=rf"a\.mp4: its tables list \d+ frames, .* gives {len(sequential(path)[0])}"):
        first(hub.publish(tmp_path), "real")["video"][65]


def test_a_decoder_that_begins_midway_knows_the_build_of_x264(tmp_path):
    """FFmpeg decodes 4:4:4 in another way if the first packet names a build before 151."""
    movie = encoded("h264", pixel_format="yuv444p")
    head = replace(movie.samples[0], data=re.sub(rb"core \d{3}", b"core 142", movie.samples[0].data))
    with Folder(str(tmp_path)).open(write(tmp_path / "a.mp4", movie.having([head, *movie.samples[1:]])).name) as file:
        track = index_of(file).track
    assert mp4_decoder._new_context(track, 12, 1).options == {"x264_build": "142"}


def test_the_layout_has_the_exact_rate_whatever_the_case_of_the_name(tmp_path):
    movie = encoded("h264")
    path = write(tmp_path / "a.MP4", videos.retimed(movie, 1001 * videos.ranks(movie)))
    with Folder(str(tmp_path)).open("a.MP4") as file:
        values = MP4.describe(file).values
    assert values["fps"] == 40 * videos.RATE / (39 * 1001 + videos.STEP)
    assert_is_sequential(lazy_video(path), path)


@pytest.mark.parametrize("name", [name for name in videos.ENCODINGS if name not in IRREGULAR])
def test_a_well_formed_video_is_decoded_only_from_the_keyframe_before(tmp_path, monkeypatch, sent, name):
    monkeypatch.setattr(mp4_survey, "probe", None)  # so that a survey would fail
    for change in (videos.no_fault, videos.variable_rate, videos.cut_short, videos.trimmed):
        movie = change(encoded(name), np.random.default_rng(0), name)
        video = lazy_video(path := write(tmp_path / f"{change.__name__}.mp4", movie))
        assert_is_sequential(video, path)
    forget()
    video = lazy_video(tmp_path / "no_fault.mp4")
    sent.clear()
    video[39]
    assert sent[0][0] == videos.keys_of(encoded(name))[-1]


def test_unwanted_frames_that_nothing_depends_on_are_skipped(tmp_path, sent):
    lazy_video(write(tmp_path / "a.mp4", encoded("h264 of one GOP")))[30]
    assert sum(is_skipped for _, is_skipped in sent) == 20


@pytest.mark.parametrize("fault", [videos.times_in_decoding_order, videos.all_keys])
def test_an_irregular_video_is_surveyed_once_for_all_processes(tmp_path, hub, sent, fault):
    path = write(tmp_path / "videos/a.mp4", fault(encoded("h264", **LARGE), None, None))
    repo, want = hub.publish(tmp_path), sequential(path)[0]
    assert_same(first(repo, "real")["video"][30], want[30])
    forget()
    sent.clear()
    assert_same(first(repo, "real")["video"][53], want[53])
    assert min(number for number, _ in sent) == 48


def test_a_well_formed_video_costs_few_bytes_from_the_hub(tmp_path, hub, monkeypatch):
    monkeypatch.setattr(mp4_decoder, "LEAST_READ", 1)
    movie = encoded("h264", **LARGE)
    write(tmp_path / "videos/a.mp4", movie)
    video = first(hub.publish(tmp_path), "real")["video"]
    assert sum(entry["bytes"] for entry in hub.log if entry["kind"] == "cdn") <= 20 << 10
    hub.reset()
    video[48]
    assert hub.reset()["bytes"] == sum(len(sample.data) for sample in movie.samples[48:53])


def test_a_read_that_the_hub_fails_harms_no_later_one_and_no_fork_waits_for_the_hub(tmp_path, hub, monkeypatch):
    monkeypatch.setattr(mp4_decoder, "LEAST_READ", 1)
    monkeypatch.setattr(mp4_decoder, "MOST_READ", 20 << 10)
    path = write(tmp_path / "videos/a.mp4", videos.all_keys(encoded("h264 without B-frames", **LARGE), None, None))
    video, read_into, allowed = first(hub.publish(tmp_path), "real")["video"], HubFile.read_into, []

    def failing(file, start, buffer):
        assert threading.get_ident() not in process._gate().threads
        if not allowed:
            raise HubError("down")
        allowed.pop()
        read_into(file, start, buffer)

    monkeypatch.setattr(HubFile, "read_into", failing)
    for count in range(8):
        allowed[:] = range(count)
        with pytest.raises(HubError):
            video[20:50]
    allowed[:] = range(1000)
    assert_is_sequential(video, path)

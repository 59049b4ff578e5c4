"""Small videos in many codecs, a muxer that writes whatever it is told to, and the faults of real ones."""

import io
import os
import struct
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, groupby

import av
import numpy as np

from datasets4d import LazyArray
from datasets4d.formats.mp4 import MP4
from datasets4d.io import Access, Folder

STEP = 512  # ticks from one frame to the next
RATE = 24 * STEP
X265 = "log-level=none:pools=none:frame-threads=1:scenecut=0"
os.environ.setdefault("SVT_LOG", "0")


def x264(settings, **more):
    return "libx264", {"x264-params": f"scenecut=0:b-adapt=0:{settings}", **more}


ENCODINGS = {
    "h264": x264("keyint=12:bframes=3"),
    "h264 without B-frames": x264("keyint=9:bframes=0"),
    "h264 of one GOP": x264("keyint=99:bframes=5:ref=4"),
    "h264 with open GOPs": x264("keyint=10:bframes=3:open-gop=1"),
    "h264 with intra refresh": x264("keyint=8:bframes=0:ref=1:intra-refresh=1"),
    "h264 with intra refresh and B-frames": x264("keyint=8:bframes=2:ref=1:intra-refresh=1"),
    "h264 in slices": x264("keyint=12:bframes=2:slices=2:repeat-headers=1:cqm=jvt:aud=1"),
    "h264 interlaced": x264("keyint=12:bframes=2:interlaced=1"),
    "h264 of keyframes": x264("keyint=1"),
    "hevc": ("libx265", {"x265-params": f"{X265}:keyint=12:bframes=3:open-gop=0"}),
    "hevc with open GOPs": ("libx265", {"x265-params": f"{X265}:keyint=10:bframes=3:b-adapt=0"}),
    "hevc without B-frames": ("libx265", {"x265-params": f"{X265}:keyint=8:bframes=0:repeat-headers=1"}),
    "hevc with RADL": ("libx265", {"x265-params": f"{X265}:keyint=9:min-keyint=9:open-gop=0:radl=2:b-adapt=0"}),
    "mpeg4": ("mpeg4", {"g": "9"}),
    "mpeg4 with B-frames": ("mpeg4", {"g": "9", "bf": "2"}),
    "vp9": ("libvpx-vp9", {"g": "12", "cpu-used": "5"}),
    "av1": ("libsvtav1", {"g": "17", "preset": "12", "svtav1-params": "lp=1"}),
    "mjpeg": ("mjpeg", {"pixel_format": "yuvj420p"}),
    "mpeg2": ("mpeg2video", {"g": "9", "bf": "2"}),
}


@dataclass(frozen=True)
class Sample:
    data: bytes
    pts: int
    is_key: bool
    description: bytes  # the entry of the `stsd` box


@dataclass(frozen=True)
class Movie:
    samples: tuple[Sample, ...]
    edits: tuple[tuple[int, int], ...] = ()  # the (start, duration) of each part that is shown
    matrix: tuple[float, ...] = (1, 0, 0, 1)
    movie_matrix: tuple[float, ...] = (1, 0, 0, 1)

    def having(self, samples):
        return replace(self, samples=tuple(samples))


def pictures(count, size=(64, 96), seed=0):
    """Coloured squares that slide, so that no two frames are alike and each is predicted from others."""
    squares = np.random.default_rng(seed).integers(0, 256, (size[0] // 8, size[1] // 8, 3), np.uint8)
    return [np.roll(squares.repeat(8, 0).repeat(8, 1), t, 1) for t in range(count)]


@cache
def encoded(name, seed=0, count=40, size=(64, 96), **options):
    codec, settings = ENCODINGS[name]
    settings = {"threads": "1", **settings, **options}
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as out:
        stream = out.add_stream(codec, rate=24, options=settings)
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.pix_fmt = settings.get("pixel_format", "yuv420p")
        for picture in pictures(count, size, seed):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        out.mux(stream.encode())
    return demuxed(buffer.getvalue())


def demuxed(data):
    start = data.rindex(b"stsd") + 12
    description = data[start : start + int.from_bytes(data[start : start + 4])]
    with av.open(io.BytesIO(data)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        times = [round(packet.pts * packet.time_base * RATE) for packet in packets]
        return Movie(tuple(Sample(bytes(p), t, p.is_keyframe, description) for p, t in zip(packets, times)))


def box(kind, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), kind.encode()) + content


def table(kind, rows):
    return box(kind, struct.pack(">II", 0, len(rows)), *(struct.pack(f">{len(row)}i", *row) for row in rows))


def packed_matrix(matrix):
    a, b, c, d = (round(65536 * value) for value in matrix)
    return struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30)


def muxed(movie):
    """The bytes of an MP4 with a chunk for each sample."""
    samples, start = movie.samples, min(sample.pts for sample in movie.samples)
    times = [sample.pts - start for sample in samples]
    decoding = sorted(times)
    delay = max(dts - pts for dts, pts in zip(decoding, times))
    durations = np.diff(decoding, append=decoding[-1] + STEP).tolist()
    edits = [(length, at + delay, 1 << 16) for at, length in movie.edits or [(0, sum(durations))]]
    descriptions = [description for description, _ in groupby(sample.description for sample in samples)]
    changes = accumulate(n == 0 or s.description != samples[n - 1].description for n, s in enumerate(samples))
    head = box("ftyp", b"isom", bytes(4), b"isom")
    offsets = accumulate([len(head) + 8, *(len(sample.data) for sample in samples[:-1])])
    keys = [(number,) for number, sample in enumerate(samples, 1) if sample.is_key]
    tables = box(
        "stbl",
        box("stsd", struct.pack(">II", 0, len(descriptions)), *descriptions),
        table("stts", [(1, duration) for duration in durations]),
        table("ctts", [(1, pts + delay - dts) for dts, pts in zip(decoding, times)]) if delay else b"",
        table("stss", keys) if len(keys) < len(samples) else b"",
        table("stsc", [(number, 1, int(index)) for number, index in enumerate(changes, 1)]),
        box("stsz", struct.pack(f">III{len(samples)}I", 0, 0, len(samples), *(len(s.data) for s in samples))),
        table("stco", [(offset,) for offset in offsets]),
    )
    timing = struct.pack(">12xII", RATE, sum(durations))
    media = box("mdia", box("mdhd", timing, bytes(4)), box("hdlr", bytes(8), b"vide", bytes(13)), box("minf", tables))
    track_header = box("tkhd", struct.pack(">I8xI24x", 3, 1), packed_matrix(movie.matrix), bytes(8))
    track = box("trak", track_header, box("edts", table("elst", edits)), media)
    header = box("mvhd", timing, bytes(16), packed_matrix(movie.movie_matrix), bytes(28))
    return head + box("mdat", *(sample.data for sample in samples)) + box("moov", header, track)


def write(path, movie):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(muxed(movie))
    return path


def sequential(path):
    """The oracle: each picture that PyAV gives from the start of the file, and whether it calls any corrupt."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        frames = list(container.decode(video=0))
    return [frame.to_ndarray(format="rgb24", threads=1) for frame in frames], any(f.is_corrupt for f in frames)


def lazy_video(path, source=None, **fields):
    source = source or Folder(str(path.parent))
    with source.open(path.name) as file:
        fields = {"shape": MP4.describe(file).arrays[""].shape, **fields}
        return LazyArray(
            MP4.reference(source.uri, path.name, size=file.size, dtype="uint8", **fields), access=Access.grant()
        )


# Faults. Each takes a movie, a random generator and the name of the movie's encoding.


def retimed(movie, times):
    return movie.having(replace(sample, pts=int(pts)) for sample, pts in zip(movie.samples, times))


def ranks(movie):
    return np.argsort(np.argsort([sample.pts for sample in movie.samples], kind="stable"))


def flagged(movie, flags):
    return movie.having(replace(sample, is_key=bool(flag)) for sample, flag in zip(movie.samples, flags))


def keys_of(movie):
    return [number for number, sample in enumerate(movie.samples) if sample.is_key]


def evenly_timed(movie):
    return retimed(movie, STEP * ranks(movie))


def joined(first, second):
    shift = max(sample.pts for sample in first.samples) + STEP - min(sample.pts for sample in second.samples)
    return first.having([*first.samples, *(replace(sample, pts=sample.pts + shift) for sample in second.samples)])


def parameter_sets(description):
    """Those of an H.264 sample description, as they would stand in a packet."""
    at, units = description.index(b"avcC") + 9, b""
    for _ in ("SPS", "PPS"):
        length = int.from_bytes(description[at + 1 : at + 3])
        units += length.to_bytes(4) + description[at + 3 : at + 3 + length]
        at += 3 + length
    return units


def without_vui(description):
    """The H.264 sample description, with its SPS ended before the VUI and filled up with zeros."""
    at = description.index(b"avcC") + 12
    length = int.from_bytes(description[at - 2 : at])
    bits = "".join(f"{byte:08b}" for byte in description[at : at + length])
    position = 32
    for field in "eeee11eeee1ee111":  # those of x264's High profile: Exp-Golomb numbers, and flags
        position += 2 * (bits.index("1", position) - position) + 1 if field == "e" else 1
    shortened = int(f"{bits[:position]}01".ljust(len(bits), "0"), 2).to_bytes(length)
    return description[:at] + shortened + description[at + length :]


def joined_in_band(first, second, *, repeat):
    """The second's settings are in its first packet, or in each of its keyframes, and not in the container."""
    samples = [
        replace(sample, data=parameter_sets(sample.description) + sample.data)
        if sample.is_key and (repeat or number == 0)
        else sample
        for number, sample in enumerate(second.samples)
    ]
    return joined(first, second.having(replace(s, description=first.samples[0].description) for s in samples))


def no_fault(movie, rng, name):
    return movie


def times_in_decoding_order(movie, rng, name):
    return retimed(movie, STEP * np.arange(len(movie.samples)))


def variable_rate(movie, rng, name):
    return retimed(movie, np.cumsum(rng.integers(100, 2000, len(movie.samples)))[ranks(movie)])


def swapped_times(movie, rng, name):
    times, at = [sample.pts for sample in movie.samples], rng.integers(len(movie.samples) - 1)
    times[at], times[at + 1] = times[at + 1], times[at]
    return retimed(movie, times)


def duplicate_times(movie, rng, name):
    times, at = [sample.pts for sample in movie.samples], rng.integers(len(movie.samples) - 1)
    times[at + 1] = times[at]
    return retimed(movie, times)


def all_keys(movie, rng, name):
    return flagged(movie, [True] * len(movie.samples))


def false_keys(movie, rng, name):
    return flagged(movie, [sample.is_key or rng.random() < 0.2 for sample in movie.samples])


def missing_keys(movie, rng, name):
    return flagged(movie, [sample.is_key and rng.random() < 0.5 for sample in movie.samples])


def trimmed(movie, rng, name):
    return replace(movie, edits=((STEP * int(rng.integers(14)), STEP * int(rng.integers(8, 26))),))


def edited_twice(movie, rng, name):
    return replace(movie, edits=tuple((STEP * int(rng.integers(14)), STEP * int(rng.integers(4, 12))) for _ in "ab"))


def cut_at_a_key(movie, rng, name):
    return movie.having(movie.samples[rng.choice([0, *keys_of(movie)[1:3]]) :])


def cut_anywhere(movie, rng, name):
    return movie.having(movie.samples[rng.integers(1, 9) :])


def cut_short(movie, rng, name):
    return movie.having(movie.samples[: -rng.integers(1, 9)])


def joined_cuts(movie, rng, name):
    second = cut_at_a_key(encoded(name, int(rng.integers(2))), rng, name)
    return joined(cut_short(movie, rng, name), second)


def joined_evenly(movie, rng, name):
    return evenly_timed(joined_cuts(movie, rng, name))


def lost_packet(movie, rng, name):
    at = rng.integers(1, len(movie.samples))
    return movie.having(movie.samples[:at] + movie.samples[at + 1 :])


def second_description(movie, rng, name):
    quality = {"crf": "35"} if ENCODINGS[name][0].startswith("lib") else {"qmin": "9"}
    return joined(movie, encoded(name, 1, 14, colorspace="bt709", color_range="pc", **quality))


def unstated_reordering(movie, rng, name):
    """Many H.264 encoders write no VUI, so the decoder has to find out how many pictures to hold back."""
    if name not in ("h264", "h264 of one GOP", "h264 with open GOPs"):
        return movie
    return movie.having(replace(sample, description=without_vui(sample.description)) for sample in movie.samples)


FAULTS = [
    no_fault,
    times_in_decoding_order,
    variable_rate,
    swapped_times,
    duplicate_times,
    all_keys,
    false_keys,
    missing_keys,
    trimmed,
    edited_twice,
    cut_at_a_key,
    cut_anywhere,
    cut_short,
    joined_cuts,
    joined_evenly,
    lost_packet,
    second_description,
    unstated_reordering,
]

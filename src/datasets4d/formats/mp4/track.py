"""What an MP4's tables say about its video, found without reading any packet. The stream may contradict it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

import av

from datasets4d.formats.mp4.boxes import Skeleton
from datasets4d.io import File
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork

PROBED_PACKETS, PROBED_BYTES = 32, 16 << 20  # more than FFmpeg decodes to find a stream's settings

# Before 19, PyAV refuses a file whose title or other tags are not UTF-8, unless it is told not to.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
_TABLES_ONLY = {"probesize": "32", "fflags": "+noparse+nofillin", "codec_whitelist": "none"}


class Packet(NamedTuple):
    """One sample of the track, which is usually one coded picture."""

    offset: int
    length: int
    pts: int  # its presentation time
    is_key: bool
    is_shown: bool  # false where an edit list cuts it


@dataclass
class Track:
    """A video's packets, and the settings of its decoder."""

    codec: str
    decoder: str
    tag: str  # the four characters that name the codec in the file
    is_intra_only: bool
    height: int  # this and the width are 0 where the demuxer leaves them to the decoder
    width: int
    rate: str | None  # frames a second, as a fraction
    matrix: list[int]  # see `orientation_of`
    colour: list[int]  # FFmpeg's colour space and range
    reorder_depth: int  # how many pictures the decoder holds back, where the stream does not say
    description_count: int
    extradata: list[tuple[int, str]]  # each time that it changes, the packet's number and the bytes in hexadecimal
    packets: list[Packet]  # in decoding order
    ranks: list[int]  # each packet's place in the order of the times
    shown: list[int]  # the packets that are shown, in that order
    # `check_track` fills in these two.
    options: dict[str, str] = field(default_factory=dict)  # for a decoder that has not seen the first packet
    unchecked: list[int] = field(default_factory=list)  # of a remote file, the packets for `check_before`

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """A track from the disk cache."""
        track = cls(**stored)
        track.packets = [Packet(*packet) for packet in stored["packets"]]
        return track

    def extradata_at(self, number: int) -> bytes:
        """That of the sample description which the packet is under."""
        return bytes.fromhex(next(text for first, text in reversed(self.extradata) if first <= number))


def read_track(skeleton: Skeleton) -> Track:
    """The file's first video."""
    name = skeleton.file.name
    if not skeleton.file.size:
        raise DataError(f"{name}: the file is empty")
    with _opened(skeleton, _TABLES_ONLY) as container:
        stream = first_video(name, container)
        context = stream.codec_context
        packets, extradata = _demux(name, container, stream)
        by_time = sorted(range(len(packets)), key=lambda number: packets[number].pts)
        rate = stream.average_rate
        return Track(
            codec=context.codec.canonical_name,
            decoder=context.name,
            tag=context.codec_tag,
            is_intra_only=context.codec.intra_only,
            rate=f"{rate.numerator}/{rate.denominator}" if rate else None,
            matrix=skeleton.display_matrix(stream.id),
            description_count=skeleton.description_count(stream.id),
            extradata=extradata,
            packets=packets,
            ranks=sorted(range(len(packets)), key=by_time.__getitem__),
            shown=[number for number in by_time if packets[number].is_shown],
            **_settings(context),
        )


def probe(file: File, track: Track) -> dict[str, Any]:
    """The fields of the track that FFmpeg corrects by decoding a few packets, before it gives the first picture."""
    with probed_stream(file, track) as stream:
        context = stream.codec_context
        extradata = track.extradata_at(0) or context.extradata or b""  # FFmpeg looks for it in the packets
        return _settings(context) | {"extradata": [(0, extradata.hex()), *track.extradata[1:]]}


@contextmanager
def probed_stream(file: File, track: Track) -> Iterator[Any]:
    """PyAV's video stream, once FFmpeg has looked at the first packets. No others are fetched."""
    first = track.packets[:PROBED_PACKETS]
    start = min(packet.offset for packet in first)
    stop = max(packet.offset + packet.length for packet in first)
    skeleton = Skeleton(file)
    skeleton.reveal(start, min(stop, start + PROBED_BYTES))
    with no_fork(), _opened(skeleton, {"codec_whitelist": track.decoder}) as container:
        yield first_video(file.name, container)


@contextmanager
def _opened(skeleton: Skeleton, options: dict[str, str]) -> Iterator[Any]:
    with (
        as_data_error(skeleton.file.name, "not readable as MP4", av.FFmpegError, OSError),
        av.open(skeleton, "r", format="mp4", container_options=options, **ANY_TAGS) as container,
    ):
        yield container


def _settings(context: Any) -> dict[str, Any]:
    return {
        "height": context.height,
        "width": context.width,
        "colour": [context.colorspace, context.color_range],
        "reorder_depth": context.reorder_depth,
    }


def first_video(name: str, container: Any) -> Any:
    """The first video stream that is no cover picture."""
    videos = (stream for stream in container.streams.video if not _is_cover_art(stream))
    stream = next(videos, None)
    if stream is None or stream.codec_context is None:
        raise DataError(f"{name}: it holds no video that can be decoded")
    limits.check(name, "the video", stream.frames, limits.FRAMES, "frames")
    return stream


def _is_cover_art(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def _demux(name: str, container: Any, stream: Any) -> tuple[list[Packet], list[tuple[int, str]]]:
    packets: list[Packet] = []
    extradata = [(0, (stream.codec_context.extradata or b"").hex())]
    filled = (packet for packet in container.demux(stream) if packet.size)
    for packet in islice(filled, limits.FRAMES + 1):  # fragments and edit lists add to the stated count
        if packet.has_sidedata("new_extradata"):
            extradata.append((len(packets), bytes(packet.get_sidedata("new_extradata")).hex()))
        packets.append(Packet(packet.pos, packet.size, packet.pts or 0, packet.is_keyframe, not packet.is_discard))
    limits.check(name, "the video", len(packets), limits.FRAMES, "frames")
    if not any(packet.is_shown for packet in packets):
        raise DataError(f"{name}: the video has no frames")
    return packets, extradata

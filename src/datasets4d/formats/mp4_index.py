"""The packets of an MP4's video, found without reading any of them."""

import io
import struct
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import av

from datasets4d.io import File
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork

# Before 19, PyAV refuses a file whose title or other tags are not UTF-8, unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}


class Packet(NamedTuple):
    """One coded frame."""

    offset: int
    length: int
    pts: int  # its presentation time
    is_key: bool
    is_shown: bool  # false where an edit list cuts it


@dataclass
class VideoIndex:
    """All that decoding needs besides the packets' bytes."""

    shape: list[int]  # (T, H, W, 3)
    fps: float | None
    codec: str
    extradata: str  # in hexadecimal
    colour: list[int]  # FFmpeg's colour space and range
    packets: list[Packet]  # in the file's order
    times: list[int]  # the presentation time of each frame

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """An index from the disk cache."""
        index = cls(**stored)
        index.packets = [Packet(*packet) for packet in stored["packets"]]
        return index


class _Skeleton(FileStream):
    """The file with zeros in place of its media, so that demuxing it costs only its tables."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        media, at = [], 0
        self._media: list[tuple[int, int]] = []
        while at + 8 <= file.size:
            head = self.read_at(at, 16).ljust(16, b"\0")
            size, kind, large = struct.unpack(">I4sQ", head)
            header, size = (16, large) if size == 1 else (8, size or file.size - at)
            if size < header or not kind.isascii():
                break
            if at + size > file.size and kind in (b"mdat", b"moov", b"moof"):
                file.require(at + size)
            if kind == b"mdat":
                media.append((at + header, at + size))
            at += size
        self._media = media

    def read(self, size: int | None = -1) -> bytes:
        return io.RawIOBase.read(self, -1 if size is None else size) or b""  # through `readinto`

    def readinto(self, buffer: Any) -> int:
        at, out = self.tell(), memoryview(buffer)
        following = bisect_right(self._media, at, key=lambda span: span[1])
        start, stop = self._media[following] if following < len(self._media) else (self.file.size, self.file.size)
        if at < start:
            return super().readinto(out[: start - at])
        count = max(0, min(len(out), stop - at))
        out[:count] = bytes(count)
        self.seek(at + count)
        return count


def read_packet(data: Any) -> av.Packet:
    """A copy, since FFmpeg needs the padding that its own allocation has."""
    packet = av.Packet(len(data))
    packet.update(data)
    return packet


def index_of(file: File) -> VideoIndex:
    """The index of the file's first video."""
    return file.cached("mp4", _read_index, VideoIndex.from_json)


def _read_index(file: File) -> VideoIndex:
    skeleton = _Skeleton(file)
    options = {"probesize": "32", "fflags": "+noparse+nofillin", "codec_whitelist": "none"}
    with (
        as_data_error(file.name, "not readable as MP4", av.FFmpegError, OSError),
        av.open(skeleton, "r", format="mp4", container_options=options, **_ANY_TAGS) as container,
    ):
        if not container.streams.video or (codec := container.streams.video[0].codec_context) is None:
            raise DataError(f"{file.name}: it holds no video that can be decoded")
        stream = container.streams.video[0]
        limits.check(file.name, "the video", stream.frames, limits.FRAMES, "frames")
        demuxed: Any = container.demux(stream)
        packets = [
            Packet(packet.pos, packet.size, packet.pts, packet.is_keyframe, not packet.is_discard)
            for packet in demuxed
            if packet.size
        ]
        times = sorted(packet.pts for packet in packets if packet.is_shown and packet.pts is not None)
        if not times or len(set(times)) < sum(packet.is_shown for packet in packets):
            raise DataError(f"{file.name}: the video has no frames, or its frames have no distinct times")
        sized: Any = codec
        if not codec.width:  # for MPEG-4 Part 2 the demuxer leaves the size to the decoder
            sized = av.CodecContext.create(codec.name, "r")
            sized.extradata, sized.thread_count = codec.extradata, 1
            first = read_packet(file.read(packets[0].offset, packets[0].offset + packets[0].length))
            with no_fork():
                sized.decode(first)
        shape = [len(times), sized.height, sized.width, 3]
        limits.check_frames(file.name, shape, "uint8")
        fps = float(stream.average_rate) if stream.average_rate else None
        colour = [codec.colorspace, codec.color_range]
        return VideoIndex(shape, fps, codec.name, (codec.extradata or b"").hex(), colour, packets, times)

"""FFmpeg's decoder, fed with an MP4's packets by range, and kept paused between reads."""

import threading
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from datasets4d.formats.memory import paused_decoders
from datasets4d.formats.mp4.track import Track
from datasets4d.io import File
from datasets4d.io.spill import fetched_once
from datasets4d.runtime.process import no_fork

LEAST_READ, MOST_READ = 256 << 10, 16 << 20  # bytes of packets in one read
REORDER = 4  # packets that a decoder usually wants after a frame's own before it gives the frame

DECODERS_PER_VIDEO = 4  # shuffled windows then resume nearby, and seldom return to a keyframe
DECODER_BYTES = 1 << 20  # what FFmpeg holds for a video of any size, besides its reference frames

_local = threading.local()


class Picture(NamedTuple):
    """A decoded frame, as stored."""

    pixels: np.ndarray  # (H, W, 3) uint8
    is_turned: bool  # whether the stream, and not the container, asks for a rotation


class Decoder:
    """Turns packets into pictures, and remembers where it stopped. A picture's `pts` is its packet's number."""

    def __init__(self, track: Track, threads: int = 1) -> None:
        self.track, self.threads = track, threads
        self.context: Any = None
        self.next, self.given = -1, -1  # the packet to send, and the last frame returned
        self._ready: deque[Any] = deque()
        self._start, self._data = 0, bytearray()
        self._changes = {number for number, _ in track.extradata[1:]}

    @property
    def nbytes(self) -> int:
        """An estimate of its memory. x264's default streams take about 26 bytes a pixel in reference frames."""
        return DECODER_BYTES + 26 * self.context.height * self.context.width + len(self._data)

    def frames(self, file: File, wanted: Sequence[int]) -> Iterator[Picture]:
        """The frames with these rising numbers."""
        raise NotImplementedError

    def enter(self, number: int, *, anew: bool = False) -> None:
        """Go on from this packet. Only `anew` forgets the settings that earlier packets have changed."""
        self._ready.clear()
        with no_fork():
            if anew or self.context is None:
                self.context = _new_context(self.track, number, self.threads)
            else:
                self.context.flush_buffers()
        self.next = number

    def close(self) -> None:
        """Free FFmpeg's decoder and its threads now, and not when a traceback lets go of them."""
        self._ready.clear()
        self.context = None

    def pull(self, file: File, until: int) -> Any:
        """The next picture, or None after the last. Bytes are fetched up to about the packet `until`."""
        while not self._ready and self.next <= len(self.track.packets):
            packet = self._packet(file, self.next, until) if self.next < len(self.track.packets) else None
            self.send(packet)
        return self._ready.popleft() if self._ready else None

    def send(self, packet: av.Packet | None) -> None:
        """Decode the next packet. None stands for the end of the file."""
        self.next += 1
        with no_fork():
            self._ready.extend(self.context.decode(packet))

    def _packet(self, file: File, number: int, until: int) -> av.Packet:
        offset, length, _, is_key, _ = self.track.packets[number]
        self._fetch(file, number, until)
        packet = padded(memoryview(self._data)[offset - self._start :][:length])
        packet.pts, packet.is_keyframe = number, is_key
        if number in self._changes:
            _attach_extradata(packet, self.track.extradata_at(number))
        return packet

    def _fetch(self, file: File, number: int, until: int) -> None:
        """Have the packet's bytes at hand, and with them those that will soon be needed."""
        packets = self.track.packets
        offset, length = packets[number][:2]
        if not self._start <= offset <= offset + length <= self._start + len(self._data):
            furthest = packets[min(until + REORDER, len(packets) - 1)]
            far = furthest.offset + furthest.length
            stop = min(max(far, offset + LEAST_READ), offset + MOST_READ, file.size)
            self._start, self._data = offset, fetched_once(file).read(offset, max(stop, offset + length))

    def _fetched(self, offset: int, length: int) -> bytes:
        start = offset - self._start
        return bytes(self._data[start : start + length])

    @staticmethod
    def converted(frame: Any) -> Picture:
        """The picture in RGB."""
        return Picture(_rgb(frame), frame.rotation != 0)


def padded(data: Any) -> av.Packet:
    """A copy of the bytes, since FFmpeg needs the padding that its own allocation has."""
    packet = av.Packet(len(data))
    packet.update(data)
    return packet


def _new_context(track: Track, number: int, threads: int) -> Any:
    context: Any = av.CodecContext.create(track.decoder, "r")
    context.extradata = track.extradata_at(number) or None
    context.codec_tag = track.tag
    context.height, context.width = track.height, track.width
    context.colorspace, context.color_range = track.colour
    context.reorder_depth = track.reorder_depth
    context.options = dict(track.options)
    context.thread_count, context.thread_type = threads, "AUTO"
    return context


def _attach_extradata(packet: av.Packet, extradata: bytes) -> None:
    """Announce a new sample description to the decoder, as the demuxer does."""
    packets: Any = av.packet
    side_data = packets.PacketSideData(packets.packet_sidedata_type_from_literal("new_extradata"), len(extradata))
    side_data.update(extradata)
    packet.set_sidedata(side_data)


def _rgb(frame: av.VideoFrame) -> np.ndarray:
    """With threads, the converter would hang a forked child. Making one costs more than using it."""
    if not hasattr(_local, "converter"):
        _local.converter = VideoReformatter()
    with no_fork():
        return _local.converter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def resume(video: Hashable, frame: int) -> Decoder | None:
    """The paused decoder that has the shortest way to the frame, if one is before it."""
    paused = paused_decoders.pop(video) or []
    before = [decoder for decoder in paused if decoder.given < frame]
    nearest = max(before, key=lambda decoder: decoder.given, default=None)
    _keep(video, [decoder for decoder in paused if decoder is not nearest])
    return nearest


def pause(video: Hashable, decoder: Decoder) -> None:
    """Keep a decoder that has no threads for a later read."""
    paused = sorted(paused_decoders.pop(video) or [], key=lambda other: other.given)
    _keep(video, [decoder, *paused[: DECODERS_PER_VIDEO - 1]])  # one that is far along is the least useful


def _keep(video: Hashable, decoders: list[Decoder]) -> None:
    while sum(decoder.nbytes for decoder in decoders) > paused_decoders.capacity:
        decoders.pop()
    if decoders:
        paused_decoders.put(video, decoders, sum(decoder.nbytes for decoder in decoders))

"""MP4 frames by number, in any order. A frame is known by its presentation time, never by counting or seeking."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from datasets4d.formats.memory import MEMORY_BYTES, decoded
from datasets4d.formats.mp4_index import VideoIndex, read_packet
from datasets4d.io import File
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork
from datasets4d.runtime.threads import cores, parallel_map

LEAST_READ, MOST_READ = 256 << 10, 16 << 20  # bytes of packets in one read
PAGE_BYTES = 12 << 20
REORDER = 4  # packets that a decoder usually wants after a frame's own before it gives the frame

DECODERS_PER_VIDEO = 4  # shuffled windows then resume nearby, and seldom return to a keyframe
DECODER_BYTES = 1 << 20  # what FFmpeg holds for a video of any size, besides its reference frames

_decoders = Cache(MEMORY_BYTES // 2)  # for each video, those that have stopped in the middle of it
_requested = Cache(8 << 20)  # for each video, which frames have been asked for
_local = threading.local()


def _new_context(video: VideoIndex, threads: int) -> Any:
    context: Any = av.CodecContext.create(video.codec, "r")
    context.extradata = bytes.fromhex(video.extradata) or None
    context.height, context.width = video.shape[1:3]
    context.colorspace, context.color_range = video.colour
    context.thread_count, context.thread_type = threads, "AUTO"
    return context


class _Decoder:
    """A decoder that remembers where it stopped, so that the next frames cost no return to a keyframe."""

    def __init__(self, video: VideoIndex, threads: int) -> None:
        self.packets, self.times = video.packets, video.times
        self.number = {packet.pts: number for number, packet in enumerate(self.packets)}
        self.keys = sorted((packet.pts, number) for number, packet in enumerate(self.packets) if packet.is_key)
        self.context = _new_context(video, threads)
        self.may_skip = video.codec == "h264"
        self.next, self.given = -1, -1  # the packet to send, and the last frame returned
        self.entered = 0  # the time of the keyframe that decoding began at
        self.ready: deque[av.VideoFrame] = deque()
        self.start, self.data = 0, bytearray()

    @property
    def nbytes(self) -> int:
        """An estimate of its memory. x264's default streams take about 26 bytes a pixel in reference frames."""
        return DECODER_BYTES + 26 * self.context.height * self.context.width + len(self.data)

    def frames(self, file: File, wanted: Sequence[int]) -> Iterator[av.VideoFrame]:
        """The frames with these rising numbers."""
        needed = {self.times[frame] for frame in wanted}
        last = self.times[wanted[-1]]
        for frame in wanted:
            pts = self.times[frame]
            keys_before = bisect_right(self.keys, (pts, len(self.packets)))
            key = self.keys[keys_before - 1][1] if keys_before else 0
            if frame <= self.given or key > self.next:
                self.context.flush_buffers()
                self.ready.clear()
                self.next, self.entered = key, self.packets[key].pts
            with as_data_error(file.name, f"frame {frame} cannot be decoded", av.FFmpegError):
                while not self.ready or self.ready[0].pts != pts:
                    if self.ready:
                        self.ready.popleft()
                    elif self.next > len(self.packets):
                        raise DataError(f"{file.name}: frame {frame} cannot be decoded")
                    else:
                        self._send(file, needed, last, self.number[last if len(needed) > REORDER else pts])
            self.given = frame
            yield self.ready.popleft()

    def _send(self, file: File, needed: set[int], last: int, until: int) -> None:
        packet = None
        if self.next < len(self.packets):
            offset, length, pts, _, _ = self.packets[self.next]
            if not self.start <= offset <= offset + length <= self.start + len(self.data):
                furthest = self.packets[min(until + REORDER, len(self.packets) - 1)]
                far = furthest.offset + furthest.length
                stop = min(max(far, offset + LEAST_READ), offset + MOST_READ, file.size)
                self.start, self.data = offset, file.read(offset, max(stop, offset + length))
            packet = read_packet(memoryview(self.data)[offset - self.start :][:length])
            packet.pts = pts
            if self.may_skip:  # an unwanted frame that no other is predicted from need not be decoded
                self.context.skip_frame = "NONREF" if pts < last and pts not in needed else "DEFAULT"
        self.next += 1
        with no_fork():
            pictures = self.context.decode(packet)
        for picture in pictures:
            # FFmpeg paints over damage, and later frames inherit it. Frames shown before the keyframe are not used.
            if picture.is_corrupt and picture.pts >= self.entered:
                raise DataError(f"{file.name}: frame {bisect_left(self.times, picture.pts)} is corrupt")
            self.ready.append(picture)


def _rgb(frame: av.VideoFrame) -> np.ndarray:
    """With threads, the converter would hang a forked child. Making one costs more than using it."""
    if not hasattr(_local, "converter"):
        _local.converter = VideoReformatter()
    with no_fork():
        return _local.converter.reformat(frame, format="rgb24", threads=1).to_ndarray()


class _FrameCache:
    """A video's decoded frames in the process's memory, for the clips and cases that share them.

    They lie in pages of several frames: NumPy backs large arrays with huge pages, which are far cheaper to touch.
    """

    def __init__(self, file: File, shape: Sequence[int], wanted: Sequence[int]) -> None:
        self.identity, self.frame_shape = file.identity, shape[1:]
        self.step = min(shape[0], -(-PAGE_BYTES // math.prod(shape[1:])))
        # Caching a frame costs half as much as decoding it, so a short window is cached on its second read.
        asked = _requested.cached(file.identity, lambda: np.zeros(shape[0], bool), lambda asked: 200 + len(asked))
        likely = len(wanted) > shape[0] // 2 or asked[wanted].any()
        asked[wanted] = True
        self.worth = likely and math.prod(shape) <= decoded.capacity  # a longer video would only push out its own start

    def get(self, frame: int) -> np.ndarray | None:
        pixels, filled = decoded.get((self.identity, frame // self.step)) or (None, ())
        return pixels[frame % self.step] if pixels is not None and frame in filled else None

    def put(self, frame: int, picture: np.ndarray) -> None:
        if self.worth:
            page: tuple[np.ndarray, set[int]] = decoded.cached(
                (self.identity, frame // self.step),
                lambda: (np.empty((self.step, *self.frame_shape), np.uint8), set()),
                lambda page: page[0].nbytes,
            )
            page[0][frame % self.step] = picture
            page[1].add(frame)


def read_frames(file: File, video: VideoIndex, frames: Sequence[int], out: np.ndarray) -> None:
    """Decode the `frames` into `out`."""
    cache = _FrameCache(file, video.shape, frames)
    copies = []  # where each cached frame goes
    places = defaultdict(list)  # the positions in `out` of each other frame
    for position, frame in enumerate(frames):
        if (pixels := cache.get(frame)) is None:
            places[frame].append(position)
        else:
            copies.append((out[position], pixels))
    parallel_map(lambda pair: np.copyto(*pair), copies)
    if places:
        _decode(file, video, places, out, cache)


def _decode(file: File, video: VideoIndex, places: dict[int, list[int]], out: np.ndarray, cache: _FrameCache) -> None:
    wanted, count = sorted(places), video.shape[0]
    decoder = _take_decoder(file, wanted[0])
    # A forked child would hang when it freed a cached decoder that has threads, so
    # one is used only where there is nothing to resume.
    whole = decoder is None and wanted[-1] - wanted[0] > count // 2
    threads = min(cores() + 1, 16) if whole and cores() > 1 else 1  # FFmpeg's own choice: one is always waiting
    decoder = decoder or _Decoder(video, threads)
    try:
        for frame, picture in zip(wanted, decoder.frames(file, wanted)):
            pixels = _rgb(picture)
            if pixels.shape != out.shape[1:]:
                raise DataError(f"{file.name}: frame {frame} has the shape {pixels.shape}, not {out.shape[1:]}")
            for position in places[frame]:
                out[position] = pixels
            cache.put(frame, pixels)
    finally:
        if threads > 1:
            decoder.context = None
    if threads == 1 and wanted[-1] < count - 1:
        paused = sorted(_decoders.pop(file.identity) or [], key=lambda other: other.given)
        _pause(file, [decoder, *paused[: DECODERS_PER_VIDEO - 1]])  # one that is far along is the least useful


def _take_decoder(file: File, frame: int) -> _Decoder | None:
    """The paused decoder that has the shortest way to the frame, if one is before it."""
    paused = _decoders.pop(file.identity) or []
    before = [decoder for decoder in paused if decoder.given < frame]
    nearest = max(before, key=lambda decoder: decoder.given, default=None)
    _pause(file, [decoder for decoder in paused if decoder is not nearest])
    return nearest


def _pause(file: File, decoders: list[_Decoder]) -> None:
    while sum(decoder.nbytes for decoder in decoders) > _decoders.capacity:
        decoders.pop()
    if decoders:
        _decoders.put(file.identity, decoders, sum(decoder.nbytes for decoder in decoders))

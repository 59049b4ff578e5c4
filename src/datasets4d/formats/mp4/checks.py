"""Comparing an MP4's tables with its stream's headers. A check that fails raises `Irregular`.

A video is regular if each packet gives one picture, the pictures come in the order of their times, and the decoder's
settings never change. Then a frame's number follows from the tables alone.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from functools import partial
from itertools import accumulate, pairwise
from statistics import median_low

from datasets4d.formats.mp4.headers import (
    Av1Parser,
    Header,
    Irregular,
    Mpeg4Parser,
    Parser,
    Read,
    Unparsable,
    Vp9Parser,
    require,
)
from datasets4d.formats.mp4.nal import H264Parser, HevcParser
from datasets4d.formats.mp4.track import Track
from datasets4d.io import File
from datasets4d.io.stream import SMALL, FileStream

PARSERS: dict[str, type[Parser]] = {
    "h264": H264Parser,
    "hevc": HevcParser,
    "vp9": Vp9Parser,
    "av1": Av1Parser,
    "mpeg4": Mpeg4Parser,
}
MOST_REORDER = 16  # pictures that a decoder may hold back
NEAR = 4  # packets between a picture's place in decoding order and its rank, in usual streams
SECTION = 256  # packets whose headers are checked together, when a read passes over them


class HeaderCheck:
    """Checks packets in decoding order. After a gap it begins anew."""

    def __init__(self, track: Track) -> None:
        self.track = track
        require(track.is_intra_only or track.codec in PARSERS)
        self.parser = PARSERS.get(track.codec, Parser)(track.extradata_at(0))
        self._latest = [-1, *accumulate(track.ranks, max)]  # for each packet, the highest rank before it
        self._following = 0
        self._anchor: int | None = None  # the last anchor's picture order count
        self._serial: int | None = None  # the next packet's
        self._step = 0.0  # of the picture order count, from one frame to the next
        self._recent: deque[tuple[int, int]] = deque(maxlen=MOST_REORDER)  # picture order counts, and their ranks

    def check(self, read: Read, number: int, *, whole: bool = True) -> Header:
        """The packet's header, which is blank if it is damaged."""
        offset, length, *_ = self.track.packets[number]
        try:
            header = self.parser.parse(read, offset, offset + length, whole=whole)
        except Unparsable:
            return Header()  # and the next packet counts as after a gap
        require(number == 0 or self.parser.options.items() <= self.track.options.items())
        is_reordered = self.track.ranks[number] < self._latest[number]
        require(header.is_reordered in (None, is_reordered))
        require(not (header.is_entry and is_reordered))
        require(not header.is_restart or self._latest[number] == number - 1)
        if header.is_restart or number != self._following:
            self._anchor = self._serial = None
            self._recent.clear()
        self._following = number + 1
        if header.serial is not None:
            require(self._serial is None or header.serial.nearest(self._serial) == self._serial)
            self._serial = header.serial.low + header.is_anchor
        if header.order is not None:
            order = header.order.nearest(self._anchor or 0)
            self._check_order(number, order, header.is_entry)
            if header.is_anchor or self._anchor is None:
                self._anchor = order
        return header

    def _check_order(self, number: int, order: int, is_entry: bool) -> None:
        rank = self.track.ranks[number]
        for other_order, other_rank in self._recent:
            if (order - other_order) * (rank - other_rank) <= 0:
                raise Irregular
        # A jump in the count means a join or lost packets. From the last frame on, it is B-frames that a cut left out.
        is_at_end = max(rank, self._latest[number]) == len(self.track.packets) - 1
        if self._recent and not is_at_end and (is_entry or self.parser.drops_orphans):
            last_order, last_rank = self._recent[-1]
            step = (order - last_order) / (rank - last_rank)
            self._step = self._step or step
            require(step == self._step and step in (1, 2))  # some encoders count frames, and some fields
        self._recent.append((order, rank))


def check_track(track: Track, stream: FileStream) -> None:
    """Check what could change the video's shape, with few reads. Fills in the track's `options` and `unchecked`."""
    headers = HeaderCheck(track)
    _check_tables(track, headers.parser)
    first = headers.check(stream.read_at, 0, whole=False)
    require(first.is_entry)
    require(track.ranks[track.shown[0]] >= track.ranks[0])  # what is shown earlier may lack its references
    track.options = dict(headers.parser.options)
    if stream.file.size <= SMALL:  # it has been fetched whole
        _check_packets(headers, stream, range(len(track.packets)))
        return
    if not headers.parser.counts_pictures:
        return
    keys = _keys_after_gaps(track) if first.is_restart else [0, *_keys_after_gaps(track)]
    if stream.file.remote:
        _check_packets(headers, stream, _around(keys))
        track.unchecked = sorted(_seams(track, before=max(_keys(track), default=0)))  # no read passes over later ones
    else:
        _check_packets(headers, stream, _around(keys) | _seams(track, before=len(track.packets)))


def check_before(file: File, headers: HeaderCheck, entry: int) -> None:
    """Check the packets that a read passes over: one of them may give no picture, or change a setting.

    On the Hub that would fetch the whole file. There only the likely places are checked.
    """
    track = headers.track
    if entry == 0 or file.size <= SMALL or track.is_intra_only:
        return
    candidates = track.unchecked if file.remote else range(len(track.packets))
    for start in range(0, bisect_right(candidates, entry), SECTION):
        numbers = candidates[max(0, start - 1) : start + SECTION]
        require(file.cached(f"mp4 headers from {start}", partial(_are_regular, headers=headers, numbers=numbers)))


def _are_regular(file: File, headers: HeaderCheck, numbers: Iterable[int]) -> bool:
    try:
        _check_packets(headers, FileStream(file), numbers)
    except Irregular:
        return False
    return True


def _check_packets(headers: HeaderCheck, stream: FileStream, wanted: Iterable[int]) -> None:
    packets = headers.track.packets
    numbers = sorted(number for number in wanted if 0 <= number < len(packets))
    file = stream.file
    stream.fetch((packets[number].offset, packets[number].offset + 1) for number in numbers)
    # The stream would read a block for each header. That pays only where it saves requests, or holds many headers.
    read = stream.read_at if file.remote or file.size <= SMALL else lambda at, length: file.read_bytes(at, at + length)
    for number in numbers:
        headers.check(read, number, whole=not file.remote or file.size <= SMALL)


def _check_tables(track: Track, parser: Parser) -> None:
    packets = track.packets
    require(parser.size in (None, (track.height, track.width)))
    require(track.description_count <= 1)
    require(len({packet.offset for packet in packets}) == len(packets))  # an edit list may play a part twice
    shown_ranks = track.ranks[track.shown[-1]] - track.ranks[track.shown[0]] + 1
    require(shown_ranks == len(track.shown))  # or leave one out
    # A muxer that is given a time twice, or one that goes back, as at a join, puts it one tick after the last.
    steps = _steps(track) or [1]
    is_coarse = median_low(steps) <= 2  # then one tick is an ordinary step
    require(min(steps) > (0 if is_coarse else 1))
    require(min(packet.length for packet in packets) > parser.placeholder_bytes)
    # If the last picture before a keyframe is lost, no count jumps, and yet its B-frames may be dropped.
    require(not (parser.drops_orphans and _keys_after_gaps(track)))


def _steps(track: Track) -> list[int]:
    """The time from each picture to the next."""
    return [later - earlier for earlier, later in pairwise(sorted(packet.pts for packet in track.packets))]


def _gaps(track: Track) -> set[int]:
    """The ranks after which an otherwise even frame rate stumbles, as it does at most joins and lost packets."""
    steps = _steps(track)
    usual = median_low(steps or [0])
    uneven = {rank for rank, step in enumerate(steps) if abs(step - usual) > usual / 4}
    return uneven if len(uneven) <= len(steps) / 8 else set()  # the steps of a variable rate say nothing


def _keys(track: Track) -> list[int]:
    return [number for number, packet in enumerate(track.packets) if packet.is_key]


def _keys_after_gaps(track: Track) -> list[int]:
    gaps = _gaps(track)
    return [key for key in _keys(track) if gaps and not gaps.isdisjoint(range(key - NEAR, track.ranks[key]))]


def _seams(track: Track, before: int) -> set[int]:
    """The packets where the tables leave most room for doubt. A video with closed GOPs and even times has none."""
    keys = _keys(track)
    seams = {gap + step for gap in _gaps(track) if gap < before for step in range(-NEAR, NEAR + 1)}
    has_open_gops = any(track.ranks[key] != key for key in keys)
    has_settings_in_band = track.tag == "avc3"
    if has_open_gops or has_settings_in_band:
        seams |= {key + step for key in keys[1:] for step in (-1, 0)}
    return seams


def _around(keys: Iterable[int]) -> set[int]:
    """The packets whose headers show whether the stream goes on unbroken at these keyframes."""
    return {key + step for key in keys for step in (-1, 0, 1)}

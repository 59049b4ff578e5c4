"""Frames of a regular video, from the keyframe before. Each packet and picture must be as the tables foretell."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import av

from datasets4d.formats.mp4.checks import HeaderCheck, check_before
from datasets4d.formats.mp4.decoder import REORDER, Decoder, Picture
from datasets4d.formats.mp4.headers import Header, Irregular, require
from datasets4d.formats.mp4.track import Track
from datasets4d.io import File


class SeekingDecoder(Decoder):
    """Raises `Irregular` in place of any frame that is in doubt. A rank is a place in the order of the times."""

    def __init__(self, track: Track, threads: int) -> None:
        super().__init__(track, threads)
        self._keys = sorted(
            (track.ranks[number], number) for number, packet in enumerate(track.packets) if packet.is_key
        )
        # For each packet, and past the last, the lowest rank from there on.
        self._earliest = [*accumulate(reversed(track.ranks), min)][::-1] + [len(track.ranks)] * 2
        self._check = HeaderCheck(track)
        self._headers: dict[int, Header] = {}  # of the packets that are checked and not yet sent
        self._entered = self._expected = 0  # the ranks of the keyframe that decoding began at, and of the next picture
        self._skipped: set[int] = set()
        self._needed: set[int] = set()
        self._last = 0  # the highest of the needed ranks

    def frames(self, file: File, wanted: Sequence[int]) -> Iterator[Picture]:
        sources = [self.track.shown[frame] for frame in wanted]
        self._needed = {self.track.ranks[source] for source in sources}
        self._last = max(self._needed)
        for frame, source in zip(wanted, sources):
            until = sources[-1] if len(sources) > REORDER else source
            key = self._key_before(source)
            if frame <= self.given or key > self.next:
                self._seek(file, key, until)
            try:
                picture = self._picture_of(file, source, until)
            except av.FFmpegError:  # damage, or a setting that lies in an earlier packet
                raise Irregular from None
            self.given = frame
            yield self.converted(picture)

    def _key_before(self, source: int) -> int:
        count = bisect_right(self._keys, (self.track.ranks[source], source))
        return self._keys[count - 1][1] if count else 0

    def _seek(self, file: File, key: int, until: int) -> None:
        check_before(file, self._check, key)
        self._headers.clear()
        self._skipped.clear()
        require(self._header(file, key, until).is_entry)
        self.enter(key)
        self._entered = self._expected = self.track.ranks[key]

    def _picture_of(self, file: File, source: int, until: int) -> Any:
        while True:
            picture = self.pull(file, until)
            require(picture is not None and picture.pts is not None)
            rank = self.track.ranks[picture.pts]
            if rank < self._entered:  # it is shown before the keyframe, and may lack its references
                continue
            while self._expected in self._skipped:
                self._skipped.remove(self._expected)
                self._expected += 1
            require(rank == self._expected and not picture.is_corrupt)
            self._expected += 1
            if picture.pts == source:
                break
        require(self._earliest[self.next] > rank)
        # A decoder that is not told of B-frames gives a picture at once, although the next one comes before it.
        if self.next == source + 1 < len(self.track.packets):
            self._header(file, self.next, until)
        return picture

    def _header(self, file: File, number: int, until: int) -> Header:
        if number not in self._headers:
            self._fetch(file, number, until)
            self._headers[number] = self._check.check(self._fetched, number)
        return self._headers[number]

    def _packet(self, file: File, number: int, until: int) -> av.Packet:
        header = self._header(file, number, until)
        del self._headers[number]
        rank = self.track.ranks[number]
        skip = header.is_disposable and rank < self._last and rank not in self._needed
        if skip:
            self._skipped.add(rank)
        self.context.skip_frame = "NONREF" if skip else "DEFAULT"
        return super()._packet(file, number, until)

"""MP4 frames by number, in any order: from memory, by the container's tables, or by a survey of the stream."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from datasets4d.formats.base import Take
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4.decoder import Decoder, Picture, pause, resume
from datasets4d.formats.mp4.headers import Irregular
from datasets4d.formats.mp4.index import VideoIndex
from datasets4d.formats.mp4.rotation import Orientation
from datasets4d.formats.mp4.seeking import SeekingDecoder
from datasets4d.formats.mp4.survey import Survey, SurveyedDecoder, survey_of
from datasets4d.io import File
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import cores, parallel_map

PAGE_BYTES = 12 << 20

_requested = Cache(8 << 20)  # for each video, which frames have been asked for
_irregular = Cache(1 << 20)  # the videos whose tables a read has found to be wrong


class _FrameCache:
    """A video's decoded frames in the process's memory, for the clips and cases that share them.

    They lie in pages of several frames: NumPy backs large arrays with huge pages, which are far cheaper to touch.
    """

    def __init__(self, identity: Hashable, shape: Sequence[int], wanted: Sequence[int]) -> None:
        self.identity, self.frame_shape = identity, shape[1:]
        self.step = min(shape[0], -(-PAGE_BYTES // math.prod(shape[1:])))
        # Caching a frame costs half as much as decoding it, so a short window is cached on its second read.
        asked = _requested.cached(identity, lambda: np.zeros(shape[0], bool), lambda asked: 200 + len(asked))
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


def read_frames(
    file: File, video: VideoIndex, orientation: Orientation | None, frames: Sequence[int], take: Take, *, keep: bool
) -> None:
    """Give `take` each of the `frames`. Without an orientation they are as stored, whatever the file asks for."""
    survey = video.survey
    if survey is None and not _irregular.get(file.identity):
        try:
            return _Read(file, video, orientation, None).give(frames, take, keep)
        except Irregular:
            pass  # all frames are read again, since those before the fault may have had the wrong numbers
    _Read(file, video, orientation, survey or _late_survey(file, video)).give(frames, take, keep)


def _late_survey(file: File, video: VideoIndex) -> Survey:
    """The survey of a video whose length has already been given out."""
    survey = survey_of(file, video.track)
    if survey.failure is None:  # damage in one place is no reason to doubt the tables in others
        _irregular.put(file.identity, True, 200)
        if len(survey.sources) != video.shape[0]:
            raise DataError(
                f"{file.name}: its tables list {video.shape[0]} frames, and the decoder gives {len(survey.sources)}. "
                "Encode it again with the ffmpeg command"
            )
    return survey


@dataclass
class _Read:
    """One way to read a video: by its survey, or else by its tables."""

    file: File
    video: VideoIndex
    orientation: Orientation | None
    survey: Survey | None

    @property
    def identity(self) -> Hashable:
        """Frames and decoders of the two ways are kept apart, since they may be numbered differently."""
        return self.file.identity, self.survey is None

    def give(self, frames: Sequence[int], take: Take, keep: bool) -> None:
        shape = self.video.shape if self.orientation is None else self.orientation.shape(self.video.shape)
        cache = _FrameCache((self.identity, self.orientation), shape, frames)
        cache.worth &= keep
        cached = []  # each cached frame, after its position
        places = defaultdict(list)  # the positions of each other frame
        for position, frame in enumerate(frames):
            if (pixels := cache.get(frame)) is None:
                places[frame].append(position)
            else:
                cached.append((position, pixels))
        parallel_map(lambda pair: take(*pair), cached)
        if places:
            self._decode(places, take, cache)

    def _decode(self, places: dict[int, list[int]], take: Take, cache: _FrameCache) -> None:
        wanted = sorted(places)
        decoder = resume(self.identity, wanted[0]) or self._new_decoder(wanted)
        try:
            for frame, picture in zip(wanted, decoder.frames(self.file, wanted)):
                pixels = self._shown(frame, picture)
                for position in places[frame]:
                    take(position, pixels)
                cache.put(frame, pixels)
        except BaseException:
            decoder.close()
            raise
        if decoder.threads == 1 and wanted[-1] < self.video.shape[0] - 1:
            pause(self.identity, decoder)
        else:
            decoder.close()

    def _new_decoder(self, wanted: Sequence[int]) -> Decoder:
        if self.survey is not None:
            return SurveyedDecoder(self.video.track, self.survey)
        # A forked child would hang when it freed a cached decoder that has threads, so
        # one is used only where there is nothing to resume.
        whole = wanted[-1] - wanted[0] > self.video.shape[0] // 2
        threads = min(cores() + 1, 16) if whole and cores() > 1 else 1  # FFmpeg's own choice: one is always waiting
        return SeekingDecoder(self.video.track, threads)

    def _shown(self, frame: int, picture: Picture) -> np.ndarray:
        name, shape = self.file.name, tuple(self.video.shape[1:])
        if picture.pixels.shape != shape:
            raise DataError(f"{name}: frame {frame} has the size {picture.pixels.shape[:2]}, not {shape[:2]}")
        if self.orientation is None:
            return picture.pixels
        if picture.is_turned:  # versions of the ffmpeg command differ on which frames such a message holds for
            raise DataError(f"{name}: frame {frame} has a display rotation of its own, which is not applied")
        return self.orientation.apply(picture.pixels)

"""The shape of an MP4's video: from its tables if the stream agrees with them, and else from decoding it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import av

from datasets4d.formats.mp4.boxes import Skeleton
from datasets4d.formats.mp4.checks import check_track
from datasets4d.formats.mp4.decoder import Decoder, padded
from datasets4d.formats.mp4.headers import Irregular
from datasets4d.formats.mp4.survey import BUILD, Survey, take_survey
from datasets4d.formats.mp4.track import Track, read_track
from datasets4d.io import File
from datasets4d.runtime import limits


@dataclass
class VideoIndex:
    """All that decoding needs besides the packets' bytes."""

    shape: list[int]  # (T, H, W, 3), before any rotation
    track: Track
    survey: Survey | None  # of a video that is known to be irregular

    @property
    def fps(self) -> float | None:
        """The average frame rate."""
        return float(Fraction(self.track.rate)) if self.track.rate else None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """An index from the disk cache."""
        survey = stored["survey"] and Survey.from_json(stored["survey"])
        return cls(stored["shape"], Track.from_json(stored["track"]), survey)


def index_of(file: File) -> VideoIndex:
    """The index of the file's first video."""
    return file.cached(f"mp4 index {BUILD}", _read_index, VideoIndex.from_json)


def _read_index(file: File) -> VideoIndex:
    skeleton = Skeleton(file)
    track = read_track(skeleton)
    limits.check_frames(file.name, [len(track.shown), track.height, track.width, 3], "uint8")
    try:
        check_track(track, skeleton)
        index = VideoIndex([len(track.shown), *_size(file, track), 3], track, None)
    except Irregular:
        survey = take_survey(file, track)
        if survey.failure or not survey.sources:
            raise survey.error(file.name) from None
        index = VideoIndex([len(survey.sources), *survey.size, 3], track, survey)
    limits.check_frames(file.name, index.shape, "uint8")
    return index


def _size(file: File, track: Track) -> tuple[int, int]:
    """The (height, width). For MPEG-4 Part 2 the demuxer leaves it to the decoder, which needs the first packet."""
    if track.width:
        return track.height, track.width
    decoder = Decoder(track)
    decoder.enter(0)
    first = track.packets[0]
    try:
        decoder.send(padded(file.read(first.offset, first.offset + first.length)))
    except av.FFmpegError:
        raise Irregular from None
    return decoder.context.height, decoder.context.width

"""Frames of an irregular video. It is decoded once from its start, and later reads must match that pass."""

import platform
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import av
import numpy as np

from datasets4d.formats.mp4.decoder import Decoder, Picture
from datasets4d.formats.mp4.track import Track, probe
from datasets4d.io import File
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

# Part of the key of what is cached, since another FFmpeg or processor may round colours differently.
BUILD = f"{av.library_versions['libavcodec']} {av.library_versions['libswscale']} {platform.machine()}"
KEYS_TRIED = 2  # before the start of the file. With intra refresh, the nearest is often too near


@dataclass
class Survey:
    """The pictures that decoding from the start gives."""

    settings: dict[str, Any]  # the fields of the track, as probed
    size: list[int] = field(default_factory=list)  # the height and width of the first
    sources: list[int] = field(default_factory=list)  # for each frame, the packet that the decoder names
    checksums: list[int | None] = field(default_factory=list)  # of each frame's RGB, or None if it is corrupt
    keys: list[int] = field(default_factory=list)  # the frames that the decoder takes for keyframes
    failure: str | None = None  # the decoder's error, if it did not reach the end

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """A survey from the disk cache."""
        return cls(**stored)

    def error(self, name: str) -> DataError:
        """For the frames that the decoder did not reach."""
        reason = self.failure or "the decoder gives no picture"
        return DataError(f"{name}: frame {len(self.sources)} cannot be decoded ({reason})")


def survey_of(file: File, track: Track) -> Survey:
    """The survey of the file's track, made once."""
    return file.cached(f"mp4 survey {BUILD}", lambda file: take_survey(file, track), Survey.from_json)


def take_survey(file: File, track: Track) -> Survey:
    """Decode the whole video. Threads would change what the decoder makes of missing references."""
    survey = Survey(probe(file, track))
    decoder = Decoder(replace(track, **survey.settings))
    corrupt: list[int] = []  # the packets that FFmpeg has painted over
    latest_keys, latest_key = [], -1  # for each frame, the packet of the last keyframe that is shown up to it
    decoder.enter(0)
    try:
        while (picture := decoder.pull(file, len(track.packets))) is not None:
            source = _source_of(picture, track)
            if picture.is_corrupt:
                corrupt.append(source)
            if picture.key_frame:
                latest_key = source
            if not track.packets[source].is_shown:
                continue
            if picture.key_frame:
                survey.keys.append(len(survey.sources))
            survey.size = survey.size or [picture.height, picture.width]
            limits.check_frames(file.name, [len(survey.sources) + 1, picture.height, picture.width, 3], "uint8")
            survey.sources.append(source)
            survey.checksums.append(_checksum(decoder.converted(picture)))
            latest_keys.append(latest_key)
    except av.FFmpegError as error:
        survey.failure = error.strerror
    finally:
        decoder.close()
    corrupt.sort()
    for frame, (source, key) in enumerate(zip(survey.sources, latest_keys)):
        # Pictures inherit the damage until the next keyframe.
        if bisect_right(corrupt, source) > bisect_left(corrupt, key):
            survey.checksums[frame] = None
    return survey


def _source_of(picture: Any, track: Track) -> int:
    """A picture that comes out when the decoder is drained may name no packet."""
    return len(track.packets) - 1 if picture.pts is None else picture.pts


def _checksum(picture: Picture) -> int:
    return zlib.crc32(np.ascontiguousarray(picture.pixels).data)


class SurveyedDecoder(Decoder):
    """Tries the nearest keyframes and then the start of the file, until a frame has the survey's checksum."""

    def __init__(self, track: Track, survey: Survey) -> None:
        super().__init__(replace(track, **survey.settings))
        self._survey = survey
        self._first_frames = {source: frame for frame, source in reversed([*enumerate(survey.sources)])}  # by packet
        self._keys_fail = False  # once it has had to return to the start, going on is cheaper than trying keyframes

    def frames(self, file: File, wanted: Sequence[int]) -> Iterator[Picture]:
        survey = self._survey
        if wanted[-1] >= len(survey.sources):
            raise survey.error(file.name)
        for frame in wanted:
            if survey.checksums[frame] is None:
                raise DataError(f"{file.name}: frame {frame} is corrupt")
            picture = self._frame(file, frame, until=survey.sources[wanted[-1]])
            self.given = frame
            yield picture

    def _frame(self, file: File, frame: int, until: int) -> Picture:
        for attempt, entry in enumerate(self._entries(frame)):
            self._keys_fail |= entry == 0 and attempt > 0
            if entry is not None:
                self.enter(entry, anew=True)
            with suppress(av.FFmpegError):
                if (picture := self._find(file, frame, until)) is not None:
                    return picture
        raise DataError(f"{file.name}: frame {frame} is corrupt: it comes out differently each time it is decoded")

    def _entries(self, frame: int) -> list[int | None]:
        """The packets to begin at, the cheapest first. None stands for going on from where the decoder is."""
        survey = self._survey
        count = bisect_right(survey.keys, frame)
        keys = [survey.sources[key] for key in reversed(survey.keys[max(0, count - KEYS_TRIED) : count])]
        entries: list[int | None] = list(dict.fromkeys([*keys, 0]))
        can_go_on = self.context is not None and self.given < frame
        has_shortcut = bool(keys) and keys[0] > self.next and not self._keys_fail
        return [None, *entries] if can_go_on and not has_shortcut else entries

    def _find(self, file: File, frame: int, until: int) -> Picture | None:
        """Decode up to the frame. None if the decoder passes it without a match."""
        while (decoded := self.pull(file, until)) is not None:
            source = _source_of(decoded, self.track)
            if source == self._survey.sources[frame]:
                picture = self.converted(decoded)
                if _checksum(picture) == self._survey.checksums[frame]:
                    return picture
            elif self._first_frames.get(source, -1) > frame:
                break
        return None

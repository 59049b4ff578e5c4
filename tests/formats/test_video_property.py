"""Any codec, GOP shape and muxing fault, in any order of access, against plain sequential decoding.

VIDEO_SEEDS=5000 tries more.
"""

import os
from contextlib import suppress

import av
import numpy as np
import pytest

from datasets4d import DataError
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4 import checks as mp4_checks
from tests.formats.videos import ENCODINGS, FAULTS, encoded, lazy_video, lost_packet, sequential, write
from tests.samples import assert_same, forget

NAMES = list(ENCODINGS)
SEEDS = range(int(os.environ.get("VIDEO_SEEDS", 8 * len(NAMES))))


def reads(rng, count):
    """Single frames, windows, strides and picks, in a random order, and the whole video."""
    for start, length, step in rng.integers((0, 1, 1), (count, 9, 4), (5, 3)):
        yield start
        yield slice(start, start + length * step, step)
        yield rng.integers(count, size=3)
    yield slice(None, None, rng.choice([1, -1]))


@pytest.mark.parametrize("name", NAMES)
def test_frame_n_is_the_decoders_nth_picture(name, tmp_path, monkeypatch):
    monkeypatch.setattr(decoded, "capacity", 1000)  # frames are not kept, and decoders are
    for seed in SEEDS[NAMES.index(name) :: len(NAMES)]:
        rng = np.random.default_rng(seed)
        faults = rng.choice(FAULTS, rng.integers(1, 3)).tolist()
        movie = encoded(name)
        for fault in faults:
            movie = fault(movie, rng, name)
        is_small = rng.random() < 0.3  # only a small file has all of its headers checked before its length is given
        monkeypatch.setattr(mp4_checks, "SMALL", is_small << 30)
        try:
            check_video(write(tmp_path / f"{seed}.mp4", movie), rng, may_refuse=not is_small or lost_packet in faults)
        except Exception as error:
            error.add_note(f"seed {seed}: {[fault.__name__ for fault in faults]}")
            raise


def check_video(path, rng, may_refuse):
    try:
        pictures, is_corrupt = sequential(path)
    except av.FFmpegError:
        pictures, is_corrupt = [], True
    if not pictures:
        with pytest.raises(DataError, match=path.name):
            lazy_video(path)[:]
        return
    video, want = lazy_video(path), np.stack(pictures)
    if len(video) != len(want):  # the decoder drops pictures, and the checks before reading saw no sign of it
        assert may_refuse
        with pytest.raises(DataError, match=f"the decoder gives {len(want)}"):
            video[:]
    for key in reads(rng, min(len(want), len(video))):
        if rng.random() < 0.5:
            forget()
        with suppress(DataError if is_corrupt or len(video) != len(want) else ()):
            assert_same(video[key], want[key])

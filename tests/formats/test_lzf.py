import io

import h5py
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets4d.formats.lzf import PADDING, inflate, inflate_two, unshuffle
from tests.conftest import ROOT
from tests.samples import run_python

GUARD = 64


def bytewise(stream):
    """LZF as its format is written down. None for a broken stream."""
    out, at = bytearray(), 0
    try:
        while at < len(stream):
            first = stream[at]
            if first < 32:
                out += bytes(stream[at + 1 + step] for step in range(first + 1))
                at += first + 2
                continue
            count, at = ((first >> 5) + 2, at + 2) if first < 224 else (9 + stream[at + 1], at + 3)
            distance = ((first & 31) << 8) + stream[at - 1] + 1
            for _ in range(count):
                out.append(out[-distance])
    except IndexError:
        return None
    return bytes(out)


def guarded(stream, size, junk=0xFF):
    """The kernel's answer, with its target between guards that it must not touch."""
    source = np.full(len(stream) + PADDING, junk, np.uint8)
    source[: len(stream)] = np.frombuffer(stream, np.uint8)
    memory = np.full(size + PADDING + 2 * GUARD, 0xAB, np.uint8)
    whole = inflate(source, len(stream), memory[GUARD:-GUARD], size)
    assert (memory[:GUARD] == 0xAB).all() and (memory[-GUARD:] == 0xAB).all()
    return memory[GUARD:][:size].tobytes() if whole else None


def by_h5py(data):
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("x", data=np.frombuffer(data, np.uint8), chunks=len(data), compression="lzf")
        skipped, stream = dataset.id.read_direct_chunk((0,))
    assert not skipped
    return stream


repeats = st.lists(st.tuples(st.binary(min_size=1, max_size=70), st.integers(1, 60)), min_size=1, max_size=12).map(
    lambda runs: b"".join(pattern * count for pattern, count in runs) + bytes(200)
)


@settings(max_examples=300)
@given(repeats, st.integers(0, 255))
def test_decodes_what_h5py_encodes(data, junk):
    assert guarded(by_h5py(data), len(data), junk) == data


def test_every_short_distance_and_length():
    for distance in range(1, 41):
        for count in (*range(3, 70), 263, 264):
            head = b"\x1f" + bytes(range(32)) + b"\x07" + bytes(range(50, 58))
            match = [(count - 2) << 5, distance - 1] if count < 9 else [224, count - 9, distance - 1]
            stream = head + bytes(match) + b"\0z"
            assert guarded(stream, 41 + count) == bytewise(stream)


@settings(max_examples=500)
@given(repeats, st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=3), st.integers(0, 6))
def test_damage_is_refused_exactly_when_the_format_is_broken(data, changes, cut):
    stream = bytearray(by_h5py(data))
    for place, value in changes:
        stream[place % len(stream)] = value
    stream = bytes(stream[: len(stream) - cut])
    want = bytewise(stream)
    assert guarded(stream, len(data)) == (want if want is not None and len(want) == len(data) else None)


@settings(max_examples=500)
@given(st.binary(max_size=300), st.integers(0, 600), st.integers(0, 255))
def test_noise_stays_in_bounds(stream, size, junk):
    want = bytewise(stream)
    assert guarded(stream, size, junk) == (want if want is not None and len(want) == size else None)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(0, 3))
def test_two_streams_at_once_are_each_as_alone(seed, flips):
    rng, size = np.random.default_rng(seed), 40_000
    streams = []
    for _ in range(2):
        runs = [rng.integers(0, 9, rng.integers(1, 40), np.uint8).tobytes() * rng.integers(1, 9) for _ in range(900)]
        stream = np.frombuffer(by_h5py(b"".join(runs).ljust(size)[:size]), np.uint8).copy()
        stream[rng.integers(0, len(stream), flips)] = rng.integers(0, 256, flips)
        streams.append(stream)
    memory = np.full((2, size + PADDING + 2 * GUARD), 0xAB, np.uint8)
    sources = tuple(np.pad(stream, (0, PADDING), constant_values=255) for stream in streams)
    targets = tuple(own[GUARD:-GUARD] for own in memory)
    are_whole = inflate_two(sources, tuple(map(len, streams)), targets, size)
    assert (memory[:, :GUARD] == 0xAB).all() and (memory[:, -GUARD:] == 0xAB).all()
    for stream, target, is_whole in zip(streams, targets, are_whole):
        want = bytewise(stream.tobytes())
        assert is_whole == (want is not None and len(want) == size)
        assert not is_whole or target[:size].tobytes() == want


def test_a_cpu_without_avx2_decodes_alike():
    code = "from tests.formats.test_lzf import *; test_every_short_distance_and_length(); print('alike')"
    assert "alike" in run_python("-c", code, env={"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}, cwd=ROOT)


def test_buffers_without_padding_are_refused():
    stream, roomy = np.array([0, 7], np.uint8), np.zeros(999, np.uint8)
    assert not inflate(stream, 2, roomy, 1)
    assert not inflate(np.concatenate([stream, roomy]), 2, roomy[:1], 1)


@given(st.sampled_from([2, 4, 8]), st.integers(1, 300))
def test_unshuffle_is_a_transpose(itemsize, count):
    planes = np.random.default_rng(count).integers(0, 256, (itemsize, count), np.uint8)
    out = np.empty(planes.size, np.uint8)
    unshuffle(planes.ravel(), out, itemsize)
    assert out.tobytes() == planes.T.tobytes()

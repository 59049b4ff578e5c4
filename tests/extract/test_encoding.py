"""The shuffle, LZF and float16 kernels against h5py and NumPy."""

import io

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets4d.extract.render.flow import half_bits
from datasets4d.formats.lzf_encoder import compress_chunk

# Stretches of bytes that repeat with a period, at lengths and distances around the format's limits.
stretches = st.tuples(
    st.sampled_from([1, 2, 3, 4, 7, 31, 32, 33, 255, 256, 257, 8191, 8192, 8193]),
    st.sampled_from([0, 1, 3, 4, 8, 9, 10, 263, 264, 265, 266, 267, 528, 530, 20_000]),
)


def through_h5py(array):
    chunk = compress_chunk(array)
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset(
            "a", array.shape, array.dtype, chunks=array.shape, shuffle=True, compression="lzf"
        )
        dataset.id.write_direct_chunk((0,), chunk.data, chunk.filter_mask)
        dataset.id.close()  # h5py's handle remembers the filter mask from before the write
        return file["a"][()], chunk


@settings(max_examples=300)
@given(st.lists(stretches, min_size=1, max_size=6), st.sampled_from([2, 5, 256]), st.sampled_from(["u1", "f2", "f4"]))
def test_h5py_reads_back_every_bit(parts, symbols, dtype):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    data = np.concatenate([np.resize(rng.integers(0, symbols, period), period + more) for period, more in parts])
    array = np.resize(data.astype(np.uint8), (size, -(-len(data) // size))).T.copy().view(dtype).ravel()
    assert through_h5py(array)[0].tobytes() == array.tobytes()


def test_noise_is_stored_without_lzf():
    noise = np.random.default_rng(0).integers(0, 2**32, 5000, np.uint32)
    read, chunk = through_h5py(noise)
    assert (chunk.filter_mask, len(chunk.data)) == (0b10, noise.nbytes)
    np.testing.assert_array_equal(read, noise)


@pytest.mark.parametrize("dtype", ["f4", "f2", "?"])
def test_it_compresses_about_as_well_as_h5py(dtype):
    y, x = np.mgrid[:180, :320]
    image = (np.sin(x / 50) * np.cos(y / 30) + y / 40).clip(0.5).astype("f4") - np.float32(0.5)
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset(
            "a", data=image.astype(dtype), chunks=image.shape, shuffle=True, compression="lzf"
        )
        assert len(compress_chunk(image.astype(dtype)).data) < 1.15 * dataset.id.get_storage_size()


def test_half_bits_rounds_as_numpy_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [1e300, -np.inf]])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16).view(np.uint16)
    assert [half_bits(value) for value in values.tolist()] == expected.tolist()

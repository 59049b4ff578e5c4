"""Every kind of PNG, written here from known samples, as a picture and as a mask."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from datasets4d import DataError, LazyArray
from datasets4d.formats.png import PNG
from tests.samples import assert_same

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
KINDS = [(colour, bits) for colour in (GREY, PALETTE) for bits in (1, 2, 4, 8)]
KINDS += [(GREY, 16), *((colour, bits) for colour in (RGB, GREY_ALPHA, RGBA) for bits in (8, 16))]
ADAM7 = ["16462646", "77777777", "56565656", "77777777", "36463646", "77777777", "56565656", "77777777"]
PASSES = np.array([list(map(int, row)) for row in ADAM7])
MASK = np.arange(35).reshape(5, 7) % 3 == 1


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def encode(samples, colour, bits=8, interlaced=False, **chunks):
    """Each row has the filter that subtracts the pixel to the left."""

    def line(pixels):
        digits = "".join(f"{value:0{bits}b}" for value in pixels.ravel())
        plain = [int(digits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(digits), 8)]
        left = [0] * max(1, CHANNELS[colour] * bits // 8) + plain
        return bytes([1, *((a - b) % 256 for a, b in zip(plain, left))]) if plain else b""

    height, width = samples.shape[:2]
    passes = np.tile(PASSES, (height, width))[:height, :width] if interlaced else np.ones((height, width))
    rows = b"".join(line(row[own == number]) for number in range(1, 8) for row, own in zip(samples, passes))
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, interlaced)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind.encode(), data) for kind, data in parts.items())


def read(folder, data, hw, convert=None):
    name = f"{zlib.crc32(data)}{zlib.adler32(data)}.png"
    (folder / name).write_bytes(data)
    stored = {"shape": [1, *hw], "dtype": "bool"} if convert else {"shape": [1, *hw, 3], "dtype": "uint8"}
    return LazyArray(PNG.folder(str(folder.parent), folder.name, {name: len(data)}, convert=convert, **stored))[0]


@settings(max_examples=200)
@given(st.sampled_from(KINDS), st.tuples(*[st.integers(1, 11)] * 2), st.booleans(), st.booleans(), st.integers(0, 99))
def test_every_kind_gives_its_colours_values_and_transparency(tmp_path, kind, hw, interlaced, keyed, seed):
    (colour, bits), rng = kind, np.random.default_rng(seed)
    samples = rng.choice([0, 0, 0, 1, 2 ** (bits - 1), 2**bits - 1], (*hw, CHANNELS[colour]))
    chunks, visible, values = {}, np.ones(hw, bool), samples
    if colour == PALETTE:
        chunks["PLTE"] = rng.choice([0, 255], 3 * 2**bits).astype("u1").tobytes()
    if colour in (GREY_ALPHA, RGBA):
        values = samples[..., :-1]
        visible = values.any(-1) if keyed else visible
        samples[..., -1] = visible * (2**bits - 1)
    elif keyed and colour == PALETTE:
        chunks["tRNS"], visible = b"\x07\0", samples[..., 0] != 1
    elif keyed:
        chunks["tRNS"], visible = samples[0, 0].astype(">u2").tobytes(), (samples != samples[0, 0]).any(-1)
    data = encode(samples, colour, bits, interlaced, **chunks)

    assert_same(read(tmp_path, data, hw, "nonzero"), values.any(-1))
    assert_same(read(tmp_path, data, hw, "zero"), ~values.any(-1))
    assert_same(read(tmp_path, data, hw, "alpha"), visible)
    picture = Image.open(io.BytesIO(data))
    if kind == (GREY, 16):  # which Pillow would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype("u1"))
    assert_same(read(tmp_path, data, hw), np.asarray(picture.convert("RGBA"))[..., :3])


@pytest.mark.parametrize("colour", [GREY_ALPHA, RGBA])
@pytest.mark.parametrize(("bits", "level"), [(8, 0), (8, 255), (16, 1)])
@pytest.mark.parametrize("mask", [MASK, np.zeros_like(MASK)], ids=["some", "none"])
def test_a_mask_in_alpha_is_read(tmp_path, colour, bits, level, mask):
    samples = np.full((*mask.shape, CHANNELS[colour]), level)
    samples[..., -1] = mask
    assert_same(read(tmp_path, encode(samples, colour, bits), mask.shape, "nonzero"), mask)


@pytest.mark.parametrize("in_alpha", [False, True])
def test_the_other_frames_tell_what_an_opaque_black_one_is(tmp_path, in_alpha):
    masks = np.stack([np.full_like(MASK, in_alpha), MASK])
    colour, alpha = (np.zeros_like(masks), masks) if in_alpha else (masks, np.ones_like(masks))
    files = [encode(255 * frame, GREY_ALPHA) for frame in np.stack([colour, alpha], -1)]
    sizes = {f"{t}.png": (tmp_path / f"{t}.png").write_bytes(data) for t, data in enumerate(files)}
    stored = PNG.folder(str(tmp_path.parent), tmp_path.name, sizes, shape=masks.shape, dtype="bool", convert="zero")
    assert_same(LazyArray(stored)[0], ~masks[0])


@pytest.mark.parametrize("alpha", [~MASK, MASK[::-1], np.zeros_like(MASK)])
def test_colour_and_alpha_that_disagree_are_refused(tmp_path, alpha):
    data = encode(255 * np.stack([MASK, alpha], -1), GREY_ALPHA)
    with pytest.raises(DataError, match=r"\.png: its colour and its alpha mark different pixels"):
        read(tmp_path, data, MASK.shape, "nonzero")


def test_a_cut_or_flipped_file_is_refused_or_right(tmp_path):
    data = encode(MASK[..., None] * 1, PALETTE, 2, PLTE=bytes(range(6)), tRNS=b"\0")
    want = read(tmp_path, data, MASK.shape)
    for at in range(len(data)):
        with pytest.raises(DataError, match=r"\.png: .*truncated"):
            read(tmp_path, data[:at], MASK.shape)
        try:
            assert_same(read(tmp_path, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], MASK.shape), want)
        except DataError as error:
            assert ".png: " in str(error)


def test_a_header_cannot_claim_more_than_a_frame_may_have(tmp_path):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 20_000, 20_000, 16, RGBA, 0, 0, 0))
    with pytest.raises(DataError, match=r"\.png: .* the limit is"):
        read(tmp_path, b"\x89PNG\r\n\x1a\n" + header, (20_000, 20_000), "nonzero")

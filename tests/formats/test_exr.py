"""Zips of EXR files: which frame a member is, and where its pixels go."""

import io
import struct
import zipfile

import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets4d import DataError, LazyArray
from datasets4d.formats.exr import EXR
from tests.samples import assert_same, forget


def encode(values, corner=(0, 0), display=None, **header):
    """`corner` is the (x, y) of the first value, and `display` is (left, top, right, bottom)."""
    low = np.array(corner, np.int32)
    header["dataWindow"] = low, low + np.array(values.shape[::-1], np.int32) - 1
    header["displayWindow"] = tuple(np.array(display, np.int32).reshape(2, 2)) if display else header["dataWindow"]
    OpenEXR.File(header, {"Z": values}).write(stream := io.BytesIO())
    return stream.getvalue()


def flat(value):
    return encode(np.full((2, 3), value, "f2"))


def depth_of(folder, members, count):
    forget()
    with zipfile.ZipFile(folder / "depth.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return LazyArray(EXR.reference(str(folder), "depth.zip", shape=[count, -1, -1]))


@given(
    st.sampled_from(["{:05}.exr", "{}.EXR", "cam2/depth/{:03}.exr", "cam0_{:04}_v2.exr", "./{:05}.exr", "a\\{}.exr"]),
    st.sampled_from([0, 1]),
    st.sets(st.integers(1, 10), max_size=4),
    st.dictionaries(st.integers(0, 11), st.sampled_from([" (1)", " copy", " copy 2", " 2", " - Kopie", "_old"])),
    st.randoms(use_true_random=False),
)
def test_gaps_copies_and_junk_shift_no_frame(tmp_path, form, first, gaps, copies, random):
    members = [(form.format(t + first), flat(t)) for t in range(12) if t not in gaps]
    for t, mark in copies.items():
        stem, _, suffix = form.format(t + first).rpartition(".")
        members.append((f"{stem}{mark}.{suffix}", flat(99)))
    members += [("__MACOSX/._00000.exr", b"x"), ("__MACOSX/7.exr", b"x"), ("5.exr/", b""), ("._1.exr", b"x")]
    members += [("preview.exr", flat(99)), (f"backup/{form.format(first)}", flat(0))]
    random.shuffle(members)
    depth = depth_of(tmp_path, dict(members), 12)
    for t in range(12):
        if t in gaps:
            with pytest.raises(DataError, match=f"depth.zip: frame {t} has no member"):
                depth[t]
        else:
            assert depth[t, 0, 0] == t


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["1.exr", "2.exr"], "could start at 0 or at 1"),
        (["0.exr", "1.exr", "3.exr"], "0.exr to 3.exr, and its case has 3 frames"),
        (["0.exr", "1.exr", "1.EXR"], "1.exr and 1.EXR have the same number"),
        (["0.exr", "1.exr", "01.exr"], "1.exr and 01.exr have the same number"),
        (["0.exr", "old/1.exr", "2.exr"], "0.exr and old/1.exr are not of one numbered run"),
        (["z0.exr", "z2.exr", "conf0.exr", "conf1.exr", "conf2.exr"], "z0.exr and conf0.exr are not of one"),
        (["depth.exr"], "no numbered frames"),
    ],
)
def test_numbers_that_leave_a_doubt_are_refused(tmp_path, names, cause):
    with pytest.raises(DataError, match=f"depth.zip: .*{cause}"):
        depth_of(tmp_path, {name: flat(value) for value, name in enumerate(names)}, 3)[0]


corners, sizes = st.tuples(*[st.integers(-5, 5)] * 2), st.tuples(*[st.integers(1, 9)] * 2)


@given(corners, sizes, corners, sizes, st.sampled_from(["f2", "f4"]))
def test_a_data_window_is_placed_in_its_display_window(tmp_path, corner, hw, origin, display_hw, dtype):
    values = np.arange(hw[0] * hw[1], dtype=dtype).reshape(hw)
    display = (*origin, origin[0] + display_hw[1] - 1, origin[1] + display_hw[0] - 1)
    at = {(corner[0] + x, corner[1] + y): value for (y, x), value in np.ndenumerate(values)}
    want = [at.get((origin[0] + x, origin[1] + y), np.nan) for y, x in np.ndindex(display_hw)]
    depth = depth_of(tmp_path, {"0.exr": encode(values, corner, display)}, 1)
    assert_same(depth[0], np.array(want, dtype).reshape(display_hw))


def with_window(name, *corners):
    data = bytearray(flat(1))
    struct.pack_into("<4i", data, data.index(name) + len(name) + len(b"\0box2i\0") + 4, *corners)
    return bytes(data)


def two_parts():
    parts = [OpenEXR.Part({}, {"Z": np.ones((2, 3), "f2")}, name) for name in "ab"]
    OpenEXR.File(parts).write(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: with_window(b"dataWindow", 0, 0, 10**6, 10**6), "the limit is"),
        (lambda: with_window(b"displayWindow", 0, 0, 10**6, 10**6), "the limit is"),
        (lambda: encode(np.ones((2, 2), "u4"), display=(0, 0, 3, 3)), "integers have no NaN"),
        (lambda: flat(1).replace(b"lineOrder", b"\x1b[31mrder", 1), r"the name '\\x1b"),
        (two_parts, "several parts"),
    ],
)
def test_a_header_that_cannot_be_followed_is_refused(tmp_path, make, cause):
    with pytest.raises(DataError, match=rf"depth\.zip: frame 0 \(0\.exr\): .*{cause}"):
        depth_of(tmp_path, {"0.exr": make()}, 1)[0]


def test_a_member_that_is_cut_anywhere_is_refused(tmp_path):
    data = encode(np.arange(120, dtype="f2").reshape(40, 3))
    for length in range(0, len(data), 7):
        with pytest.raises(DataError, match=r"depth\.zip: frame 0 \(0\.exr\)"):
            depth_of(tmp_path, {"0.exr": data[:length]}, 1)[0]

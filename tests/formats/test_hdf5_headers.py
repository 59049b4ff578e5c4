"""The direct reader of HDF5 headers, against h5py."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets4d.formats.hdf5_headers import read_usual_layout
from datasets4d.formats.hdf5_layout import read_layout
from datasets4d.io.files import LocalFile
from datasets4d.io.stream import FileStream
from datasets4d.runtime.errors import DataError

arrays = st.tuples(
    st.sampled_from([1, 2, 64, 65, 131, 300]),
    st.sampled_from([(3, 5), (4, 2, 2)]),
    st.sampled_from(["?", "u1", "f2", "f4", "f8"]),
    st.sampled_from([{}, {"compression": "lzf"}, {"shuffle": True}, {"compression": "lzf", "shuffle": True}]),
    st.booleans(),
)
values = st.one_of(
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
    st.lists(st.integers(0, 9999), min_size=1, max_size=12),
)


def layouts(path):
    with LocalFile(str(path)) as file:
        return read_usual_layout(FileStream(file)), read_layout(FileStream(file))


def write(path, members):
    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for key, member in members.items():
            if not isinstance(member, tuple):
                file[key] = member
                continue
            frames, shape, dtype, filters, backwards = member
            dataset = file.create_dataset(key, (frames, *shape), dtype, chunks=(1, *shape), **filters)
            dataset.attrs["note"] = "x" * 300 * backwards
            for frame in range(frames)[:: -1 if backwards else 1]:
                dataset[frame] = rng.integers(0, 2 + 200 * (frame % 2), shape)


@given(st.dictionaries(st.text("abc_", min_size=1, max_size=30), arrays | values, max_size=11))
def test_a_file_with_h5pys_defaults_has_h5pys_layout(tmp_path, members):
    write(tmp_path / "a.h5", members)
    ours, theirs = layouts(tmp_path / "a.h5")
    assert ours == theirs


@pytest.mark.parametrize(
    "unusual",
    [
        lambda file: file.update({"é": 1}),  # this and the next change the form of the root group
        lambda file: file.update(other=h5py.ExternalLink("b.h5", "flow")),
        lambda file: file.update(other=h5py.SoftLink("stride")),
        lambda file: file.create_group("group"),
        lambda file: file.create_dataset("sparse", (3, 2, 2), "f4", chunks=(1, 2, 2)),
    ],
)
def test_any_other_form_is_declined(tmp_path, unusual):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["stride"] = 1
        unusual(file)
    with LocalFile(str(tmp_path / "a.h5")) as file:
        assert read_usual_layout(FileStream(file)) is None


def test_a_tree_of_three_levels(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("depth", data=np.ones((5000, 1, 2), "f4"), chunks=(1, 1, 2))
    ours, theirs = layouts(tmp_path / "a.h5")
    assert ours == theirs


def test_damaged_headers_are_declined_or_read_and_never_crash(tmp_path):
    write(
        path := tmp_path / "a.h5",
        {"flow": (70, (3, 5), "f2", {"compression": "lzf"}, False), "model": "raft", "stride": 2},
    )
    clean, rng, declined = path.read_bytes(), np.random.default_rng(0), 0
    for position in rng.choice(np.flatnonzero(np.frombuffer(clean, "u1")), 600):
        path.write_bytes(clean[:position] + rng.bytes(int(rng.choice([1, 8]))) + clean[position + 1 :])
        with LocalFile(str(path)) as file:
            try:
                declined += read_usual_layout(FileStream(file)) is None
            except DataError as error:
                assert "the limit is" in str(error)
    assert declined > 100

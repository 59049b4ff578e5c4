"""A stated limit holds however the file is written."""

import io
import struct
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest

from datasets4d import DataError
from datasets4d.formats.npz import NPZ
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.io.files import LocalFile, parse_json
from datasets4d.runtime import limits
from tests.samples import first

FORMS = ["plain", "comment", "prefix", "trailer", "zip64", "zip64 and comment"]


def write_archive(path, form, count=20):
    np.save(array := io.BytesIO(), np.arange(3))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(f"a{number}.npy", array.getvalue())
    body, end = stream.getvalue()[:-22], stream.getvalue()[-22:]
    if "zip64" in form:  # the last record understates what the ones before it say
        size, start = struct.unpack_from("<II", end, 12)
        body += struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start)
        body += struct.pack("<4sIQI", b"PK\6\7", 0, start + size, 1)
        end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 0xFFFF, 0xFFFF, 1, start, 0)
    if "comment" in form:
        end = end[:-2] + b"\5\0hello"
    path.write_bytes(b"#!/bin/sh\n" * (form == "prefix") + body + end + bytes(9) * (form == "trailer"))
    return path


def describe(path):
    with LocalFile(str(path)) as file:
        return NPZ.describe(file).values["a7"]


def read_as_a_worlds(path):
    return NpzArchive(lambda: LocalFile(str(path))).array("a7").tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("read", [describe, read_as_a_worlds])
def test_a_table_of_contents_in_any_form(tmp_path, monkeypatch, form, read):
    assert read(write_archive(tmp_path / "a.npz", form)) == [0, 1, 2]
    for limit, value in (("CONTENTS_BYTES", 500), ("MEMBERS", 19)):
        with monkeypatch.context() as patch:
            path = write_archive(tmp_path / f"{limit}.npz", form)
            patch.setattr(limits, limit, value)
            patch.setattr(zipfile, "ZipInfo", None)  # no entry may be parsed first
            with pytest.raises(DataError, match=rf"{limit}\.npz: .* the limit is {value}"):
                read(path)


@pytest.mark.parametrize("form", FORMS)
def test_an_entry_that_swallows_the_later_ones(tmp_path, form):
    data = bytearray(write_archive(tmp_path / "a.npz", form).read_bytes())
    data[data.rindex(b"a9.npy") - 13] = 0x7F  # the length of its comment
    (tmp_path / "a.npz").write_bytes(data)
    with pytest.raises(DataError, match=r"a\.npz: .* it lists 10 of 20 members"):
        describe(tmp_path / "a.npz")


def test_a_member_that_is_longer_than_its_size(tmp_path):
    data = bytearray(write_archive(tmp_path / "a.npz", "plain").read_bytes())
    struct.pack_into("<I", data, data.rindex(b"a7.npy") - 22, 1)
    (tmp_path / "a.npz").write_bytes(data)
    with pytest.raises(DataError, match=r"a\.npz: a7\.npy is corrupt: it claims 1 bytes"):
        read_as_a_worlds(tmp_path / "a.npz")


def test_many_small_members_are_limited_together(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 1000)
    with pytest.raises(DataError, match=r"a\.npz: .* the limit is 1,000"):
        describe(write_archive(tmp_path / "a.npz", "plain"))


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_nested_json(opening, closing):
    assert parse_json("a.json", opening * 100 + b'"[[["' + closing * 100)
    for depth in (101, 900, 10**6):
        with pytest.raises(DataError, match=r"a\.json: .*(nested too deeply|not valid JSON)"):
            parse_json("a.json", opening * depth + b"1" + closing * depth)


@pytest.mark.parametrize("columns", [2, 40, 400, 40_000])
@pytest.mark.parametrize(
    "filters",
    [
        {"shuffle": True},
        {"compression": "gzip", "fletcher32": True},
        {"compression": "lzf", "shuffle": True},
        dict(hdf5plugin.Zstd()),
    ],
    ids=["shuffle", "gzip", "lzf", "zstd"],
)
def test_a_chunk_that_inflates_to_another_size(tmp_path, hub, filters, columns):
    (tmp_path / "real/a").mkdir(parents=True)
    with h5py.File(tmp_path / "real/a/flow.h5", "w") as file, h5py.File.in_memory() as scratch:
        flow = file.create_dataset("flow", data=np.ones((3, 2, columns, 2), "f2"), chunks=(1, 1, columns, 2), **filters)
        for frame, rows in ((1, columns // 2), (2, columns * 9)):
            other = scratch.create_dataset(None, data=np.ones((rows, 2), "f2"), chunks=(rows, 2), **filters)
            skipped, stored = other.id.read_direct_chunk((0, 0))
            flow.id.write_direct_chunk((frame, 1, 0, 0), stored, skipped)
    for source in (tmp_path, hub.publish(tmp_path)):
        flow = first(source, "real", columns="flow")["flow"]
        assert (flow[0] == 1).all()
        for frame in (1, 2):
            with pytest.raises(DataError, match=rf"flow\.h5: 'flow': its chunk at \({frame}, 1, 0, 0\) is corrupt"):
                flow[frame]


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 512}], ids=str)
def test_a_string_that_claims_gigabytes(tmp_path, options):
    (tmp_path / "real/a").mkdir(parents=True)
    with h5py.File(path := tmp_path / "real/a/flow.h5", "w", **options) as file:
        file["flow"], file["valid"], file["model"] = np.ones((1, 2, 2, 2)), np.ones((1, 2, 2), bool), ["raft", "large"]
        start = file["model"].id.get_offset()
    assert '["raft", "large"]' in first(tmp_path, "real")["metadata"]
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, start + 16, 2**32 - 1)
    path.write_bytes(data + b"\0")
    with pytest.raises(DataError, match=r"flow\.h5: 'model': a string claims 4,294,967,295 bytes"):
        first(tmp_path, "real")

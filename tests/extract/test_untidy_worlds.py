"""Worlds in upper case, with junk, with stray copies, and with parts that were never written."""

import shutil
import zipfile

import h5py
import pytest

from datasets4d.cli import main
from datasets4d.extract.pipeline import extract_world
from datasets4d.runtime.errors import DataError
from tests.extract.worlds import contents, liquid_world, pack
from tests.untidy import add_junk, rezip, to_upper_case


@pytest.fixture
def world(tmp_path):
    return liquid_world(tmp_path / "data/synthetic/A/world")


@pytest.fixture
def want(world, tmp_path):
    extract_world(world, tmp_path / "want")
    return contents(tmp_path / "want")


def extracted(data, out):
    assert main(["extract", "--data", str(data), "--out", str(out), "--device", "cpu"]) == 0
    assert [path.name for path in out.iterdir()] == ["A"]
    return contents(out / "A")


def test_a_folder_in_upper_case_with_junk(world, want, tmp_path):
    for path in world.rglob("*.npz"):
        rezip(path, str.upper)
    with zipfile.ZipFile(world / "meshes/2.npz", "a") as archive:
        archive.writestr("VERTICES_0001 (1).NPY", archive.read("VERTICES_0000.NPY"))
    shutil.copytree(world, tmp_path / "data/synthetic/__MACOSX/world")
    to_upper_case(tmp_path / "data")
    add_junk(tmp_path / "data")
    assert extracted(tmp_path / "data", tmp_path / "out") == want


def test_a_packed_world_in_upper_case_with_junk(world, want, tmp_path, hub):
    with h5py.File(pack(world, tmp_path / "packed/WORLDS/A.H5"), "r+") as file:
        file.visit((names := []).append)
        for name in sorted(names, reverse=True):
            folder, slash, last = name.rpartition("/")
            if last != last.upper():
                file.move(name, f"{folder}{slash}{last.upper()}")
        del file["MESHES/1"]
        file["MESHES/1.NPZ"] = bytearray((world / "meshes/1.npz").read_bytes())
        for junk in ("MESHES/__MACOSX/._1.npz", "MESHES/._1.npz", "DYNAMICS/__MACOSX/a", "DYNAMICS/Thumbs.db"):
            file[junk] = [1]
    add_junk(tmp_path / "packed")
    assert extracted(tmp_path / "packed", tmp_path / "disk") == want
    assert extracted(hub.publish(tmp_path / "packed"), tmp_path / "hub") == want


@pytest.mark.parametrize("name", ["meshes/1.npz", "dynamics/liquid.npz", "camera.json"])
def test_two_files_that_differ_only_in_case(world, tmp_path, name):
    path = world / name
    if path.with_name(path.name.upper()).exists():
        pytest.skip("this file system ignores case")
    shutil.copy(path, path.with_name(path.name.upper()))
    with pytest.raises(DataError, match=f"{path.name.upper()} and {path.name} differ only in case"):
        extract_world(world, tmp_path / "out")


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        (lambda name: name.replace("_0002", "_0002 copy"), "`vertices_0002` is missing, and vertices_0002 copy.npy"),
        (lambda name: name.replace("_0002", "_1"), "vertices_0001.npy and vertices_1.npy are of the same frame"),
    ],
)
def test_a_copy_stands_for_no_frame(world, tmp_path, rename, cause):
    rezip(world / "meshes/2.npz", rename)
    with pytest.raises(DataError, match=f"2.npz: {cause}"):
        extract_world(world, tmp_path / "out")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    "name",
    ["meshes/1/vertices/stack", "meshes/2/vertices/flat", "meshes/2/faces/frames", "dynamics/liquid/pos", "render.mp4"],
)
def test_a_packed_array_that_was_not_all_written(world, tmp_path, name, chunked):
    with h5py.File(packed := pack(world, tmp_path / "a.h5"), "r+") as file:
        values = file.pop(name)[()]
        dataset = file.create_dataset(name, values.shape, values.dtype, chunks=values[:1].shape if chunked else None)
        if chunked:
            dataset[:-1] = values[:-1]
    with pytest.raises(DataError, match=f"a.h5/{name}: .* never written"):
        extract_world(packed, tmp_path / "out")


def test_a_packed_chunk_that_is_too_short(world, tmp_path):
    with h5py.File(packed := pack(world, tmp_path / "a.h5"), "r+") as file:
        _, stored = file["meshes/1/faces/stack"].id.read_direct_chunk((0, 0, 0))
        file["dynamics/liquid/pos"].id.write_direct_chunk((0, 0, 0), stored)
    with pytest.raises(DataError, match=r"a\.h5/dynamics/liquid/pos: its chunk at .* is corrupt"):
        extract_world(packed, tmp_path / "out")

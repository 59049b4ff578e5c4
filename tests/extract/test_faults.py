"""Every faulty world is refused by file and cause, and leaves nothing behind."""

import io
import json
import re
import shutil
import zipfile

import h5py
import numpy as np
import pytest

from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_object
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from tests.extract.worlds import QUAD, contents, drops, edit, liquid_world, make_world, pack, quad

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12345\n"
MESH, WALL, MATERIAL, CAMERA, VIDEO = "meshes/2.npz", "meshes/1.npz", "dynamics/liquid.npz", "camera.json", "render.mp4"


def members(**changes):
    return lambda path: edit(path, **changes)


def entries(**changes):
    def change(path):
        path.write_text(json.dumps(json.loads(path.read_text()) | changes, default=np.ndarray.tolist))

    return change


def text(data):
    return lambda path: path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def copy_wall(path):
    shutil.copy(path.with_name("1.npz"), path)


def flip_a_byte(name):
    """Damage the last byte of a stored member, which only its checksum shows."""

    def change(path):
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays)
        data, values = bytearray(path.read_bytes()), arrays[name].tobytes()
        data[data.rindex(values) + len(values) - 4] ^= 1
        path.write_bytes(data)

    return change


def claim(name, shape):
    """A member whose header claims a shape, with nothing after it."""

    def change(path):
        edit(path, **{name: None})
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(f"{name}.npy", header.getvalue())

    return change


FAULTS = [
    *[(file, remove, "missing") for file in (CAMERA, VIDEO, "meshes")],
    *[(file, text(POINTER), "Git LFS pointer") for file in (CAMERA, VIDEO, MESH, MATERIAL)],
    *[(file, truncate, "truncated") for file in (VIDEO, MESH, MATERIAL)],
    (VIDEO, text(b"not a video"), "MP4"),
    (CAMERA, truncate, "not valid JSON"),
    (CAMERA, text(b"[]"), "`intrinsics` is missing"),
    (CAMERA, entries(intrinsics=np.eye(4)), r"shape \(4, 4\), expected \(3, 3\)"),
    (CAMERA, entries(intrinsics=[[1, 2], "x"]), "not a 3x3 matrix"),
    (CAMERA, entries(intrinsics=np.diag([0, 1, 1])), "singular"),
    (CAMERA, entries(intrinsics=np.diag([np.nan, 1, 1])), "not a finite number"),
    (CAMERA, entries(intrinsics=[[30, 0, 0], [0, 30, 0], [18, 12, 1]]), "ends in the row"),
    (CAMERA, entries(extrinsic=np.diag([1.001, 1, 1, 1])), "off orthonormal"),
    (CAMERA, entries(extrinsic=np.diag([-1, 1, 1, 1])), "mirrored"),
    (MESH, members(faces_0001=None), "`faces_0001` is missing"),
    (MESH, members(faces_0001=None, vertices_0001=None), "run of frames is broken"),
    (MESH, members(faces_0003=QUAD, vertices_0003=quad(1)[0]), "frames 0 to 3, but render.mp4 has 0 to 2"),
    (MESH, lambda path: np.savez(path, other=0), "has no frames"),
    (MESH, members(vertices_0002=np.zeros((4, 2))), r"`vertices_0002` has shape \(4, 2\)"),
    (MESH, members(vertices_0002=np.full((4, 3), np.nan)), "`vertices_0002` has a non-finite vertex"),
    (MESH, members(vertices_0002=np.full((4, 3), 1e300)), "`vertices_0002` has a non-finite vertex"),
    (MESH, members(vertices_0002=np.zeros((3, 3))), "`faces_0002` has the index 3, out of range for 3"),
    (MESH, members(faces_0002=QUAD - 1), "`faces_0002` has the index -1"),
    (MESH, members(faces_0002=QUAD + 2**32), "`faces_0002` has the index 4294967296"),
    (MESH, members(faces_0002=QUAD / 1), "`faces_0002` is float64, expected integers"),
    (MESH, members(faces_0002=np.array([print])), "pickled"),
    (MESH, flip_a_byte("vertices_0002"), "CRC"),
    (MESH, claim("vertices_0000", (10**11, 3)), "1,200,000,000,000 bytes, and the limit is"),
    (WALL, members(vertices_0002=quad(6, 9)[0]), "static object changes on frame 2"),
    (WALL, flip_a_byte("vertices_0002"), "CRC"),
    ("meshes/01.npz", copy_wall, "the other is"),
    ("meshes/0.npz", copy_wall, "not an object id"),
    ("meshes/wall.npz", copy_wall, "not an object id"),
    (MATERIAL, members(ids=np.array([2, 8])), "names the object 8, which has no mesh"),
    (MATERIAL, members(ids=np.array([2.5])), "expected a list of integers"),
    (MATERIAL, members(ids=None), "`ids` is missing"),
    (MATERIAL, members(pos=None), "`pos` is missing"),
    (MATERIAL, members(pos=drops(2, (0, 0, 0))), "`pos` has 2 rows, but render.mp4 has 3"),
    (MATERIAL, members(pos=np.zeros((3, 5))), r"expected float32 \(F, N, 3\)"),
    (MATERIAL, flip_a_byte("pos"), "CRC"),
    (MATERIAL, claim("pos", (3, 10**11, 3)), "and the limit is"),
    (MATERIAL, claim("pos", (3, 1000, 3)), "truncated"),
]


@pytest.fixture
def world(tmp_path):
    return liquid_world(tmp_path / "world")


def refusal(world, out):
    with pytest.raises(DataError) as error:
        extract_world(world, out / "case")
    assert contents(out) == {}
    return str(error.value)


@pytest.mark.parametrize(("file", "damage", "cause"), FAULTS)
def test_a_faulty_folder(world, tmp_path, file, damage, cause):
    damage(world / file)
    message = refusal(world, tmp_path / "out")
    assert str(world / file) in message
    assert re.search(cause, message.replace(str(world), ""))


@pytest.mark.parametrize("file", [MESH, WALL, MATERIAL])
def test_a_damaged_byte_anywhere_in_an_archive_is_refused_or_harmless(world, tmp_path, file):
    extract_world(world, tmp_path / "intact")
    data, refused = (world / file).read_bytes(), 0
    for at in np.random.default_rng(0).integers(0, len(data), 60):
        (world / file).write_bytes(data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :])
        try:
            extract_world(world, tmp_path / "out", overwrite=True)
        except DataError as error:
            assert str(error).startswith(str(world / file))
            refused += 1
        else:
            assert contents(tmp_path / "out") == contents(tmp_path / "intact")
    assert refused > 15


def test_a_zip_bomb_is_refused_by_its_stated_size(world, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FRAME_BYTES", 100_000)
    edit(world / MESH, vertices_0002=np.zeros((10_000, 3), np.float32))
    assert re.search(r"2\.npz: vertices_0002.* the limit is 100,000", refusal(world, tmp_path / "out"))


def replace(name, make):
    def change(file):
        del file[name]
        make(file, name)

    return change


def value(name, data):
    return replace(name, lambda file, name: file.__setitem__(name, data))


def dataset(name, shape, **options):
    return replace(name, lambda file, name: file.create_dataset(name, shape, "f4", **options))


def virtual(file, name):
    layout = h5py.VirtualLayout((3, 4, 3), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "a", (3, 4, 3))
    file.create_virtual_dataset(name, layout)


PACKED_FAULTS = [
    (lambda file: file.pop(CAMERA), "camera.json: the dataset is missing"),
    (value("meshes/1", h5py.ExternalLink("other.h5", "/")), "meshes: '1' is a link"),
    (value("meshes", h5py.SoftLink("/dynamics")), "'meshes' is a link"),
    (dataset("meshes/1/vertices/stack", (3, 4, 3), external="other.bin"), "other files"),
    (replace("meshes/1/vertices/stack", virtual), "other files"),
    (dataset("meshes/1/vertices/stack", (3, 10**11, 3), chunks=(1, 9, 3)), "stack: .* the limit is"),
    (dataset("dynamics/liquid/pos", (3, 10**9, 3), chunks=(1, 9, 3)), "pos: .* the limit is"),
    (dataset("meshes/1/vertices/stack", (2, 4, 3)), "holds 2 arrays for 3 `frames`"),
    (value("meshes/2/vertices/lengths", [4, 5, 5]), "flat: .* does not cut"),
    (value("meshes/2/vertices/lengths", [-1, 10, 4]), "flat: .* does not cut"),
    (value("meshes/2/vertices/frames", [0, 2, 1]), "run of frames is broken"),
    (value("meshes/2/vertices/frames", "text"), "expected numbers"),
    (lambda file: file["meshes/2"].pop("faces"), "`faces_0000` is missing"),
]


@pytest.mark.parametrize(("damage", "cause"), PACKED_FAULTS)
def test_a_faulty_packed_world(world, tmp_path, damage, cause):
    packed = pack(world, tmp_path / "world.h5")
    with h5py.File(packed, "r+") as file:
        damage(file)
    assert re.match(f"{re.escape(str(packed))}.*{cause}", refusal(packed, tmp_path / "out"))


@pytest.mark.parametrize(
    ("damage", "cause"), [(truncate, "truncated"), (text(POINTER), "Git LFS"), (remove, "missing")]
)
def test_a_packed_world_that_is_not_all_there(world, tmp_path, damage, cause):
    damage(packed := pack(world, tmp_path / "world.h5"))
    assert re.match(f"{re.escape(str(packed))}: .*{cause}", refusal(packed, tmp_path / "out"))


def test_a_fault_on_an_unsampled_frame_is_found(tmp_path):
    world = make_world(tmp_path / "world", 302, {})
    write_object(world, 1, [quad(2)] * 301 + [quad(3)])
    assert "static object changes on frame 301" in refusal(world, tmp_path / "out")

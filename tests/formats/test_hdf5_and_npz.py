import io
import os
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest

from datasets4d import DataError, LazyArray
from datasets4d.cli.demo.writers import write_h5, write_npz
from datasets4d.formats.memory import decoded
from datasets4d.formats.npz import HEADER_BYTES, NPZ
from tests.samples import assert_same, first, run_python, write_case

FLOW = np.round(np.random.default_rng(0).normal(size=(5, 30, 41, 2)), 1).astype("f2")
FRAME = {"chunks": (1, 30, 41, 2)}
LAYOUTS = {
    "contiguous": {},
    "plain chunks": FRAME,
    "lzf alone": {**FRAME, "compression": "lzf"},
    "shuffle alone": {**FRAME, "shuffle": True},
    "gzip": {**FRAME, "compression": "gzip", "shuffle": True},
    "checksummed": {**FRAME, "compression": "lzf", "fletcher32": True},
    "tiles": {"chunks": (2, 8, 16, 1), "compression": "lzf", "shuffle": True},
    "zstd": {**FRAME, **hdf5plugin.Zstd()},
    "big-endian": {**FRAME, "compression": "lzf", "shuffle": True, "dtype": ">f2"},
    "float64": {**FRAME, "compression": "lzf", "shuffle": True, "dtype": "f8"},
    "growable": {**FRAME, "compression": "lzf", "maxshape": (None, 30, 41, 2)},
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "real/a").mkdir(parents=True)
    return tmp_path / "real/a/flow.h5"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 512}], ids=str)
def test_any_layout_gives_h5pys_values(path, tmp_path, hub, layout, options):
    with h5py.File(path, "w", **options) as file:
        want = file.create_dataset("flow", data=FLOW, **LAYOUTS[layout])[()]
    for source in (tmp_path, hub.publish(tmp_path)):
        flow = first(source, "real", columns="flow")["flow"]
        assert_same(flow, want)
        assert_same(flow[[4, 0, 1, 1]], want[[4, 0, 1, 1]])


def test_the_sample_has_raw_and_compressed_chunks(sample):
    assert {1, 3} <= set(first(sample, "real")["flow"].located().reference.codecs)


@pytest.mark.parametrize(
    "damage", [lambda chunk: chunk[:-9], lambda chunk: b"\xff" * len(chunk), lambda chunk: chunk + chunk]
)
def test_a_corrupt_chunk_names_its_file_and_frame(path, tmp_path, hub, damage):
    write_h5(path, flow=FLOW)
    with h5py.File(path, "r+") as file:
        file["flow"].id.write_direct_chunk((3, 0, 0, 0), damage(file["flow"].id.read_direct_chunk((3, 0, 0, 0))[1]))
    for source in (tmp_path, hub.publish(tmp_path)):
        flow = first(source, "real", columns="flow")["flow"]
        with pytest.raises(DataError, match=r"real/a/flow\.h5: frame 3 of 'flow' is corrupt"):
            flow[:]
        assert_same(flow[4], FLOW[4])


@pytest.mark.parametrize("name", ["real/a/flow.h5", "real/a/tracks.npz", "videos/a.mp4"])
@pytest.mark.parametrize("cause", ["truncated", "Git LFS pointer"])
def test_a_truncated_file_or_a_pointer_is_named(tmp_path, hub, name, cause):
    write_case(tmp_path, "real", "a", 6, 40, 40, media=True)
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-200] if cause == "truncated" else pointer)
    for source in (tmp_path, hub.publish(tmp_path)):
        with pytest.raises(DataError, match=f"{name}: .*{cause}"):
            first(source, "real")


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_other_files_are_not_reached(path, tmp_path, way):
    write_h5(other := tmp_path / "other.h5", flow=FLOW)
    with h5py.File(path, "w") as file:
        if way == "link":
            file["flow"] = h5py.ExternalLink(other, "flow")
        elif way == "storage":
            file.create_dataset("flow", (1, 2, 2, 2), "f2", external=[(str(other), 0, 16)])
        else:
            layout = h5py.VirtualLayout(FLOW.shape, "f2")
            layout[:] = h5py.VirtualSource(other, "flow", FLOW.shape)
            file.create_virtual_dataset("flow", layout)
    with pytest.raises(DataError, match=r"flow\.h5: 'flow' (is a link|keeps its data in other files)"):
        first(tmp_path, "real")


def test_npz_orders_pickles_and_damage(path, tmp_path):
    tracks, path = np.asfortranarray(FLOW[:, :, 0], "f4"), path.with_name("tracks.npz")
    write_npz(path, tracks=tracks)
    assert_same(first(tmp_path, "real", columns="tracks")["tracks"][:, 2:9], tracks[:, 2:9])
    write_npz(path, deflate=False, tracks=np.zeros((90, 90, 2), "f4"))
    path.write_bytes(path.read_bytes()[:30000] + b"x" + path.read_bytes()[30001:])
    with pytest.raises(DataError, match=r"tracks\.npz: 'tracks' is corrupt: its CRC"):
        first(tmp_path, "real", columns="tracks")["tracks"][0]
    write_npz(path, tracks=np.array([{}]))
    with pytest.raises(DataError, match=r"tracks\.npz: 'tracks' holds pickled"):
        first(tmp_path, "real")


def test_a_file_replaced_after_its_row_was_made(tmp_path):
    folder = write_case(tmp_path, "real", "a", 6, 40, 40, media=True)
    row = first(tmp_path, "real")
    before = {name: np.asarray(row[name]) for name in ("flow", "tracks", "tips", "video")}
    os.utime(folder / "flow.h5", (1, 1))
    assert_same(row["flow"], before["flow"])
    write_case(tmp_path, "real", "a", 6, 40, 42, media=True, seed=9)
    for name in before:
        with pytest.raises(DataError, match=r"/a.*: the file (has changed|is truncated)"):
            row[name][0]
    assert first(tmp_path, "real")["video"][0].shape == (40, 42, 3)


def test_claims_of_terabytes_are_refused_under_a_memory_cap(tmp_path):
    for case in "abcd":
        (tmp_path / "real" / case).mkdir(parents=True)
    for case, shape in (("a", (1000, 1 << 14, 1 << 14, 2)), ("b", (10**9, 1, 1, 2)), ("c", (1, 1 << 16, 1 << 16, 2))):
        with h5py.File(tmp_path / "real" / case / "flow.h5", "w") as file:
            file.create_dataset("flow", shape, "f2", chunks=(1, 1, 1, 2))
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6, 2)}
    )
    with zipfile.ZipFile(tmp_path / "real/d/tracks.npz", "w") as archive:
        archive.writestr("tracks.npy", header.getvalue())
    (tmp_path / "dynpose_eval").mkdir()
    with (tmp_path / "dynpose_eval/manifest.json").open("wb") as sparse:
        sparse.truncate(1 << 33)
    script = """
import resource, sys, datasets4d
load = datasets4d.load_dataset
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for config, case in [*zip(["real"] * 4, "abcd"), ("dynpose", None)]:
    try:
        load(sys.argv[1], config, cases=case)
    except datasets4d.DataError as error:
        print(error)
"""
    lines = run_python("-c", script, tmp_path, env={"OMP_NUM_THREADS": "1"}).splitlines()
    assert len(lines) == 5
    assert all(line.startswith(str(tmp_path)) and "the limit is" in line for line in lines)


@pytest.mark.parametrize(
    ("dtype", "levels"), [("?", [1]), ("u1", [255]), ("u1", [3, 200]), ("f4", [0.5, -0.0]), (">i2", [9])]
)
def test_large_masks_stay_in_memory_packed(tmp_path, monkeypatch, dtype, levels):
    monkeypatch.setattr("datasets4d.formats.npz.PACKED_BYTES", 1)
    rng, mask = np.random.default_rng(0), np.zeros((9, 61, 83), dtype)
    for frame, level in zip(mask[1:], levels * 8):
        frame[rng.integers(30) :, : rng.integers(80)] = level
        frame[0, 0] = levels[0]
    np.savez_compressed(tmp_path / "mask.npz", mask=np.asfortranarray(mask) if dtype == "f4" else mask)
    array = LazyArray(NPZ.reference(str(tmp_path), "mask.npz"))
    for key in (3, -1, np.s_[2:7], np.s_[::-2]):
        assert_same(array[key], mask[key])
    assert 0 < decoded.used < HEADER_BYTES + mask.nbytes / 4

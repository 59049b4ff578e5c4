"""Both forms of a world read the same, a few frames at a time."""

import json
import resource
import tracemalloc

import numpy as np
import pytest

from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import sheet
from datasets4d.formats.world import packed
from tests.extract.worlds import contents, extract, liquid_world, make_world, pack, quad, remeshed


@pytest.mark.parametrize("chunks", [(1, 2, 3), (3, 1, 2), (20, 2, 1)])
def test_a_packed_world_gives_the_bytes_of_its_folder(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr(packed, "_AHEAD_BYTES", 0)
    world = liquid_world(tmp_path / "world", 20)
    (world / "solver").mkdir()
    (world / "solver/manifest.json").write_text(json.dumps({"liquid_ids": [2]}))
    (world / "dynamics/liquid.npz").rename(world / "solver/tracers.npz")
    extract_world(world, tmp_path / "a")
    extract_world(pack(world, tmp_path / "world.h5", chunks), tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_more_objects_than_file_descriptors(tmp_path):
    ids = range(1, 301)
    materials = {f"m{id_}": (np.zeros((2, 1, 3)), [id_]) for id_ in ids}
    world = make_world(tmp_path / "world", 2, {id_: [quad(id_, 999)] * 2 for id_ in ids}, materials)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, before[1]))
    try:
        assert (extract(world)["depth"] == 1).all()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("form", ["folder", "packed"])
def test_a_world_is_never_held_whole(tmp_path, monkeypatch, form):
    monkeypatch.setattr("datasets4d.extract.render.rendering.keep_freed_blocks", lambda: None)
    frames, (u, v, faces) = 200, sheet(1, 1)
    square = np.stack([u, v, 2 + 0 * u], axis=1)
    meshes = [remeshed((np.resize(square + frame / 999, (9000, 3)), faces), frame) for frame in range(frames)]
    positions = np.broadcast_to(np.resize(square, (9000, 3)), (frames, 9000, 3))
    world = make_world(tmp_path / "world", frames, {1: meshes}, {"m": (np.ascontiguousarray(positions), [1])})
    world = pack(world, tmp_path / "world.h5") if form == "packed" else world
    extract_world(liquid_world(tmp_path / "warm"), tmp_path / "warm.out")
    tracemalloc.start()
    try:
        extract_world(world, tmp_path / "out", threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < positions.size * 4 / 2  # the vertices alone, or the particles alone, are twice this

"""The CUDA path against a test double of nvdiffrast, and against the real one where there is a GPU."""

import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from datasets4d.cli.extract import main
from datasets4d.extract.devices import DeviceError, open_rasteriser
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.extract.sample import write_sample_world
from tests.extract.relations import assert_consistent, read_case
from tests.extract.test_particles import assert_carries_by_the_definition, clouds
from tests.extract.worlds import HEIGHT, QUAD, WIDTH, K, compare, contents, extract, liquid_world, make_world, quad

torch = pytest.importorskip("torch")

from datasets4d.extract.render.cuda import particles as cuda_particles  # noqa: E402
from datasets4d.extract.render.cuda import rasteriser as cuda  # noqa: E402
from datasets4d.extract.render.cuda.renderer import Nvdiffrast  # noqa: E402


@pytest.fixture
def rasteriser(double):
    return Nvdiffrast(torch.device("cpu"))


def soup(count, distance):
    rng = np.random.default_rng(0)
    vertices = (rng.normal(size=(count, 1, 3)) + rng.normal(size=(count, 3, 3)) + (0, 0, distance)).reshape(-1, 3)
    return vertices @ K.T, np.arange(3 * count, dtype=np.uint32).reshape(-1, 3), HEIGHT, WIDTH


def test_the_conformance_worlds_pass_as_snapped(rasteriser, shared, tmp_path):
    for case in (shared / "conformance/data/synthetic").iterdir():
        extract_world(case / "world", tmp_path / "data" / case.name, extras="all", rasteriser=rasteriser)
        assert_consistent(read_case(tmp_path / "data" / case.name))
    assert compare(shared, tmp_path / "data", "--snapped") == "8 of 8 cases agree"
    for world in (shared / "conformance/packed/worlds").iterdir():
        extract_world(world, tmp_path / "packed" / world.stem, extras="all", rasteriser=rasteriser, threads=3)
    assert contents(tmp_path / "packed").items() <= contents(tmp_path / "data").items()


def test_with_the_same_triangles_tensors_give_what_the_kernels_give(rasteriser, tmp_path):
    write_sample_world(tmp_path / "world", frames=4, height=48, width=64, seed=1)
    extract_world(tmp_path / "world", tmp_path / "tensors", extras="all", rasteriser=rasteriser)
    extract_world(tmp_path / "world", tmp_path / "kernels", extras="all", rasteriser=rasteriser.__call__)
    got, expected = read_case(tmp_path / "tensors"), read_case(tmp_path / "kernels")
    for name, array in expected.items():
        tolerance = 2e-3 if array.dtype == np.float16 else 1e-5
        assert got[name].dtype == array.dtype
        assert_allclose(got[name], array, rtol=tolerance, atol=tolerance, err_msg=name)


@settings(max_examples=40)
@given(clouds(), st.sampled_from([2000, 1 << 23]))
def test_particles_carry_tensors_by_the_definition(cloud, most_pairs):
    def carry(*arrays):
        with patch.object(cuda_particles, "MOST_PAIRS", most_pairs):
            return cuda_particles.carry(*map(torch.from_numpy, arrays)).numpy()

    assert_carries_by_the_definition(carry, cloud)


def test_cases_share_one_device_from_threads(rasteriser, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets4d.extract.devices._open_cuda", lambda gpu: rasteriser)
    for frames, case in enumerate("abc", 2):
        world = liquid_world(tmp_path / "synthetic" / case / "world", frames)
        extract_world(world, tmp_path / "expected" / case, rasteriser=rasteriser)
    calls = sys.modules["nvdiffrast.torch"].calls
    alone = len(calls)
    assert main(["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--device=cuda", "--jobs=2"]) == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    assert len(calls) == 2 * alone  # a forked worker's calls would not be seen here


@pytest.mark.parametrize(
    ("cores", "cases", "words"),
    [
        (2, 4, "cpu through nvdiffrast, since it was measured to be faster from 4 cases on 2 cores"),
        (2, 3, "cpu, since fewer than 4 cases do not repay CUDA's start-up"),
        (16, 100, "cpu, since it was measured to be faster than CUDA on 16 cores"),
        (8, 100, "cpu, since CUDA was measured on 2 and 16 cores only, and this run has 8"),
    ],
)
def test_auto_follows_the_measurements(rasteriser, monkeypatch, cores, cases, words):
    monkeypatch.setattr("datasets4d.extract.devices._open_cuda", lambda gpu: rasteriser)
    monkeypatch.setenv("DATASETS4D_THREADS", str(cores))
    chosen, said = open_rasteriser("auto", cases=cases)
    assert (chosen is rasteriser, said) == ("nvdiffrast" in words, words)


def test_the_conformance_worlds_pass_on_a_gpu(shared, tmp_path):
    try:
        open_rasteriser("cuda")
    except DeviceError as error:
        pytest.skip(str(error))
    assert main(["--data", str(shared / "conformance/data"), "--out", str(tmp_path), "--device", "cuda"]) == 0
    assert compare(shared, tmp_path, "--snapped") == "8 of 8 cases agree"


def test_clip_positions_put_the_first_pixel_and_the_near_plane_at_minus_one():
    projected = np.array([[0, 0, 0.25], [WIDTH * 1e9, HEIGHT * 1e9, 1e9]])
    clip = cuda.clip_positions(torch.from_numpy(projected), 0.25, HEIGHT, WIDTH).numpy()
    assert_allclose(clip[:, :3] / clip[:, 3:], [[-1, -1, -1], [1, 1, 1]])


@pytest.mark.parametrize("distance", [0, 1, 6])
def test_it_agrees_with_the_z_buffer_but_for_snapping(rasteriser, distance):
    assert np.mean(rasteriser(*soup(20, distance)) != ZBuffer()(*soup(20, distance))) < 0.02


def test_a_centimetre_resolves_at_100_m_above_a_floor_that_passes_behind_the_camera(rasteriser):
    floor = np.array([[-200, 2, -50], [200, 2, -50], [200, 2, 90], [-200, 2, 90]])
    vertices = np.concatenate([floor, quad(100, 500)[0], quad(100.01, 500)[0]])
    seen = rasteriser(vertices @ K.T, np.concatenate([QUAD, QUAD + 4, QUAD + 8]).astype(np.uint32), HEIGHT, WIDTH)
    assert set(seen[: HEIGHT // 2].ravel() // 2) == {1}
    assert set(seen[HEIGHT // 2 + 1 :].ravel() // 2) == {0}


def test_a_mesh_past_the_triangle_limit_is_split(rasteriser, double, monkeypatch):
    assert 8 * cuda.BATCH <= double.MOST_TRIANGLES
    projected, faces, *size = soup(20, 6)
    twice = np.concatenate([faces, faces])
    whole = rasteriser(projected, twice, *size)
    monkeypatch.setattr(cuda, "BATCH", 7)
    split = rasteriser(projected, twice, *size)
    assert double.calls == [40, 7, 7, 7, 7, 7, 5]
    assert np.mean(split != whole) < 0.01
    assert split[split >= 0].min() >= 20  # the later copy wins across batches too


def test_each_frame_is_rasterised_once_and_the_static_objects_once_in_all(rasteriser, double, tmp_path):
    got = extract(liquid_world(tmp_path / "world", 5), rasteriser=rasteriser)
    assert len(double.calls) == 5 + 1
    assert_array_equal(np.unique(got["depth"]), [2, 5])


def test_nothing_in_view_is_never_passed_on(rasteriser, double, tmp_path):
    got = extract(make_world(tmp_path / "world", 2, {1: [quad(-2)]}), rasteriser=rasteriser)
    assert np.isposinf(got["depth"]).all()
    assert double.calls == []


def test_each_rank_takes_its_own_gpu(double, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    rasteriser, words = open_rasteriser("cuda", gpu=1)
    assert (rasteriser.rasterise._context.device, words) == (torch.device("cuda:1"), "cuda:1 through nvdiffrast")
    with pytest.raises(DeviceError, match="local rank 2 has no GPU of its own: torch sees 2"):
        open_rasteriser("cuda", gpu=2)


def test_what_is_missing_is_named(double, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("DATASETS4D_THREADS", "2")
    rasteriser, words = open_rasteriser("auto", cases=8)
    assert isinstance(rasteriser, ZBuffer)
    assert words.endswith("sees no CUDA GPU")

    monkeypatch.setitem(sys.modules, "nvdiffrast", None)
    liquid_world(tmp_path / "synthetic/a/world")
    assert main(["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--device", "cuda"]) == 1
    assert "nvdiffrast is not installed" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()

"""Whole submissions: the benchmark's values, and its gates and states."""

import json
import shutil
from fractions import Fraction

import h5py
import numpy as np
import pytest

import datasets4d
from datasets4d.cli.demo.writers import write_h5, write_mp4, write_npz
from datasets4d.evaluation.scorers.world import scorer
from datasets4d.extract.pipeline import render_world
from datasets4d.extract.render.rendering import Rendering
from datasets4d.extract.sample import FPS, write_material, write_object
from datasets4d.formats.world.world import open_world
from datasets4d.sets.estimates.facts import TRANSPARENT
from tests.evaluation import plain_scores as plain
from tests.evaluation.submissions import FOUR, FRAMES, HEIGHT, WIDTH, causes, score_pair, write_pair
from tests.extract import worlds
from tests.extract.worlds import edit, quad
from tests.samples import moving_frames, pyav_frames

WITH_FEATURES = [*FOUR, "semantic_dinov3", "geophys_dinov3"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = write_pair(tmp_path_factory.mktemp("pair"))
    for file in ("semantic_dinov3.npz", "geophys_dinov3.npz"):
        shutil.copy(root / "source/real/a" / file, root / "model/a")
    return root


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "pair")


@pytest.fixture
def world(root):
    return root / "model/a/world"


@pytest.mark.parametrize("model", ["near", "perturbed", "bad"])
def test_the_benchmarks_own_scores(shared, model):
    folder = shared / "conformance/scoring"
    table = datasets4d.score(folder / "submissions" / model, datasets4d.load_dataset(folder / "reference", "real"))
    assert [*table.columns] == [*FOUR, "reason"] and table.index.name == "case"
    details = json.loads((folder / "details.json").read_text())[model]
    for case, expected in json.loads((folder / "scores.json").read_text())[model].items():
        assert causes(table, case) == {name: f"uncomputable {cause}" for name, cause in details[case]["causes"].items()}
        for name in set(FOUR) - details[case]["causes"].keys():
            spread = expected["flow_spread"] if name == "flow_distribution" else 0
            assert table.loc[case, name] == pytest.approx(expected[name], abs=1e-5 + spread), (case, name)


def test_the_scores_through_the_cuda_renderer(root, double, monkeypatch):
    import torch

    from datasets4d.extract.render.cuda.renderer import Nvdiffrast

    on_the_cpu = score_pair(root)
    monkeypatch.setattr(scorer, "open_rasteriser", lambda device: (Nvdiffrast(torch.device("cpu")), device))
    on_tensors = datasets4d.score(root / "model", datasets4d.load_dataset(root / "source", "real"), device="cuda")
    assert double.calls
    np.testing.assert_allclose(on_tensors[FOUR], on_the_cpu[FOUR], atol=0.03)  # it snaps vertices, on few pixels


def test_without_the_video_the_texture_test_is_skipped(shared, tmp_path):
    folder = shared / "conformance/scoring"
    source = shutil.copytree(folder / "reference", tmp_path / "source", ignore=shutil.ignore_patterns("videos"))
    table = datasets4d.score(folder / "submissions/near", datasets4d.load_dataset(source, "real"), "track2d_dtw")
    details = json.loads((folder / "details.json").read_text())["near"]
    for case in ("closeup", "rigid"):
        assert table.loc[case, "track2d_dtw"] == pytest.approx(details[case]["track2d_dtw_without_video"], abs=1e-5)


@pytest.mark.parametrize("stride", [1, 3])
def test_all_four_against_the_transcription(tmp_path, stride):
    root = write_pair(tmp_path, stride=stride)
    world, case = root / "model/a/world", root / "source/real/a"
    reference = dict(np.load(case / "tracks.npz"))
    with open_world(world) as opened:
        opened.stride, opened.samples = stride, len(range(0, FRAMES, stride))
        rendering = Rendering(opened, ["depth", "flow", "flow_valid"], queries=reference["queries"], exact_flow=True)
        frames = list(rendering)
    with render_world(world, ["dynamic_mask"]) as every_frame:
        masks = [frame["dynamic_mask"] for frame in every_frame]
    with h5py.File(case / "flow.h5") as flow, h5py.File(case / "depth.h5") as depth:
        steps = zip(flow["flow"], flow["valid"], frames)
        gaps = [plain.flow_gap(u, valid, frame["flow"], frame["flow_valid"]) for u, valid, frame in steps]
        errors = [plain.depth_error(disparity, frame["depth"]) for disparity, frame in zip(depth["disparity"], frames)]
    picture = pyav_frames(root / "source/videos/a.mp4")[0]
    true_masks = np.load(root / "source/annotations/a/dynamic_mask.npz")["mask"]
    expected = [
        1 - np.mean([gap for gap in gaps if gap is not None]),
        plain.track2d(reference, picture, rendering.tracks.xy, rendering.tracks.visible),
        np.mean(errors),
        np.mean([plain.iou(*pair) for pair in zip(true_masks, masks, strict=True)]),
    ]
    assert all(0 < value < 1 for value in expected)
    np.testing.assert_allclose(score_pair(root).loc["a", FOUR].astype(float), expected, atol=1e-5)


@pytest.mark.parametrize("pixels", [0.5001, 1e5])
def test_the_worlds_flow_is_not_rounded_to_float16(tmp_path, pixels):
    """Rounded, the first would not move, and the second would be infinite and so score 1."""
    meshes = [quad(2, 0.5), quad(2, 0.5, (pixels * 2 / worlds.FOCAL, 0, 0))]
    positions = np.stack([vertices for vertices, _ in meshes])
    worlds.make_world(tmp_path / "model/a/world", 2, {1: meshes}, {"m": (positions, [1])})
    shape = 1, worlds.HEIGHT, worlds.WIDTH
    write_h5(tmp_path / "source/real/a/flow.h5", flow=np.zeros((*shape, 2), "f2"), valid=np.ones(shape, bool), stride=1)
    assert score_pair(tmp_path, FOUR[0]).loc["a", FOUR[0]] == pytest.approx(0, abs=0.05)


def render(world, frames=FRAMES, height=HEIGHT, width=WIDTH, fps=FPS):
    write_mp4(world / "render.mp4", moving_frames(frames, height, width), fps)


def damage_render(world):
    data = bytearray((world / "render.mp4").read_bytes())
    end = data.index(b"moov") - 8
    data[end - 300 : end - 100] = bytes(range(200))
    (world / "render.mp4").write_bytes(data)


VIDEO_FAULTS = {
    "absent": (lambda world: (world / "render.mp4").unlink(), "no_video"),
    "no video": (lambda world: (world / "render.mp4").write_text("hello"), "undecodable_video"),
    "damaged": (damage_render, "undecodable_video"),
    "longer": (lambda world: render(world, frames=FRAMES + 1), "video_mismatch"),
    "taller": (lambda world: render(world, height=HEIGHT + 2), "video_mismatch"),
    "wider": (lambda world: render(world, width=WIDTH + 2), "video_mismatch"),
    "slower": (lambda world: render(world, fps=Fraction(24000, 1001)), "video_mismatch"),
}


@pytest.mark.parametrize("has_video", [True, False])
@pytest.mark.parametrize("fault", VIDEO_FAULTS)
def test_the_video_gate_fails_every_score(root, world, fault, has_video):
    spoil, cause = VIDEO_FAULTS[fault]
    spoil(world)
    if not has_video:
        shutil.rmtree(root / "source/videos")
    assert causes(score_pair(root, WITH_FEATURES)) == dict.fromkeys(WITH_FEATURES, f"error {cause}")


def test_rates_are_compared_as_exact_fractions(root, world):
    write_mp4(root / "source/videos/a.mp4", moving_frames(FRAMES, HEIGHT, WIDTH), Fraction(30000, 1001))
    render(world, fps=Fraction(2997, 100))
    assert causes(score_pair(root, "depth_error")) == {"depth_error": "error video_mismatch"}
    render(world, fps=Fraction(30000, 1001))
    assert not causes(score_pair(root, "depth_error"))


def test_the_length_is_checked_with_nothing_loaded_but_the_flow(root, world, caplog):
    whole = score_pair(root).loc["a", FOUR[0]]
    assert score_pair(root, FOUR[0], columns=["flow", "flow_valid"]).loc["a", FOUR[0]] == whole
    assert "loaded without video" in caplog.text
    render(world, frames=FRAMES + 1)
    assert causes(score_pair(root, FOUR[0], columns=["flow", "flow_valid"])) == {FOUR[0]: "error video_mismatch"}


def in_box(**changes):
    return lambda world: edit(world / "dynamics/box.npz", **changes)


def particle(frames, value, axes=slice(None)):
    """A change to the box's particles, which rendering never reads."""

    def spoil(world):
        positions = np.load(world / "dynamics/box.npz")["pos"]
        positions[frames, 0, axes] = value
        in_box(pos=positions)(world)

    return spoil


def link_camera(world):
    (world / "camera.json").rename(world / "other.json")
    (world / "camera.json").symlink_to("other.json")


def without_triangles(world):
    for id_ in range(1, 5):
        write_object(world, id_, [(np.zeros((0, 3)), np.zeros((0, 3)))])


def write_manifest(world):
    (world / "solver").mkdir()
    (world / "solver/manifest.json").write_text("{}")


TRIANGLE = np.array([[0, 1, 2]], "i4")
WORLD_FAULTS = {
    "has no camera.json": lambda world: (world / "camera.json").unlink(),
    "has no meshes/": lambda world: shutil.rmtree(world / "meshes"),
    "has no dynamics/": lambda world: shutil.rmtree(world / "dynamics"),
    "symbolic link": link_camera,
    "only files named <id>.npz": lambda world: (world / "meshes/notes.txt").touch(),
    "not an object id": lambda world: shutil.copy(world / "meshes/1.npz", world / "meshes/floor.npz"),
    "unknown member `colours`": lambda world: edit(world / "meshes/1.npz", colours=np.zeros(3)),
    "unknown member `mass`": in_box(mass=np.zeros(3)),
    "has no frames": lambda world: np.savez(world / "meshes/9.npz"),
    "no object has a triangle": without_triangles,
    "`faces_0007` is int64": lambda world: edit(world / "meshes/3.npz", faces_0007=TRIANGLE.astype("i8")),
    "`pos` is float64": in_box(pos=np.zeros((FRAMES, 2, 3))),
    "`ids` is int32": in_box(ids=np.array([3], "i4")),
    "`ids` is empty": lambda world: write_material(world, "idle", np.zeros((FRAMES, 1, 3)), []),
    "both `faces` and `tets`": in_box(faces=TRIANGLE, tets=np.array([[0, 1, 2, 3]], "i4")),
    "partly NaN": particle(FRAMES - 1, np.nan, 1),
    "infinite": particle(2, np.inf),
    "never alive": particle(slice(None), np.nan),
    "alive a second time on frame 4": particle(3, np.nan),
    "liquid_ids": write_manifest,
    "non-finite vertex": lambda world: edit(world / "meshes/3.npz", vertices_0007=np.full((8, 3), np.nan)),
    "not a zip archive": lambda world: (world / "meshes/4.npz").write_bytes(b"PK"),
}


@pytest.mark.parametrize("words", WORLD_FAULTS)
def test_the_world_gate_fails_all_but_the_features(root, world, words):
    WORLD_FAULTS[words](world)
    (root / "source/real/a/flow.h5").unlink()  # an error comes before `uncomputable`
    table = score_pair(root, WITH_FEATURES)
    is_absent = words.startswith("has no ") and words != "has no frames"
    assert causes(table) == dict.fromkeys(FOUR, "error no_world" if is_absent else "error invalid_world")
    assert words in table.loc["a", "reason"]
    assert table.loc["a", WITH_FEATURES[4:]].tolist() == pytest.approx([1, 1])


def test_what_the_world_gate_allows(root, world):
    expected = score_pair(root)
    vertices = np.load(world / "meshes/3.npz")["vertices_0002"]
    edit(world / "meshes/3.npz", vertices_0002=vertices.astype("f8"))
    particle([0, 1, FRAMES - 1], np.nan)(world)
    in_box(faces=TRIANGLE)(world)
    for name in ("dynamics/notes.txt", "meshes/.DS_Store", "scene.blend"):
        (world / name).touch()
    assert score_pair(root).equals(expected)


@pytest.mark.parametrize(
    ("file", "metric", "cause"),
    [
        ("real/a/flow.h5", "flow_distribution", "uncomputable no_reference"),
        ("real/a/tracks.npz", "track2d_dtw", "uncomputable no_reference"),
        ("annotations/a/dynamic_mask.npz", "dynamic_iou", "uncomputable no_reference"),
        ("real/a/depth.h5", "depth_error", "error metric_failure"),
    ],
)
def test_a_missing_reference_costs_its_own_score(root, file, metric, cause):
    expected, others = score_pair(root), [name for name in FOUR if name != metric]
    (root / "source" / file).unlink()
    table = score_pair(root)
    assert causes(table) == {metric: cause} and table[others].equals(expected[others])


def test_a_faulty_reference_costs_its_own_score(root):
    case = root / "source/real/a"
    queries = np.load(case / "tracks.npz")["queries"]
    queries[0, 1] = WIDTH - 0.5  # it rounds to even, and so out of the picture
    edit(case / "tracks.npz", queries=queries)
    with h5py.File(case / "depth.h5", "r+") as file:
        file["disparity"][3] = np.nan
    with h5py.File(case / "flow.h5", "r+") as file:
        file["flow"].id.write_direct_chunk((2, 0, 0, 0), b"\xff" * 50)
    failed = dict.fromkeys(FOUR[:2], "error metric_failure")
    assert causes(score_pair(root)) == failed | {"depth_error": "error degenerate"}


def test_one_frame_has_no_flow(tmp_path):
    (worlds.make_world(tmp_path / "model/a/world", 1, {1: [quad(2)]}) / "dynamics").mkdir()
    shape = 0, worlds.HEIGHT, worlds.WIDTH
    write_h5(tmp_path / "source/real/a/flow.h5", flow=np.zeros((*shape, 2), "f2"), valid=np.ones(shape, bool), stride=1)
    assert causes(score_pair(tmp_path, FOUR[0])) == {FOUR[0]: "error metric_failure"}


@pytest.mark.parametrize("columns", [None, ["dinov3", "disparity"]])
def test_a_transparent_case_is_excluded_even_without_an_output(root, columns):
    (root / "source/real/a").rename(root / "source/real" / TRANSPARENT[0])
    table = score_pair(root, [*FOUR, "semantic_dinov3"], columns=columns, cases=TRANSPARENT[0])
    reasons = causes(table, TRANSPARENT[0])
    assert reasons.pop("semantic_dinov3").startswith("not_generated")
    assert reasons == dict.fromkeys(FOUR, "excluded transparent")


def test_features_from_files_and_from_a_function(root, world):
    cases = datasets4d.load_dataset(root / "source", "real", split="test")
    names = ["semantic_dinov3", "geophys_dinov3"]
    write_npz(root / "model/a/semantic_dinov3.npz", embeddings=cases[0]["dinov3"][:-1])
    (root / "model/a/geophys_dinov3.npz").unlink()
    reasons = causes(datasets4d.score(root / "model", cases, names))
    assert reasons[names[0]] == "error metric_failure" and reasons[names[1]].startswith("not_generated")

    def model(row):
        return {"world": world, "dinov3": -row["dinov3"][:], "geophys": np.full((FRAMES, 16), np.nan)}

    table = datasets4d.score(model, cases, names)
    assert table.loc["a", names[0]] == pytest.approx(0) and causes(table) == {names[1]: "error degenerate"}


def test_geophys_needs_eight_frames(tmp_path):
    root = write_pair(tmp_path, stride=2)
    shutil.copy(root / "source/real/a/geophys_dinov3.npz", root / "model/a")
    assert causes(score_pair(root, "geophys_dinov3")) == {"geophys_dinov3": "uncomputable no_pairing"}

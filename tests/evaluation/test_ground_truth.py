"""The scorer of `synthetic`, on outputs as people save them."""

import tracemalloc

import numpy as np
import pytest
import torch
from pytest import approx

import datasets4d
from datasets4d.cli.demo.writers import write_npz
from datasets4d.evaluation.outcomes import NoScore, State
from datasets4d.evaluation.scorers.ground_truth import GroundTruthScorer
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_sample_world
from tests.evaluation import published
from tests.samples import first, stream

SCORER = GroundTruthScorer()
HEIGHT, WIDTH = 36, 48
NEEDS = {
    "flow": {"epe", "outliers"},
    "depth": {"abs_rel", "delta1"},
    "tracks": {"average_jaccard", "average_pts_within_thresh"},
    "tracks_visible": {"average_jaccard", "occlusion_accuracy"},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("truth")
    write_sample_world(root / "world", frames=6, height=HEIGHT, width=WIDTH, seed=0)
    extract_world(root / "world", root / "synthetic/a")
    return root


@pytest.fixture
def row(root):
    return first(root, "synthetic")


@pytest.fixture
def output(row):
    rng, (flow, depth, tracks, visible) = np.random.default_rng(0), (row[name][:] for name in NEEDS)
    return {
        "flow": (flow + rng.normal(0, 2, flow.shape)).astype("f2"),
        "depth": (3 * depth.clip(max=50) * rng.lognormal(0, 0.2, depth.shape)).astype("f4"),
        "tracks": tracks + rng.normal(0, 1, tracks.shape),
        "tracks_visible": visible ^ (rng.random(visible.shape) < 0.1),
    }


@pytest.fixture(params=["whole", "by the frame"])
def any_size(request, monkeypatch):
    if request.param == "by the frame":
        monkeypatch.setattr("datasets4d.formats.model_outputs.WHOLE_BYTES", 0)
        monkeypatch.setattr("datasets4d.evaluation.metrics.frames.BLOCK_BYTES", 1)


def scored(row, output, metrics=SCORER.metrics):
    output = output if isinstance(output, dict) else SCORER.open(output, "a")
    return SCORER.score({name: row[name] for name in SCORER.columns(metrics)}, output, metrics)


def gaps(outcomes):
    return {metric: own.state for metric, own in outcomes.items() if isinstance(own, NoScore)}


def expected(row, output):
    scale, queries = (256 / WIDTH, 256 / HEIGHT), row["track_queries"][:, 0]
    tracks = output["tracks"] * scale, output["tracks_visible"], row["tracks"][:] * scale, row["tracks_visible"][:]
    flow = published.flow_errors(output["flow"], row["flow"][:], row["flow_valid"][:])
    depth = published.depth_errors(output["depth"], row["depth"][:])
    return approx(flow | depth | published.track_scores(*tracks, queries), rel=1e-5)


@pytest.mark.parametrize("deflate", [False, True])
def test_an_archive_as_people_save_it(row, output, tmp_path, any_size, deflate):
    untidy = {
        "flow": output["flow"][None].astype(">f8"),
        "depth": output["depth"][:, None],
        "tracks": np.asfortranarray(output["tracks"]),
        "tracks_visible": output["tracks_visible"] * 0.6 + 0.2,
        "settings": {"pickled": True},
    }
    write_npz(tmp_path / "a.npz", deflate=deflate, **untidy)
    assert scored(row, tmp_path) == expected(row, output)


def test_the_truth_is_perfect(row):
    assert list(scored(row, {name: row[name] for name in NEEDS}).values()) == [0, 0, 0, 1, 1, 1, 1]
    disparity = torch.tensor(5 / row["depth"][:] - 2)
    assert scored(row, {"disparity": disparity}, ["abs_rel", "delta1"]) == approx({"abs_rel": 0, "delta1": 1}, abs=1e-5)


def test_a_models_own_grid_is_brought_to_ours(row, output, tmp_path, any_size):
    coarse = {name: output[name][:, ::3, ::2].astype("f4") for name in ("flow", "depth")}
    fine = {name: values.repeat(3, 1).repeat(2, 2) for name, values in coarse.items()}
    own = coarse | {"flow": coarse["flow"] / (2, 3), "tracks": output["tracks"] / (2, 3)}
    write_npz(tmp_path / "a.npz", **output | own, tracks_grid=(HEIGHT // 3, WIDTH // 2))
    assert scored(row, tmp_path) == expected(row, output | fine)
    tracks = datasets4d.array(own["tracks"], "tracks", grid=(HEIGHT // 3, WIDTH // 2))
    assert scored(row, output | {"tracks": tracks}) == expected(row, output)

    disparity = torch.tensor(1 / coarse["depth"])
    smooth = torch.nn.functional.interpolate(disparity[None], (HEIGHT, WIDTH), mode="bilinear", align_corners=True)
    errors = published.depth_errors(smooth[0].numpy(), row["depth"][:], align="disparity")
    assert scored(row, {"disparity": disparity}, ["abs_rel", "delta1"]) == approx(errors, rel=1e-4)


@pytest.mark.parametrize("name", NEEDS)
def test_a_missing_or_faulty_array_costs_only_its_metrics(row, output, tmp_path, name):
    values = output.pop(name)
    assert gaps(scored(row, output)) == dict.fromkeys(NEEDS[name], State.NOT_GENERATED)
    for wrong in (values[1:], values.swapaxes(-1, -2), values[:, :0], values.astype("S1"), None, 1.0):
        write_npz(tmp_path / "a.npz", **output, **{name: wrong})
        outcomes = scored(row, tmp_path)
        assert gaps(outcomes) == dict.fromkeys(NEEDS[name], State.ERROR)
        assert all(outcomes[metric].cause.startswith(f"{tmp_path}/a.npz") for metric in NEEDS[name])


@pytest.mark.parametrize("deflate", [False, True])
def test_a_damaged_archive(row, output, tmp_path, any_size, deflate):
    write_npz(path := tmp_path / "a.npz", deflate=deflate, **output)
    data = bytearray(path.read_bytes())
    data[20_000] ^= 1  # in the flow
    path.write_bytes(data)
    assert gaps(scored(row, tmp_path)) == dict.fromkeys(NEEDS["flow"], State.ERROR)
    path.write_bytes(data[:-100])
    assert gaps(scored(row, tmp_path)) == dict.fromkeys(SCORER.metrics, State.ERROR)
    np.savez(path, output["depth"])
    assert "it holds arr_0, and none of depth" in scored(row, tmp_path)["epe"].cause


def test_nan_never_helps(row, output):
    clean = scored(row, output)
    for name in ("flow", "depth", "tracks"):
        output[name][::2] = np.nan
    holed = scored(row, output)
    assert gaps(holed) == {"epe": State.ERROR}
    assert all(holed[name] > clean[name] for name in ("outliers", "abs_rel"))
    assert all(holed[name] < clean[name] for name in ("delta1", *NEEDS["tracks"]))


def test_a_case_without_truth_and_one_without_an_output(sample, row, output, tmp_path):
    assert gaps(scored(first(sample, "synthetic", "B_02"), output)) == dict.fromkeys(
        SCORER.metrics, State.NOT_APPLICABLE
    )
    assert gaps(scored(row, tmp_path)) == dict.fromkeys(SCORER.metrics, State.NOT_GENERATED)


def test_a_fault_of_the_reference_is_not_the_models(editable):
    row = first(editable, "synthetic", "B_01")
    depth = row["depth"][:]
    (editable / "synthetic/B_01/depth.h5").write_bytes(b"")
    with pytest.raises(datasets4d.DataError, match=r"depth\.h5"):
        scored(row, {"depth": depth}, ["abs_rel"])


@pytest.mark.parametrize("deflate", [False, True])
def test_a_long_output_is_never_held_whole(tmp_path, monkeypatch, deflate):
    monkeypatch.setattr("datasets4d.formats.model_outputs.WHOLE_BYTES", 1 << 20)
    monkeypatch.setattr("datasets4d.evaluation.metrics.frames.BLOCK_BYTES", 1 << 20)
    flow = np.ones((400, 100, 100, 2), "f4")
    write_npz(tmp_path / "a.npz", deflate=deflate, flow=flow)
    datasets4d.metrics.flow_errors(flow[:1], flow[:1])  # compiling takes memory
    tracemalloc.start()
    outcomes = scored({"flow": flow, "flow_valid": np.broadcast_to(True, flow.shape[:3])}, tmp_path, ["epe"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert outcomes == {"epe": 0} and peak < flow.nbytes / 4


def test_through_score_with_only_some_columns(root, row, output, tmp_path):
    write_npz(tmp_path / "a.npz", **output)
    cases = stream(
        root, "synthetic", columns=["flow", "flow_valid", "depth", "tracks", "tracks_visible", "track_queries"]
    )
    for outputs in (tmp_path, lambda _: output):
        assert datasets4d.score(outputs, cases).loc["a"].drop("reason").to_dict() == expected(row, output)


def test_true_depth_is_downloaded_once(root, output, hub):
    row = first(hub.publish(root), "synthetic")
    hub.reset()
    outcomes = scored(row, output, ["abs_rel", "delta1"])
    assert hub.reset()["bytes"] < 1.5 * (root / "synthetic/a/depth.h5").stat().st_size
    assert outcomes == approx(published.depth_errors(output["depth"], row["depth"][:]))

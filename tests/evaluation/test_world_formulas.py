"""Each step of the benchmark's scores, against its plain transcription."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import datasets4d
from datasets4d.evaluation.metrics.features import path_statistics
from datasets4d.evaluation.scorers.world import depth, flow, masks, tracks
from tests.evaluation import plain_scores as plain

generators = st.integers(0, 1 << 30).map(np.random.default_rng)
shares = st.sampled_from([0, 0.02, 0.5, 1])
ALL = np.ones((4, 6), bool)


def uniform(u, v=0.0, dtype="f4"):
    return np.full((4, 6, 2), (u, v), dtype)


@settings(max_examples=40)
@given(generators, shares, shares, shares, shares, st.sampled_from(["f2", "f4", ">f2"]))
def test_a_step_of_flow(rng, true_valid, valid, true_moving, moving, dtype):
    def side(valid, moving):
        scales = np.where(rng.random((9, 14, 1)) < moving, 3, 0.01)
        return rng.normal(size=(9, 14, 2)) * scales, rng.random((9, 14)) < valid

    (u, u_valid), (v, v_valid) = side(true_valid, true_moving), side(valid, moving)
    arrays = u.astype(dtype), u_valid, v.astype("f4"), v_valid
    assert flow.step_gap(*arrays) == pytest.approx(plain.flow_gap(*arrays), abs=1e-6)


def test_the_first_direction_is_the_benchmarks():
    assert_allclose(flow.DIRECTIONS[0], (0.6894138, -0.7243677), rtol=1e-6)


def test_every_float16_moves_as_its_float32_does():
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    for other in (0, 0.3, 0.5, np.inf, np.nan):
        vectors = np.stack([halves, np.full_like(halves, other)], axis=-1)[None]
        with np.errstate(invalid="ignore"):
            assert_array_equal(flow._moves(vectors), np.linalg.norm(vectors.astype("f4"), axis=-1) > 0.5)


def test_half_a_pixel_is_no_motion():
    assert flow.step_gap(uniform(0.5, dtype="f2"), ALL, uniform(0, 0.5), ALL) is None
    assert flow.step_gap(uniform(0, dtype="f2"), ALL, uniform(0.5001), ALL) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("odd", "gap"), [([np.nan], 1), ([np.inf], 0), ([np.nan, -np.inf], 1), ([np.inf] * 24, 1)])
def test_flow_that_is_not_finite(odd, gap):
    true_flow = uniform(2, dtype="f2")
    true_flow.reshape(-1, 2)[: len(odd), 0] = odd
    assert flow.step_gap(true_flow, ALL, uniform(3), ALL) == plain.flow_gap(true_flow, ALL, uniform(3), ALL) == gap


def test_the_sample_of_many_pixels_does_not_keep_to_some_columns():
    true_flow, valid = np.full((256, 64, 2), 2, "f2"), np.ones((256, 64), bool)
    striped = true_flow.astype("f4")
    striped[:, ::4] = 6  # every fourth pixel is what an evenly spaced sample would take
    expected = plain.flow_gap(true_flow, valid, striped, valid)
    assert flow.step_gap(true_flow, valid, striped, valid) == pytest.approx(expected, abs=0.01)


@settings(max_examples=40)
@given(generators, shares, st.tuples(st.integers(2, 30), st.integers(2, 30)), st.booleans())
def test_a_frame_of_depth(rng, covered, grid, is_flat):
    disparity = rng.lognormal(size=grid).astype("f2")
    z = np.full((19, 27), 4, "f4") if is_flat else rng.lognormal(size=(19, 27)).astype("f4")
    missed = rng.random(z.shape) >= covered
    z[missed] = rng.choice([np.inf, np.nan, 0, -1], missed.sum())
    assert depth.frame_error(disparity, z) == pytest.approx(plain.depth_error(disparity, z), abs=2e-5)


def test_the_plain_ellipse_has_opencvs_rows():
    widths = [plain.ellipse(radius).sum(axis=1).tolist() for radius in (1, 2, 4)]
    assert widths == [[1, 3, 1], [1, 5, 5, 5, 1], [1, 7, 7, 9, 9, 9, 7, 7, 1]]


@settings(max_examples=50)
@given(generators, st.sampled_from([(1, 1), (30, 64), (9, 65), (40, 640), (3, 1100), (24, 1537), (2050, 17)]), shares)
def test_a_frame_of_masks(rng, shape, specks):
    def blobs():
        return ndimage.uniform_filter(rng.normal(size=shape), 21) > rng.normal() / 20

    true_mask, mask = blobs() * np.uint8(255), (blobs() ^ (rng.random(shape) < specks)).astype("u1")
    assert masks.frame_iou(true_mask, mask) == plain.iou(true_mask, mask)


@given(generators, st.integers(1, 9), st.integers(0, 9), st.booleans())
def test_warping_with_and_without_ties(rng, first, second, has_ties):
    def path(count):  # on a line of exact steps, many warps have the same sum
        points = rng.integers(0, 3, (count, 2)) * (1 / 128, 0) if has_ties else rng.normal(size=(count, 2)) / 70
        return points.astype("f4")

    a, b = path(first), path(second)
    assert tracks.path_cost(a, b) == pytest.approx(min(plain.warped_distance(a, b), 0.03) if second else 0.03, abs=1e-7)


def test_a_path_that_is_not_finite_costs_the_most():
    assert tracks.path_cost(np.array([[np.inf, 0], [0, 0]], "f4"), np.zeros((2, 2), "f4")) == 0.03


@given(generators, shares, shares)
def test_the_queries_that_move(rng, seen, on_mask):
    starts = rng.uniform(0, 50, (12, 2)).astype("f4")
    paths = (starts[:, None] + rng.normal(size=(12, 5, 2)) + 3 * rng.normal(size=(5, 2))).astype("f4")
    arguments = paths, rng.random((12, 5)) < seen, starts, rng.random(12) < on_mask, 90.0
    assert_array_equal(tracks.is_moving(*arguments), plain.moving(*arguments))


@given(generators, st.integers(1, 16), st.integers(1, 16))
def test_the_queries_with_texture(rng, height, width):
    picture = rng.integers(0, 250, 3, "u1") + rng.integers(0, 3, (height, width, 3), "u1")  # near the threshold
    pixels = rng.integers(0, (width, height), (20, 2))
    assert_array_equal(tracks.is_textured(picture, pixels), plain.textured(picture, pixels))


def test_semantic_and_geophys_are_the_benchmarks(shared):
    with np.load(shared / "conformance/scoring/features.npz") as stored:
        for name in stored["pairs"]:
            render, reference = stored[f"{name}_render"], stored[f"{name}_reference"]
            scores = (
                datasets4d.metrics.semantic_score(render, reference),
                datasets4d.metrics.geophys_score(render, reference),
            )
            assert_allclose(scores, [stored[f"{name}_semantic"], stored[f"{name}_geophys"]], atol=1e-6, err_msg=name)
            if not math.isnan(scores[1]):
                statistics = path_statistics(render.astype(float))
                assert_allclose(statistics, stored[f"{name}_render_statistics"], atol=1e-7, err_msg=name)

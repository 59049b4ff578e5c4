"""The particle rules against direct evaluations of their definitions."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from datasets4d.extract.render.neighbours import LEAST_BUCKETS, bucket, nearest
from datasets4d.extract.render.particles import attach, carry

seeded = settings(max_examples=60)


@st.composite
def clouds(draw):
    """Surface points, and particles with some dead and one far astray."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale, gap = draw(st.sampled_from([1e-3, 1.0, 1e3])), draw(st.sampled_from([0.0, 0.2, 20.0]))
    points = scale * rng.normal(size=(draw(st.integers(1, 600)), 3)) * (1, 1, 0.01)
    particles = (scale * (rng.normal(size=(draw(st.integers(3, 400)), 3)) * (0.5, 0.5, 0.1) + (0, 0, gap))).astype("f4")
    particles[2] = draw(st.sampled_from([0, 1e6, -3e38]))
    particles[3::7] = np.nan
    return points, particles, rng


@seeded
@given(clouds())
def test_carry_follows_its_definition(cloud):
    assert_carries_by_the_definition(carry, cloud)


def assert_carries_by_the_definition(carry, cloud):
    points, now, rng = cloud
    later = now + rng.normal(size=now.shape).astype("f4")
    later[4::5] = np.nan
    alive = np.isfinite(now + 0 * later).all(axis=1)
    d = np.sort(cdist(points, now[alive]).min(axis=1))[(len(points) - 1) // 2]
    _, group = np.unique(np.floor(points / (d / 4)), axis=0, return_inverse=True)
    centres = np.array([points[group == index].mean(axis=0) for index in range(group.max() + 1)])
    distance = cdist(centres, now[alive]) / d
    weights = np.exp(-(distance**2) / 2) * (distance <= 3)
    with np.errstate(invalid="ignore"):
        expected = weights @ (later - now)[alive] / weights.sum(axis=1, keepdims=True)
    clear = (np.abs(distance - 3) > 1e-4).all(axis=1)[group]  # rounding decides a particle at the very edge of reach
    assert_allclose(carry(points, now, later)[clear], expected[group][clear], atol=1e-4)


@seeded
@given(clouds())
def test_attach_follows_its_definition(cloud):
    points, particles, _ = cloud
    distance = np.nan_to_num(cdist(points, particles), nan=np.inf)
    expected = np.where(distance.min(axis=1) <= 3 * np.median(distance.min(axis=1)), distance.argmin(axis=1), -1)
    assert_array_equal(attach(points[::3].copy(), points, particles), expected[::3])


def test_neighbouring_cubes_never_share_a_bucket():
    for doublings in range(22):
        assert len({bucket(cube, LEAST_BUCKETS << doublings) for cube in product((-1, 0, 1), repeat=3)}) == 27


def test_the_first_of_equally_near_particles_is_taken():
    particles = np.array([[9, 9, 9], *[[1, 0, 0], [-1, 0, 0]] * 50], np.float32)
    found, distance = nearest(np.zeros((200, 3)), particles, 2.0)
    assert (found == 1).all()
    assert (distance == 1).all()


def test_points_that_lie_on_their_particles_take_their_own_displacement():
    now = (np.random.default_rng(0).normal(size=(9000, 3)) * 100).astype(np.float32)
    later = np.roll(now, 1, axis=0)
    assert_allclose(carry(now.astype(np.float64), now, later), later - now, rtol=1e-6)


def test_one_particle_carries_nothing():
    now = np.array([[0, 0, 1], [np.nan] * 3], np.float32)
    assert np.isnan(carry(np.zeros((5, 3)), now, now)).all()

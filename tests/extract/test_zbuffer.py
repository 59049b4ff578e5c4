import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.extract.sample import sheet
from tests.extract.worlds import HEIGHT, WIDTH, K, quad, ray_cast

seeded = settings(max_examples=60)
seeds = st.integers(0, 2**32)


def rasterise(projected, faces):
    return ZBuffer()(np.ascontiguousarray(projected, np.float64), np.array(faces, np.uint32), HEIGHT, WIDTH)


@seeded
@given(seeds, st.integers(1, 30), st.sampled_from([0.1, 1.0, 30.0]), st.sampled_from([0.0, 3.0]))
def test_it_sees_what_a_ray_caster_sees(seed, count, size, distance):
    rng = np.random.default_rng(seed)
    vertices = (rng.normal(size=(count, 1, 3)) + size * rng.normal(size=(count, 3, 3))).reshape(-1, 3)
    vertices[:, 2] += distance
    faces = np.arange(3 * count).reshape(-1, 3)
    depths = ray_cast(vertices, faces)
    expected = np.where(np.isfinite(depths.min(0)), depths.argmin(0), -1)
    np.testing.assert_array_equal(rasterise(vertices @ K.T, faces), expected)


@seeded
@given(seeds, st.sampled_from([1, 2, 5, 20]), st.booleans())
def test_no_cracks_where_edges_and_vertices_lie_on_pixel_centres(seed, cell, flat):
    rng = np.random.default_rng(seed)
    cells = 60 // cell
    u, v, faces = sheet(cells, cells)
    z = np.full(len(u), 0.7) if flat else rng.uniform(0.1, 50, len(u))
    x, y = (np.rint(60 * axis) - 9.5 for axis in (u, v))
    assert (rasterise(np.stack([x * z, y * z, z], axis=1), rng.permuted(faces, axis=1)) >= 0).all()


def test_no_cracks_between_triangles_that_cross_the_near_plane():
    u, v, faces = sheet(4, 8)
    floor = np.stack([400 * u - 200, np.ones_like(u), 300 * v - 100], axis=1)
    seen = rasterise(floor @ K.T, faces)
    assert (seen[HEIGHT // 2 :] >= 0).all()
    assert (seen[: HEIGHT // 2] == -1).all()


@pytest.mark.parametrize(("z", "visible"), [(-1, False), (0, False), (0.00099, False), (0.00101, True), (1e9, True)])
def test_the_near_plane_is_at_a_millimetre_and_there_is_no_far_plane(z, visible):
    vertices, faces = quad(z, 2 * abs(z) + 1)
    assert ((rasterise(vertices @ K.T, faces) >= 0) == visible).all()


def test_the_later_face_wins_a_tie_whatever_its_corners():
    vertices = np.array([[-9, -9, 2.3], [30, -7, 2.3], [-8, 31, 2.3], [-50, 9, 2.3], [41, 13, 2.3], [3, -70, 2.3]])
    vertices = vertices.astype(np.float32) @ K.T
    assert (rasterise(vertices, [[0, 1, 2], [3, 4, 5]]) == 1).all()
    assert (rasterise(vertices, [[3, 4, 5], [0, 1, 2]]) == 1).all()


@seeded
@given(seeds)
def test_huge_and_degenerate_triangles_stay_inside_the_image(seed):
    rng = np.random.default_rng(seed)
    values = np.array([0, 1e-40, 1e-3, 0.5, 1, 7, 2**31, 1e19, 3e38, 1e300, np.inf, np.nan])
    seen = rasterise(rng.choice([*values, *-values], (40, 3)), rng.integers(0, 40, (300, 3)))
    assert seen.min() >= -1
    assert seen.max() < 300

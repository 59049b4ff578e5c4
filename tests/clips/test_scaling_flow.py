"""Scaled float16 flow against NumPy's own rounding."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datasets4d.kinds.resample import scale_vectors


@given(st.floats(-20, 20), st.sampled_from([0.5, 0.25, -1, 1.5, 3, 1e-3]))
def test_every_float16_is_scaled_as_numpy_scales_it(across, down):
    vectors = np.arange(1 << 16, dtype=np.uint16).view(np.float16).repeat(2).reshape(-1, 2)
    with np.errstate(over="ignore", invalid="ignore"):
        want = (vectors.astype(np.float32) * np.float32([across, down])).astype(np.float16)
    scale_vectors(vectors, (across, down))
    is_number = ~np.isnan(want)
    assert np.array_equal(np.isnan(vectors), ~is_number)
    assert np.array_equal(vectors.view(np.uint16)[is_number], want.view(np.uint16)[is_number])

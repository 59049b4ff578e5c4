"""Colours against the standard library's."""

import colorsys
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from datasets4d.kinds.colours import NOTHING, flow_colours


@given(arrays(np.float16, (3, 17, 2)), arrays(bool, (3, 17)), st.floats(0.01, 100))
def test_direction_is_hue_and_speed_is_saturation(flow, valid, scale):
    got = flow_colours(flow, scale, valid)
    for pixel in np.ndindex(valid.shape):
        u, v = flow[pixel].tolist()
        want = NOTHING
        if valid[pixel] and math.isfinite(speed := math.hypot(u, v)):
            want = 255 * np.array(colorsys.hsv_to_rgb(math.atan2(v, u) / math.tau % 1, min(speed / scale, 1), 1))
        assert np.abs(got[pixel].astype(int) - want).max() <= 8  # one of 255 hues changes a channel by 6

"""Flow as RGB in one pass. NumPy takes a dozen, and converts float16 slowly."""

import numpy as np

from datasets4d.runtime.jit import inlined, kernel

_f = np.float32


@inlined
def _turns(u: np.float32, v: np.float32) -> np.float32:
    """The direction of (u, v), from 0 to 1, within 0.0003 of a turn. `arctan2` would not vectorise."""
    across, down = abs(u), abs(v)
    slope = min(across, down) / max(across, down, _f(1e-30))
    turns = slope * (_f(0.125) + (_f(1) - slope) * (_f(0.03895) + _f(0.01055) * slope))  # in the first octant
    turns = _f(0.25) - turns if down > across else turns
    turns = _f(0.5) - turns if u < 0 else turns
    return _f(1) - turns if v < 0 else turns


@kernel
def paint_flow(flow: np.ndarray, valid: np.ndarray, scale: np.float32, table: np.ndarray, out: np.ndarray) -> None:
    """Colour (H, W * 2) float32 flow into (H, W * 3) uint8.

    `table` has the RGB of hue * 256 + saturation, and last that of a pixel which is not valid or not finite.
    """
    entries = np.empty(valid.shape[1], np.int32)
    for y in range(len(flow)):
        vectors, marks, pixels = flow[y], valid[y], out[y]
        for x in range(len(entries)):
            u, v = vectors[2 * x], vectors[2 * x + 1]
            speed = np.sqrt(u * u + v * v)
            hue = np.int32(_f(255) * _turns(u, v))
            saturation = np.int32(_f(255) * min(speed / scale, _f(1)))
            entries[x] = hue * 256 + saturation if marks[x] & (speed < np.inf) else len(table) - 1
        for x in range(len(entries)):
            for channel in range(3):
                pixels[3 * x + channel] = table[entries[x], channel]

"""Flow, depth and masks as colours."""

from functools import cache

import numpy as np

NOTHING = (38, 40, 46)  # where there is no value
_SAMPLE = 20_000  # values
_RAMP = np.array([[18, 10, 60], [92, 24, 120], [186, 58, 98], [246, 140, 50], [252, 244, 170]])


def _finite(values: np.ndarray, quantiles: list[float]) -> np.ndarray:
    finite = values[np.isfinite(values)]
    sample = finite[:: len(finite) // _SAMPLE | 1]  # an odd step does not keep to the same columns of an even width
    return np.quantile(sample, quantiles) if finite.size else np.zeros(len(quantiles))


def _as_float32(values: np.ndarray) -> np.ndarray:
    from datasets4d.kinds.resample import as_float32  # it imports numba

    return as_float32(values)


def video_range(frames: np.ndarray) -> tuple[float, float]:
    """Black and white in a video that is not uint8: a usual range that nearly holds its values, or else their own."""
    finite = frames[np.isfinite(frames)]
    least, most = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    for black, white in ((0, 1), (-1, 1), (0, 255)):
        slack = 0.1 * (white - black) if white == 1 else 0  # a model's output overshoots
        if black - slack <= least and most <= white + slack:
            return black, white
    return least, most if most > least else least + 1


def video_colours(frame: np.ndarray, black: float, white: float) -> np.ndarray:
    """An (H, W, 3) picture of any dtype as uint8."""
    levels = (frame.astype(np.float32) - black) * (255 / (white - black))
    return np.nan_to_num(levels).clip(0, 255).round().astype(np.uint8)


@np.errstate(over="ignore", invalid="ignore")
def flow_scale(flow: np.ndarray) -> float:
    """The speed that gets full colour: the 99th percentile of what moves, so that outliers do not wash out the rest."""
    squares = np.square(_as_float32(flow))
    speed = np.sqrt(squares[..., 0] + squares[..., 1])
    return float(f"{_finite(speed[speed > 0], [0.99])[0]:.2g}") or 1.0


def _look_up(table: np.ndarray, entries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The (H, W, 3) colours of (H, W) entries. The table's last colour is for the pixels that are not known."""
    return table.take(np.where(known, entries, len(table) - 1), axis=0)


@cache
def _hue_table() -> np.ndarray:
    """The colour of hue * 256 + saturation."""
    from PIL import Image  # only drawing needs it

    hue, saturation = np.indices((256, 256), np.uint8)
    hsv = Image.frombytes("HSV", (256, 256), np.stack([hue, saturation, np.full_like(hue, 255)], -1).tobytes())
    return np.vstack([np.asarray(hsv.convert("RGB")).reshape(-1, 3), NOTHING]).astype(np.uint8)


@cache
def _ramp_table() -> np.ndarray:
    """256 colours from far to near."""
    stops = np.linspace(0, 255, len(_RAMP))
    ramp = np.stack([np.interp(np.arange(256), stops, channel) for channel in _RAMP.T], -1)
    return np.vstack([ramp, NOTHING]).astype(np.uint8)


@np.errstate(invalid="ignore", over="ignore")
def flow_colours(flow: np.ndarray, scale: float, valid: np.ndarray | None = None) -> np.ndarray:
    """(H, W, 2) flow as RGB: direction is hue, speed is saturation, and rest is white."""
    from datasets4d.kinds.colour_wheel import paint_flow  # it imports numba

    height, width, _ = flow.shape
    vectors = _as_float32(flow).reshape(height, -1)
    marks = np.ones((height, width), bool) if valid is None else np.ascontiguousarray(valid != 0)
    out = np.empty((height, width, 3), np.uint8)
    paint_flow(vectors, marks, np.float32(scale), _hue_table(), out.reshape(height, -1))
    return out


@cache
def flow_key(side: int) -> np.ndarray:
    """The colour of each direction and speed up to the scale, as a disc."""
    v, u = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return flow_colours(np.stack([u, v], -1), 1, np.hypot(u, v) <= 1)


def mask_colours(mask: np.ndarray) -> np.ndarray:
    """An (H, W) mask as RGB: light where it is not zero."""
    return np.array([NOTHING, (235, 235, 235)], np.uint8).take(mask != 0, axis=0)


def inverse_depth(depth: np.ndarray) -> np.ndarray:
    """1 / depth in float32, and NaN where there is no surface."""
    depth = depth.astype(np.float32)
    return np.divide(1, depth, out=np.full_like(depth, np.nan), where=np.isfinite(depth) & (depth > 0))


def near_range(near: np.ndarray) -> tuple[float, float]:
    """The values at the two ends of the colour ramp."""
    low, high = _finite(near, [0.02, 0.98])
    return float(low), float(high if high > low else low + 1)


@np.errstate(invalid="ignore")
def near_colours(near: np.ndarray, low: float, high: float) -> np.ndarray:
    """(H, W) nearness as RGB, with near bright."""
    levels = (np.clip((near - low) / (high - low), 0, 1) * 255).astype(np.int32)
    return _look_up(_ramp_table(), levels, np.isfinite(near))


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Black for 0, and for each other number a colour that differs clearly from those of its neighbours."""
    channels = labels.astype(np.int64)[..., None] * (101, 59, 167) % 192 + 64
    return np.where(labels[..., None] == 0, 0, channels).astype(np.uint8)

"""Flow, depth and masks as colours."""

import numpy as np

NOTHING = (38, 40, 46)  # where there is no value
_RAMP = np.array([[18, 10, 60], [92, 24, 120], [186, 58, 98], [246, 140, 50], [252, 244, 170]])


def _finite(values: np.ndarray, quantiles: list[float]) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.quantile(finite, quantiles) if finite.size else np.zeros(len(quantiles))


def flow_scale(flow: np.ndarray) -> float:
    """The speed that gets full colour: the 99th percentile of what moves, so that outliers do not wash out the rest."""
    speed = np.hypot(*flow[np.isfinite(flow).all(-1)].T, dtype=np.float32)
    return float(f"{_finite(speed[speed > 0], [0.99])[0]:.2g}") or 1.0


def flow_colours(flow: np.ndarray, scale: float, valid: np.ndarray | None = None) -> np.ndarray:
    """(H, W, 2) flow as RGB: direction is hue, speed is saturation, and rest is white."""
    from PIL import Image  # only drawing needs it

    known = np.isfinite(flow).all(-1) & (True if valid is None else valid)
    u, v = np.where(known[..., None], flow, 0).astype(np.float32).transpose(2, 0, 1)
    hsv = np.stack([np.arctan2(v, u) / (2 * np.pi) % 1, np.minimum(np.hypot(u, v) / scale, 1), np.ones_like(u)], -1)
    picture = Image.frombytes("HSV", u.shape[::-1], (255 * hsv).astype(np.uint8).tobytes())
    return np.where(known[..., None], np.asarray(picture.convert("RGB")), NOTHING).astype(np.uint8)


def flow_key(side: int) -> np.ndarray:
    """The colour of each direction and speed up to the scale, as a disc."""
    v, u = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return flow_colours(np.stack([u, v], -1), 1, np.hypot(u, v) <= 1)


def mask_colours(mask: np.ndarray) -> np.ndarray:
    """An (H, W) mask as RGB: light where it is not zero."""
    return np.where(mask[..., None], (235, 235, 235), NOTHING).astype(np.uint8)


def inverse_depth(depth: np.ndarray) -> np.ndarray:
    """1 / depth in float32, and NaN where there is no surface."""
    depth = depth.astype(np.float32)
    return np.divide(1, depth, out=np.full_like(depth, np.nan), where=np.isfinite(depth) & (depth > 0))


def near_range(near: np.ndarray) -> tuple[float, float]:
    """The values at the two ends of the colour ramp."""
    low, high = _finite(near, [0.02, 0.98])
    return float(low), float(high if high > low else low + 1)


def near_colours(near: np.ndarray, low: float, high: float) -> np.ndarray:
    """(H, W) nearness as RGB, with near bright."""
    known = np.isfinite(near)
    stops = np.linspace(0, 255, len(_RAMP))
    table = np.stack([np.interp(np.arange(256), stops, channel) for channel in _RAMP.T], -1)
    level = (np.clip((np.where(known, near, low) - low) / (high - low), 0, 1) * 255).astype(np.uint8)
    return np.where(known[..., None], table[level], NOTHING).astype(np.uint8)


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Black for 0, and for each other number a colour that differs clearly from those of its neighbours."""
    channels = labels.astype(np.int64)[..., None] * (101, 59, 167) % 192 + 64
    return np.where(labels[..., None] == 0, 0, channels).astype(np.uint8)

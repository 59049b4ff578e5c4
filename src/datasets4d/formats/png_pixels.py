"""What a PNG's stored values mean: as colours, as a mask, and as the pixels that are not transparent."""

from typing import TYPE_CHECKING

import numpy as np

from datasets4d.runtime.errors import DataError

if TYPE_CHECKING:  # the decoder imports numba
    from datasets4d.formats.png_decoder import Picture


def to_rgb(name: str, picture: Picture, out: np.ndarray) -> None:
    """Write the colours into `out`, (H, W, 3) uint8. Alpha is left out."""
    samples, bits = picture.samples, picture.bits
    channels = samples.shape[2]
    if picture.palette is not None:
        if samples.max() >= len(picture.palette):
            raise DataError(f"{name}: a pixel has the index {samples.max()}, in a palette of {len(picture.palette)}")
        out[...] = picture.palette.take(samples[..., 0], axis=0)
        return
    if bits != 8:
        samples = samples >> 8 if bits == 16 else samples * (255 // (2**bits - 1))
    if channels == 3:
        out[...] = samples
        return
    for channel in range(3):
        out[..., channel] = samples[..., channel if channels == 4 else 0]


def visible(picture: Picture) -> np.ndarray | bool:
    """(H, W) bool: where the picture is not wholly transparent. True if it has no transparency."""
    samples, transparency = picture.samples, picture.transparency
    if _has_alpha(samples):
        return samples[..., -1] != 0
    if transparency is None:
        return True
    if picture.palette is None:
        return (samples != transparency).any(axis=2)
    entries = np.ones(256, bool)
    entries[: len(transparency)] = transparency != 0
    return entries[samples[..., 0]]


def marks(name: str, picture: Picture) -> np.ndarray:
    """(H, W): the stored values that hold a mask, which is set where they are not 0. A palette has no say."""
    samples = picture.samples
    values = samples[..., 0] if samples.shape[2] < 3 else samples[..., 0] | samples[..., 1] | samples[..., 2]
    if not _has_alpha(samples):
        return values
    colour, alpha = samples[..., :-1], samples[..., -1]
    if 0 < alpha.min() == alpha.max():
        return values
    if np.array_equal(values != 0, alpha != 0) or (colour == colour[0, 0]).all():
        return alpha
    raise DataError(
        f"{name}: its colour and its alpha mark different pixels, so either could be the mask. "
        "Save the one that is as a grey PNG"
    )


def is_black_with_alpha(picture: Picture) -> bool:
    """Whether the picture has an alpha channel, and nothing in the others."""
    return _has_alpha(picture.samples) and not picture.samples[..., :-1].any()


def is_opaque_black(picture: Picture) -> bool:
    """Whether the picture is an empty mask by its colour, and a full one by its alpha."""
    return is_black_with_alpha(picture) and 0 < picture.samples[..., -1].min() == picture.samples[..., -1].max()


def _has_alpha(samples: np.ndarray) -> bool:
    return samples.shape[2] in (2, 4)

"""What every kind can do, and the kinds that do not depend on the picture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from datasets4d.kinds.grid import Size
from datasets4d.kinds.warp import Warp


@dataclass(frozen=True)
class Palette:
    """Colours for all frames of one array, on one scale."""

    colour: Callable[[np.ndarray, np.ndarray | None], np.ndarray]  # a frame and where it is valid, to RGB (H, W, 3)
    note: str = ""  # says what the scale is
    key: Callable[[int], np.ndarray] | None = None  # draws a square legend of this many pixels a side


@dataclass(frozen=True)
class Kind:
    """What the numbers in an array are. This base class is for those that no change of the picture affects.

    An axis is `T` for frames, `T-1` for the steps between them, `H` and `W` for pixels, `Q` for tracks, a number for a
    fixed width, `...` for any further axes, and any other word for a free size.
    """

    name: str
    axes: tuple[str, ...]  # unless a column says otherwise

    follows_picture = False  # whether a resize, crop or flip can change the values
    on_pixels = False  # whether they hold for one pixel grid only
    is_map = False  # whether there is a value for each pixel
    holds_positions = False  # whether the values are in pixels of a grid that their shape does not tell
    needs_floats = False  # whether resizing scales the values
    stretches = False  # whether it is stored at any size, and brought to the picture's before it is used
    crops_with_partner = False  # whether `after_crop` applies
    repeats_in_time = True  # whether a clip is padded with its last frame, and not with zeros
    outside = 0.0  # the value of a map where a picture is padded, if its dtype can hold that

    def in_clip(self, values: np.ndarray) -> np.ndarray:
        """The values in the dtype that a clip has them in."""
        return values

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        """The values after the change, in new memory unless it leaves them alone. A map is a stack of frames."""
        return values

    def after_crop(self, values: np.ndarray, partner: np.ndarray, size: Size) -> np.ndarray:
        """The values, given those of their partner column in a picture that was cropped to `size`."""
        return values

    def padding(self, dtype: np.dtype) -> float:
        """The value that fills a batch where an item has fewer tracks than the others."""
        return np.nan if dtype.kind == "f" else 0

    def palette(self, frames: np.ndarray) -> Palette | None:
        """Colours that suit these frames of a map, or None if the kind is not drawn as a picture."""
        return None

    def warm_up(self) -> None:
        """Load the kernels that `warp` needs."""


PER_FRAME = Kind("per_frame", ("T", "..."))
FIXED = Kind("fixed", ("...",))

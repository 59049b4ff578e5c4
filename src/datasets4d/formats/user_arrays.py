"""`array`: a user's own values as a column like ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets4d.formats.inline import INLINE
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.npy import NPY
from datasets4d.formats.scratch import ScratchFile
from datasets4d.kinds import Coverage, Grid, Kind, Meaning, kind_named
from datasets4d.kinds.grid import as_size
from datasets4d.runtime import limits

INLINE_BYTES = 32 << 10  # a camera path fits


def array(
    values: Any,
    kind: str,
    *,
    axes: str | None = None,
    grid: Sequence[int] | None = None,
    partner: str | None = None,
) -> LazyArray:
    """Give values a kind, so that a dataset stores them and clips cut, resize, flip and batch them.

    The values are copied now. More than 32 kB go to a temporary file, from which they are read by the frame. A map,
    such as depth, may be on a model's own grid if that covers the whole picture. Flow is then in that grid's pixels.

    Args:
        values: A NumPy array, a torch tensor on any device, or a lazy array. bfloat16 is stored as float32.
        kind: `video` (T, H, W, 3), `flow` (T-1, H, W, 2), `backward_flow`, `scene_flow` (T-1, H, W, 3), `depth`,
            `disparity`, `mask` or `labels` (T, H, W), `points` (H, W, 3), `tracks` (Q, T, 2), `tracks_3d` (Q, T, 3),
            `queries` (Q, 3), `visibility` (Q, T), `pose` (T, 4, 4), `intrinsics` (T, 3, 3),
            `unit_intrinsics` (3, 3), `per_frame` (T, ...), or `fixed` for values that nothing changes.
        axes: Other axes than the kind's, such as "T-1 H W" for a mask of flow, or "3 3" for one camera matrix.
        grid: For tracks, queries and intrinsics, the (height, width) that their pixels are of. The default is the
            video's.
        partner: For `visibility`, the name of its column of tracks, if there are several. For a mask of flow or a
            backward flow, that of the flow. In a retimed pair, `target_video` for an array of the target's frames.

    Returns:
        A lazy array of the same shape and dtype.

    Example:
        >>> def predict(row):
        ...     return {"predicted": datasets4d.array(np.ones((row["num_frames"], 24, 32), np.float16), "depth")}
        >>> datasets4d.Clips(cases.map(predict), 4, columns=["predicted"], size=(16, 16))[0]["predicted"].shape
        (4, 16, 16)
    """
    chosen = kind_named(kind)
    meaning = Meaning(chosen, _parse_axes(chosen, axes), _grid(chosen, grid), partner=partner)
    if not isinstance(values, LazyArray):
        values = as_numpy(values)
    elif grid is None and chosen.holds_positions and values.reference.grid:
        meaning = meaning._replace(grid=values.reference.grid)
    if not meaning.fits(values.shape):
        raise ValueError(
            f"The values have the shape {values.shape}, and {meaning.describe()} was expected. "
            "If they have other axes, name them with axes="
        )
    return values.with_meaning(meaning) if isinstance(values, LazyArray) else store(values, meaning)


def _parse_axes(kind: Kind, axes: str | None) -> tuple[str, ...]:
    """The kind's last axes are what its operations work on, so only those before them can be chosen."""
    if axes is None:
        return kind.axes
    given = tuple(axes.replace(",", " ").split())
    core = [axis.upper() for axis in kind.axes if axis not in ("T", "T-1", "Q", "...")]
    leading = given[: len(given) - len(core)]
    ends_right = [axis.upper() for axis in given[len(leading) :]] == core
    time_axes = sum(axis in ("T", "T-1") for axis in leading)
    if not ends_right or time_axes > 1 or "..." in given[:-1] or (kind.is_map and len(leading) > time_axes):
        before = "T, T-1 or nothing" if kind.is_map else "any axes, of which one may be T or T-1"
        raise ValueError(
            f"{kind.name} cannot have the axes {axes!r}: it needs {before}, then {' '.join(core) or 'no more'}"
        )
    return given


def _grid(kind: Kind, size: Sequence[int] | None) -> Grid:
    if size is None:
        return Grid(Coverage.OWN if kind.is_map else Coverage.VIDEO)
    if not kind.holds_positions:
        raise ValueError(f"grid is for values in pixels whose shape does not tell it, and {kind.name} needs none")
    return Grid(Coverage.OWN, as_size(size))


def as_numpy(values: Any) -> np.ndarray:
    """An array or a tensor as a NumPy array of numbers or booleans, without a copy where that is possible."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        values = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
    converted = np.asarray(values)
    if converted.dtype.kind not in "biuf":
        raise TypeError(f"An array column holds numbers or booleans, not {converted.dtype}")
    return converted


def store(values: np.ndarray | LazyArray, meaning: Meaning | None) -> LazyArray:
    """A copy of the values that takes little memory."""
    if values.nbytes <= INLINE_BYTES:
        return LazyArray(INLINE.holding(np.asarray(values)), meaning)
    limits.check_array("the array", values.shape, values.dtype)
    try:
        file = ScratchFile.new(".npy")
        reference = NPY.write(file.path, values)
    except OSError as error:
        advice = "cannot write a temporary array. Set TMPDIR to a folder on a disk with room"
        raise OSError(error.errno, f"{error.strerror}: {advice}", error.filename) from error
    return LazyArray(reference, meaning, scratch=file)

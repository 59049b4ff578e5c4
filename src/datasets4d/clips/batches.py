"""`collate`: clips or rows as a batch of tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datasets4d.clips import shared
from datasets4d.clips.transforms import column_of
from datasets4d.formats.lazy import LazyArray
from datasets4d.runtime.threads import parallel_map


def collate(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A DataLoader's `collate_fn` for clips or rows.

    Arrays of equal shape stack into a tensor of the stored dtype. Tracks are padded to the largest Q, as NaN and not
    visible. Anything else stays a list, None included. A row's arrays are decoded whole, so select `columns`.
    """
    names = dict.fromkeys(name for item in items for name in item)
    return {name: _column(name, [item.get(name) for item in items]) for name in names}


def _column(name: str, values: list[Any]) -> Any:
    import torch

    if all(isinstance(value, torch.Tensor) for value in values):
        if len({(value.shape, value.dtype) for value in values}) == 1:
            return torch.utils.data.default_collate(values)
        values = [value.numpy() if value.dtype != torch.bfloat16 else value for value in values]
    arrays = [value for value in values if _is_array(value)]
    if len(arrays) == len(values):
        column = column_of(name, arrays[0])
        by_track = int(column is not None and (column.axes or "")[0] == "Q")
        if len({(array.shape[by_track:], array.dtype) for array in arrays}) == 1:
            return _stack(arrays)
    return [_stack([value])[0] if _is_array(value) else value for value in values]


def _is_array(value: Any) -> bool:
    return isinstance(value, LazyArray | np.ndarray) and value.dtype.kind in "biuf"


def _stack(arrays: Sequence[Any]) -> Any:
    """The arrays in one tensor. They may differ in their first axis, which is then padded."""
    if (ready := shared.batch_of(arrays)) is not None:
        return shared.as_tensor(ready)
    dtype = arrays[0].dtype.newbyteorder("=")
    out = shared.allocate((len(arrays), *max(array.shape for array in arrays)), dtype)

    def fill(position: int) -> None:
        array, place = arrays[position], out[position, ...]
        if array.shape != place.shape:
            place[len(array) :] = np.nan if dtype.kind == "f" else 0
            place = place[: len(array)]
        if isinstance(array, LazyArray) and array.dtype == dtype and array.ndim:
            array.read(range(len(array)), place)
        else:
            place[...] = np.asarray(array)

    parallel_map(
        fill,
        range(len(arrays)),
        remote=any(isinstance(array, LazyArray) and array.reference.remote for array in arrays),
    )
    return shared.as_tensor(out)

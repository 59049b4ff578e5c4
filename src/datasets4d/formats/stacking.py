"""One column of a batch as a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.runtime import batch_memory
from datasets4d.runtime.threads import parallel_map


def stack_column(values: Sequence[Any], meaning: Meaning | None) -> Any:
    """Arrays that fit together as one tensor of their dtype. Anything else is a list, with a tensor for each array."""
    import torch

    if all(isinstance(value, torch.Tensor) for value in values):
        if len({(value.shape, value.dtype) for value in values}) == 1:
            return torch.utils.data.default_collate(list(values))
        values = [value.numpy() if value.dtype != torch.bfloat16 else value for value in values]
    if all(map(_is_array, values)):
        first_fixed_axis = int(meaning is not None and meaning.per_track)
        if len({(array.shape[first_fixed_axis:], array.dtype) for array in values}) == 1:
            return _stack(values, meaning)
    tensors = iter(_pack([value for value in values if _is_array(value)]))
    return [next(tensors) if _is_array(value) else value for value in values]


def _is_array(value: Any) -> bool:
    return isinstance(value, LazyArray | np.ndarray) and value.dtype.kind in "biuf"


def _stack(arrays: Sequence[Any], meaning: Meaning | None) -> Any:
    """The arrays in one tensor. With a meaning, they may differ in their first axis, which is then padded."""
    if (ready := batch_memory.batch_of(arrays)) is not None:
        return batch_memory.as_tensor(ready)
    dtype = arrays[0].dtype.newbyteorder("=")
    (out,) = batch_memory.allocate([((len(arrays), *max(array.shape for array in arrays)), dtype)])
    places = [out[position, ...] for position in range(len(arrays))]
    for position, array in enumerate(arrays):
        if meaning and array.shape != out.shape[1:]:
            places[position][len(array) :] = meaning.kind.padding(dtype)
            places[position] = places[position][: len(array)]
    _copy(arrays, places)
    return batch_memory.as_tensor(out)


def _pack(arrays: Sequence[Any]) -> list[Any]:
    """A tensor for each array."""
    places = batch_memory.allocate([(array.shape, array.dtype.newbyteorder("=")) for array in arrays])
    _copy(arrays, places)
    return [batch_memory.as_tensor(place) for place in places]


def _copy(arrays: Sequence[Any], places: Sequence[np.ndarray]) -> None:
    def fill(position: int) -> None:
        array, place = arrays[position], places[position]
        if isinstance(array, LazyArray) and array.dtype == place.dtype and array.ndim:
            array.read(range(len(array)), place)
        else:
            place[...] = np.asarray(array)

    remote = any(isinstance(array, LazyArray) and array.remote for array in arrays)
    parallel_map(fill, range(len(arrays)), remote=remote)

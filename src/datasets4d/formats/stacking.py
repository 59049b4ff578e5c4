"""One column of a batch as a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.runtime import shared_memory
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
    return [_stack([value], meaning)[0] if _is_array(value) else value for value in values]


def _is_array(value: Any) -> bool:
    return isinstance(value, LazyArray | np.ndarray) and value.dtype.kind in "biuf"


def _stack(arrays: Sequence[Any], meaning: Meaning | None) -> Any:
    """The arrays in one tensor. With a meaning, they may differ in their first axis, which is then padded."""
    if (ready := shared_memory.batch_of(arrays)) is not None:
        return shared_memory.as_tensor(ready)
    dtype = arrays[0].dtype.newbyteorder("=")
    out = shared_memory.allocate((len(arrays), *max(array.shape for array in arrays)), dtype)

    def fill(position: int) -> None:
        array, place = arrays[position], out[position, ...]
        if meaning and array.shape != place.shape:
            place[len(array) :] = meaning.kind.padding(dtype)
            place = place[: len(array)]
        if isinstance(array, LazyArray) and array.dtype == dtype and array.ndim:
            array.read(range(len(array)), place)
        else:
            place[...] = np.asarray(array)

    remote = any(isinstance(array, LazyArray) and array.remote for array in arrays)
    parallel_map(fill, range(len(arrays)), remote=remote)
    return shared_memory.as_tensor(out)

"""A batch on its way from a DataLoader worker to the GPU."""

from collections import Counter, OrderedDict
from functools import cache
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from datasets4d.runtime.batch_memory import can_pin
from datasets4d.runtime.threads import copying_map

PIECE_BYTES = 2 << 20  # that one thread copies at a time
BY_VALUE_BYTES = 32 << 10  # a tensor up to this size crosses the pipe sooner than its file descriptor would


class Batch(dict[str, Any]):
    """A dict of tensors that pins itself on several threads. PyTorch's one pinning thread limits a fast loader."""

    def __init__(self, *arguments: Any, **items: Any) -> None:
        super().__init__(*arguments, **items)
        _register_as_dict()

    def pin_memory(self) -> Batch:
        """A copy in pinned memory. A DataLoader with `pin_memory=True` calls this."""
        copies: list[tuple[np.ndarray, np.ndarray]] = []
        pinned = _pinned(self, copies)
        pieces = [
            (target[start : start + PIECE_BYTES], source[start : start + PIECE_BYTES])
            for target, source in copies
            for start in range(0, len(source), PIECE_BYTES)
        ]
        copying_map(lambda piece: np.copyto(*piece), pieces)
        return pinned

    def copy(self) -> Batch:
        return Batch(self)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        """What is saved loads without this package, and with `torch.load`'s `weights_only`."""
        return OrderedDict, (), None, None, iter(self.items())


def _pinned(value: Any, copies: list[tuple[np.ndarray, np.ndarray]]) -> Any:
    """The value with an empty pinned tensor for each tensor. The bytes that remain to be copied go into `copies`."""
    import torch

    if isinstance(value, dict):
        return Batch({name: _pinned(inner, copies) for name, inner in value.items()})
    if isinstance(value, list | tuple):
        parts = [_pinned(inner, copies) for inner in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if not _is_plain_tensor(value):
        return value.pin_memory() if hasattr(value, "pin_memory") and can_pin() else value
    if value.is_pinned():
        return value
    pinned = torch.empty(value.shape, dtype=value.dtype, pin_memory=can_pin())
    copies.append((_bytes_of(pinned), _bytes_of(value)))
    return pinned


def _is_plain_tensor(value: Any) -> bool:
    import torch

    is_dense = type(value) is torch.Tensor and value.is_cpu and value.layout is torch.strided
    return is_dense and value.is_contiguous() and not (value.requires_grad or value.is_conj() or value.is_quantized)


def _bytes_of(tensor: Any) -> np.ndarray:
    import torch

    return torch.as_strided(tensor, (tensor.numel(),), (1,)).view(torch.uint8).numpy()


def _reduce_for_a_process(batch: Batch) -> tuple[Any, ...]:
    small = {
        name: (_bytes_of(value).tobytes(), value.dtype, tuple(value.shape))
        for name, value in batch.items()
        if _is_plain_tensor(value) and 0 < value.nbytes <= BY_VALUE_BYTES
    }
    return _receive, ({name: None if name in small else value for name, value in batch.items()}, small)


def _receive(items: dict[str, Any], small: dict[str, tuple[bytes, Any, tuple[int, ...]]]) -> Batch:
    import torch

    batch = Batch(items)
    storages = Counter(value.untyped_storage().data_ptr() for value in items.values() if _is_plain_tensor(value))
    for name, value in items.items():  # `torch.save` refuses tensors that see one storage as two dtypes
        if _is_plain_tensor(value) and value.numel() and storages[value.untyped_storage().data_ptr()] > 1:
            batch[name] = torch.from_numpy(_bytes_of(value)).view(value.dtype).reshape(value.shape)
    for name, (data, dtype, shape) in small.items():
        batch[name] = torch.empty(shape, dtype=dtype)
        _bytes_of(batch[name])[:] = np.frombuffer(data, np.uint8)
    return batch


@cache
def _register_as_dict() -> None:
    """PyTorch's `tree_map`, which `torch.compile` and FSDP use, takes a subclass of dict for a leaf."""
    from torch.utils import _pytree

    _pytree.register_pytree_node(
        Batch,
        lambda batch: (list(batch.values()), list(batch)),
        lambda values, names: Batch(zip(names, values)),
        serialized_type_name="datasets4d.Batch",
        flatten_with_keys_fn=lambda batch: ([(_pytree.MappingKey(name), batch[name]) for name in batch], list(batch)),
    )


ForkingPickler.register(Batch, _reduce_for_a_process)

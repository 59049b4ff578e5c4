"""Lets a DataLoader batch the rows of `with_format("torch")` with its default `collate_fn`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.stacking import stack_column


@cache
def register() -> None:
    """Extend `default_collate_fn_map`, as PyTorch's manual describes."""
    from torch.utils.data._utils.collate import default_collate_fn_map

    default_collate_fn_map[LazyArray] = _collate_column
    default_collate_fn_map.setdefault(dict, _collate_dicts)


def _collate_column(values: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    meanings = (value.meaning for value in values if isinstance(value, LazyArray))
    return stack_column(values, next(meanings, None))


def _collate_dicts(items: Sequence[Any], *, collate_fn_map: Any) -> Any:
    """Our rows have None for what a case lacks, which PyTorch refuses. Any other dict is left to PyTorch."""
    from torch.utils.data._utils.collate import collate

    if not any(isinstance(value, LazyArray) for item in items for value in item.values()):
        others = {key: function for key, function in collate_fn_map.items() if key is not dict}
        return collate(items, collate_fn_map=others)
    batch = {}
    for name in items[0]:
        values = [item[name] for item in items]
        nested = all(isinstance(value, dict) for value in values)
        batch[name] = collate(values, collate_fn_map=collate_fn_map) if nested else _collate_column(values)
    return batch

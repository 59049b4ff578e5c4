"""`collate`: clips or rows as a batch of tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from datasets4d.clips.clip import meaning_of
from datasets4d.clips.handover import Batch
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.stacking import stack_column
from datasets4d.kinds import Meaning


def collate(items: Sequence[Any]) -> Any:
    """Batch clips or rows, as a DataLoader's `collate_fn`.

    Args:
        items: Dicts, tuples or arrays, nested in any way. A row's arrays are decoded whole, so select `columns`.

    Returns:
        A batch of the same structure. Arrays of equal shape become a (B, ...) tensor of the stored dtype. Tracks are
        padded to the largest Q, as NaN and not visible. Anything else is a list, None included.

    Example:
        >>> batch = datasets4d.collate([clip, clip])
        >>> batch["flow"].shape, batch["flow"].dtype, batch["start"]
        (torch.Size([2, 3, 48, 64, 2]), torch.float16, [0, 0])
    """
    if not items:
        return {}
    if all(
        isinstance(item, list) for item in items
    ):  # a list is a tuple only as a whole item; within one it is a value
        items = [tuple(item) for item in items]
    return _collate(items, None)


def _collate(values: Sequence[Any], meaning: Meaning | None) -> Any:
    first = values[0]
    if all(isinstance(value, Mapping) for value in values):
        names = dict.fromkeys(name for item in values for name in item)
        return Batch({name: _collate([item.get(name) for item in values], _meaning(name, values)) for name in names})
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        parts = [_collate(part, None) for part in zip(*values)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    return stack_column(values, first.meaning if isinstance(first, LazyArray) and not meaning else meaning)


def _meaning(name: str, items: Sequence[Mapping[str, Any]]) -> Meaning | None:
    return meaning_of(name, items[0]) if name in items[0] else None

"""Keeps lazy arrays lazy inside `datasets`. The only module that touches its private names.

`datasets` calls `__array__` on any value that has one, whenever it writes a row or formats it, and offers no way to
decline. Each wrapper here acts on our own type alone and passes everything else through.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import datasets
import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference


def _wrap(module: str, path: str, wrapper: Callable[..., Any]) -> None:
    """Replace `datasets.<module>.<path>` with a function that calls `wrapper(original, ...)`."""
    *owners, name = path.split(".")
    try:
        owner: Any = import_module(f"datasets.{module}")
        for step in owners:
            owner = getattr(owner, step)
        original = getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise _unsupported(f"it has no {module}.{path}") from error
    setattr(owner, name, wraps(original)(lambda *args, **options: wrapper(original, *args, **options)))


def _unsupported(cause: str) -> ImportError:
    return ImportError(
        f"datasets4d cannot keep arrays lazy on datasets {datasets.__version__}: {cause}. "
        "Upgrade datasets4d, or install an earlier datasets"
    )


def _holds_lazy(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return listed and LazyArray in map(type, values)


def _iterate(original: Any, self: Any) -> Any:
    """Take decoded rows straight from our builder when no step in between needs Arrow.

    `datasets` would convert each table back a row at a time, which costs several times as much as making the rows.
    """
    streams, inner = datasets.iterable_dataset, self.ex_iterable
    while type(inner) is streams.RebatchedArrowExamplesIterable:
        inner = inner.ex_iterable
    builder: Any = getattr(getattr(inner, "generate_tables_fn", None), "__self__", None)
    if not hasattr(builder, "decoded_rows") or self.features != builder.info.features:
        return original(self)
    if self.formatting and self.formatting.format_type:
        return original(self)
    direct = streams.ExamplesIterable(builder.decoded_rows, inner.kwargs)
    direct._state_dict = inner._state_dict  # both count shards and rows, so stopping and resuming work as before
    return iter(direct)


def install(feature_type: type) -> None:
    """Wrap the places where `datasets` would read a lazy array, and make sure that it worked."""
    feature = feature_type(local=True)  # a lazy array that exists has passed its own feature's test of trust

    def encoded(values: Any) -> list[Any]:
        return [None if value is None else feature.encode_example(value) for value in values]

    def cast(original: Any, value: Any, *args: Any, **options: Any) -> Any:
        if isinstance(value, LazyArray):
            return value.reference.to_struct(), True
        return original(value, *args, **options)

    def start_column(original: Any, self: Any, data: Any, *args: Any, **options: Any) -> None:
        original(self, data, *args, **options)
        ours = isinstance(self.type or self.try_type, feature_type)
        if self.type is not None and not ours:
            return
        # Arrow would turn an array into nested lists, slowly, and a column of both kinds into an error.
        if _holds_lazy(data) or (ours and any(getattr(value, "ndim", 0) for value in data)):
            self.data, self.type = encoded(data), (self.type or self.try_type) if ours else feature
            self.try_type, self.trying_type, self.trying_int_optimization = None, False, False
            self._inferred_type = self.type

    def infer(original: Any, batch: dict[str, Any], *args: Any, **options: Any) -> Any:
        lazy = {name: encoded(values) for name, values in batch.items() if _holds_lazy(values)}
        inferred = original({**batch, **lazy}, *args, **options)
        inferred.update({name: feature_type(local=True) for name in lazy})
        return inferred

    def tensorize(original: Any, self: Any, value: Any) -> Any:
        return value if isinstance(value, LazyArray) else original(self, value)

    def consolidate(original: Any, self: Any, column: Any) -> Any:
        return column if _holds_lazy(column) else original(self, column)

    _wrap("iterable_dataset", "FormattedExamplesIterable.__iter__", _iterate)
    _wrap("features.features", "_cast_to_python_objects", cast)
    _wrap("arrow_writer", "TypedSequence.__init__", start_column)
    _wrap("iterable_dataset", "_infer_features_from_batch", infer)
    _wrap("formatting.np_formatter", "NumpyFormatter._consolidate", consolidate)
    for prefix, name in (("np", "Numpy"), ("torch", "Torch"), ("jax", "Jax"), ("tf", "TF")):
        _wrap(f"formatting.{prefix}_formatter", f"{name}Formatter._recursive_tensorize", tensorize)

    probe = LazyArray(Reference.inline(np.zeros(2)))
    written = datasets.features.features.cast_to_python_objects([probe])
    formatted = datasets.formatting.get_formatter("numpy").recursive_tensorize({"probe": probe})
    if not isinstance(written[0], dict) or formatted["probe"] is not probe:
        raise _unsupported("it reads them in a new way")

"""numba's cache of machine code, made to notice damage and changes in other files.

numba itself watches only a kernel's own file, although the machine code also holds the kernels and constants that it
uses. It trusts what it reads, too, so a damaged file can crash the process.
"""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching, serialize

from datasets4d.runtime.process import gc_paused


class _CheckedResults(caching.CompileResultCacheImpl):
    """Stores each compiled function with its checksum."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(result))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, target_context: Any, payload: tuple[bytes, bytes]) -> Any:
        checksum, data = payload
        if hashlib.sha256(data).digest() != checksum:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(target_context, pickle.loads(data))


class KernelCache(caching.FunctionCache):
    """The cache of one kernel. Whatever is wrong with it costs only a compilation."""

    _impl_class = _CheckedResults

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _digest(self._py_func)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            with gc_paused():  # the first load imports most of numba
                return super().load_overload(signature, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, result)


@cache
def _digest(function: Callable[..., Any]) -> str:
    """A hash of the function's file and of the kernels, intrinsics and constants that it uses, at any depth."""
    parts = [Path(inspect.getfile(function)).read_bytes()]
    for value in _globals_used(function):
        inner = getattr(value, "py_func", None) or getattr(value, "_defn", None)  # of a kernel, or of an intrinsic
        if inspect.isfunction(inner) and inner is not function:
            parts.append(_digest(inner).encode())
        elif isinstance(value, np.ndarray):
            parts.append(value.tobytes())
        elif isinstance(value, int | float | str | tuple | np.generic):
            parts.append(repr(value).encode())
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def _globals_used(function: Callable[..., Any]) -> Iterator[Any]:
    """The values of the global names in the function, and of the attributes that it may take from modules."""
    names = sorted(set(_names(function.__code__)))
    for value in map(function.__globals__.get, names):
        if isinstance(value, ModuleType):
            yield from map(vars(value).get, names)
        else:
            yield value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension or an inner function
            yield from _names(constant)

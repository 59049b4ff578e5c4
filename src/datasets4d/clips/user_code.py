"""Sending a user's function or class to a DataLoader worker that is not forked.

`pickle` sends code by its name, under which a new process finds no lambda, nothing local and nothing from a notebook.
"""

import pickle
import sys
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from typing import Any

import cloudpickle


@dataclass
class _ByValue:
    """It is unpickled as the code itself."""

    code: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.code),)


def is_starting_a_worker() -> bool:
    """Whether what is being pickled now is for a new process."""
    return get_spawning_popen() is not None


def sendable(code: Any) -> Any:
    """What to pickle in place of a function, a class or a callable object."""
    named = code if hasattr(code, "__qualname__") else type(code)
    is_local = "<" in named.__qualname__  # as in `<lambda>` and `main.<locals>.augment`
    is_interactive = named.__module__ == "__main__" and not hasattr(sys.modules["__main__"], "__file__")
    return _ByValue(code) if is_local or is_interactive else code

"""Arithmetic that is written once, for numba kernels and for arrays or tensors."""

from collections.abc import Callable
from typing import Any

from datasets4d.runtime.jit import numba

Number = Any  # a scalar, or an array or tensor of them
Triple = Any  # three numbers: a tuple, or an array or tensor whose first axis is 3


def formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function, which stays plain Python for all other callers."""
    vars(function)["py_func"] = function  # the kernel cache watches whatever has this, as every kernel does
    return numba.extending.register_jitable(error_model="numpy")(function)

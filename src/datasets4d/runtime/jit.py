"""How every numba kernel is compiled."""

import gc
from collections.abc import Callable
from typing import Any

# numba's import makes many objects and no garbage. With torch loaded, the collections that it sets off double its time.
_collecting = gc.isenabled()
gc.disable()
try:
    import numba
finally:
    if _collecting:
        gc.enable()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL or division checks, and keep the machine code between runs."""
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(nogil=True, error_model="numpy")(function)

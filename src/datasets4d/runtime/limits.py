"""The largest input that is accepted. Each limit is far above the published data, and is tested before allocating."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from datasets4d.runtime.errors import DataError

ARRAY_BYTES = 64 << 30  # an array that is read frame by frame
MEMBER_BYTES = 8 << 30  # an array that is read whole: a member of an archive
FRAME_BYTES = 1 << 30  # one frame or one HDF5 chunk
TEXT_BYTES = 256 << 20  # a manifest or a camera file
CONTENTS_BYTES = 32 << 20  # an archive's table of contents
JSON_DEPTH = 100  # lists and objects inside each other
FRAMES = 100_000
MEMBERS = 200_000  # in one archive


def check(file: object, what: str, amount: int, limit: int, unit: str = "bytes") -> None:
    """Refuse an amount that is past its limit."""
    if not 0 <= amount <= limit:
        raise DataError(f"{file}: {what} claims {amount:,} {unit}, and the limit is {limit:,}")


def check_array(file: object, shape: Sequence[int], dtype: DTypeLike | None, limit: int = ARRAY_BYTES) -> None:
    """Refuse an array whose header claims more than `limit` bytes."""
    if min(shape, default=0) < 0:
        raise DataError(f"{file}: {tuple(shape)} is not a shape")
    size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if size > limit:  # wording the message costs more than the test
        check(file, f"a {np.dtype(dtype)} array of shape {tuple(shape)}", size, limit)


def check_frames(file: object, shape: Sequence[int], dtype: DTypeLike | None) -> None:
    """Refuse an array of frames that is too long, too large, or made of frames that are."""
    check_array(file, shape, dtype)
    check_array(file, shape[1:], dtype, FRAME_BYTES)
    check(file, "the array", shape[0], FRAMES, "frames")

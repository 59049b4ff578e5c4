"""NumPy's own file, uncompressed and in C order. A user's large arrays are stored in it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datasets4d.formats.base import FrameFormat
from datasets4d.formats.indexing import runs
from datasets4d.formats.reference import Reference, dtype_name
from datasets4d.io import Source
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError


class Npy(FrameFormat):
    name = "npy"

    def write(self, path: Path, values: Any) -> Reference:
        """Write an array of at least one axis. A view or a lazy array is copied a frame at a time."""
        header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            start = file.tell()
            is_one_piece = values.ndim == 1 or (isinstance(values, np.ndarray) and values.flags.c_contiguous)
            for part in [values] if is_one_piece else values:
                file.write(np.ascontiguousarray(part).data)
        stored = {"shape": values.shape, "dtype": dtype_name(values.dtype), "offsets": [start]}
        return self.reference(str(path.parent), path.name, size=start + values.nbytes, **stored)

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        if not reference.offsets or reference.offsets[0] < 0:
            raise DataError(f"{reference.name}: its reference does not say where the array starts")
        frame_bytes = math.prod(out.shape[1:]) * out.itemsize
        with reference.open(source) as file:
            for places, first in runs(frames):
                target = out[places].reshape(-1).view(np.uint8)
                file.read_into(reference.offsets[0] + first * frame_bytes, target.data)

    def check_limits(self, reference: Reference) -> None:
        limits.check_array(reference.name, reference.shape or (-1,), reference.dtype)  # the first axis may be tracks


NPY = Npy()

"""Small arrays that a row holds itself."""

import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.reference import Reference, dtype_name
from datasets4d.io import Source
from datasets4d.kinds import Grid
from datasets4d.runtime.errors import as_data_error


class Inline(WholeFormat):
    name = "inline"

    def holding(self, values: np.ndarray, grid: Grid | None = None) -> Reference:
        """A reference that holds a copy of the values."""
        return self.reference(shape=values.shape, dtype=dtype_name(values.dtype), grid=grid, data=values.tobytes())

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        with as_data_error(reference.name, "its data does not fit its shape", ValueError):
            return np.frombuffer(reference.data or b"", reference.dtype).reshape(reference.shape or ())


INLINE = Inline()

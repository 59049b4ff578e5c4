"""An array that could not be found. Its fault is raised when it is used, so the rest of its row still loads."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.runtime.errors import DataError


class Unreadable(WholeFormat):
    """A reference's `key` is the error's message. It has no shape, so asking for that raises the error too."""

    name = "unreadable"
    copied_into_packages = True  # so a build stops at it, and publishes no message

    def because_of(self, fault: DataError) -> Reference:
        """A reference that stands for the fault."""
        return self.reference(key=str(fault))

    def measure(self, reference: Reference, source: Source) -> tuple[Sequence[int], str]:
        _raise(reference)

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        _raise(reference)


def _raise(reference: Reference) -> NoReturn:
    raise DataError(reference.key)


UNREADABLE = Unreadable()

"""HDF5 files, written from chunks that are already compressed."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from datasets4d.formats.lzf_encoder import Chunk


class FrameFile:
    """An HDF5 file of arrays with one frame to a chunk, shuffled and then compressed with LZF."""

    def __init__(
        self, path: Path, arrays: Mapping[str, tuple[tuple[int, ...], str]], constants: Mapping[str, Any]
    ) -> None:
        """`arrays` gives each one's shape and dtype. `constants` are stored whole."""
        self._sink = _Sink(path, "w+")
        self._file = h5py.File(self._sink, "w")
        self._datasets = {}
        for name, (shape, dtype) in arrays.items():
            layout = {"chunks": (1, *shape[1:]), "shuffle": True, "compression": "lzf"} if shape[0] else {}
            self._datasets[name] = self._file.create_dataset(name, shape, dtype, **layout)
        for name, value in constants.items():
            self._file[name] = value

    def write(self, name: str, frame: int, chunk: Chunk) -> None:
        dataset = self._datasets[name]
        dataset.id.write_direct_chunk((frame,) + (0,) * (dataset.ndim - 1), chunk.data, chunk.filter_mask)
        self._sink.check()

    def close(self) -> None:
        self._file.close()
        self._sink.close()
        self._sink.check()


class _Sink(io.FileIO):
    """A file that keeps a failed write to itself until it is asked.

    HDF5 cannot close a file once a write has failed, and may crash the interpreter at exit, so it never sees one fail.
    """

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self._error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error.with_traceback(None)
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return size or 0

    def check(self) -> None:
        if self._error is not None:
            raise OSError(self._error.errno, self._error.strerror, str(self.name))


def save_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]

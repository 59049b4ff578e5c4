"""MP4 video. Its index and its decoder are imported on first use, since PyAV is slow to import."""

from collections.abc import Sequence

import numpy as np

from datasets4d.formats.base import FrameFormat
from datasets4d.formats.layout import Layout, StoredArray
from datasets4d.formats.reference import Reference
from datasets4d.io import File, Source
from datasets4d.runtime.process import no_fork


class Mp4(FrameFormat):
    name = "mp4"
    suffixes = (".mp4",)
    sequential = True

    def describe(self, file: File) -> Layout:
        with no_fork():
            from datasets4d.formats.mp4_index import index_of

        index = index_of(file)
        return Layout({"": StoredArray(index.shape, "uint8")}, {"fps": index.fps})

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        with no_fork():
            from datasets4d.formats.mp4_decoder import read_frames
            from datasets4d.formats.mp4_index import index_of

        with reference.open(source) as file:
            index = index_of(file)
            reference.require_shape(index.shape)
            read_frames(file, index, frames, out)

    def warm_up(self) -> None:
        with no_fork():
            import datasets4d.formats.mp4_decoder  # noqa: F401


MP4 = Mp4()

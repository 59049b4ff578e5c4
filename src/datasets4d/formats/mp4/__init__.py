"""MP4 video. Its index and its decoder are imported on first use, since PyAV is slow to import."""

from collections.abc import Sequence

import numpy as np

from datasets4d.formats.base import StreamedFormat, Take
from datasets4d.formats.layout import Layout, StoredArray
from datasets4d.formats.mp4.rotation import orientation_of
from datasets4d.formats.reference import AS_STORED, Reference
from datasets4d.io import File, Source
from datasets4d.runtime.process import no_fork


class Mp4(StreamedFormat):
    name = "mp4"
    suffixes: tuple[str, ...] = (".mp4",)

    def video_in(self, file: File) -> File:
        """The MP4's bytes, for a format that wraps them in another file."""
        return file

    def describe(self, file: File) -> Layout:
        with no_fork():
            from datasets4d.formats.mp4.index import index_of

        file = self.video_in(file)
        index = index_of(file)
        shape = orientation_of(file.name, index.track.matrix).shape(index.shape)
        return Layout({"": StoredArray(shape, "uint8")}, {"fps": index.fps})

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        self.read_each(reference, source, frames, lambda position, pixels: np.copyto(out[position], pixels), keep=True)

    def read_each(self, reference: Reference, source: Source, frames: Sequence[int], take: Take, *, keep: bool) -> None:
        with no_fork():
            from datasets4d.formats.mp4.frames import read_frames
            from datasets4d.formats.mp4.index import index_of

        with reference.open(source) as stored:
            file = self.video_in(stored)
            index = index_of(file)
            orientation = None if reference.key == AS_STORED else orientation_of(file.name, index.track.matrix)
            reference.require_shape(index.shape if orientation is None else orientation.shape(index.shape))
            read_frames(file, index, orientation, frames, take, keep=keep)

    def warm_up(self) -> None:
        with no_fork():
            import datasets4d.formats.mp4.frames  # noqa: F401


MP4 = Mp4()

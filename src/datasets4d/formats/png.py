"""A folder of PNG files, as a video or a mask."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from datasets4d.formats.base import FrameFormat
from datasets4d.formats.memory import decoded
from datasets4d.formats.png_pixels import is_black_with_alpha, is_opaque_black, marks, to_rgb, visible
from datasets4d.formats.reference import Reference, open_sized
from datasets4d.io import Source
from datasets4d.io.files import descriptions
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import no_fork
from datasets4d.runtime.threads import parallel_map

if TYPE_CHECKING:
    from datasets4d.formats.png_decoder import Picture


def _decoder() -> ModuleType:
    """Listing cases should not pay for importing numba."""
    with no_fork():
        from datasets4d.formats import png_decoder
    return png_decoder


class PngFolder(FrameFormat):
    """A reference's `names` are the files in the order of their frames, and its `lengths` are their sizes."""

    name = "png"
    file_per_frame = True

    def folder(self, source: str, path: str, sizes: Mapping[str, int], **fields: Any) -> Reference:
        """A reference to the files of a folder, given in order with their sizes."""
        return self.reference(source, path, names=list(sizes), lengths=list(sizes.values()), **fields)

    def files(self, reference: Reference) -> dict[str, int | None]:
        return {f"{reference.path}/{name}": size for name, size in zip(reference.names or (), reference.lengths or ())}

    def last_file(self, reference: Reference) -> str:
        return f"{reference.path}/{reference.names[-1] if reference.names else ''}"

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        if out.shape[3:] != (() if reference.convert else (3,)) or out.ndim < 3:
            raise DataError(f"{reference.name}: pictures cannot have the shape {out.shape[1:]}")
        picture_of = partial(_picture, _decoder(), reference, source, out.shape[1:3])

        def fill(position: int) -> None:
            name, picture = picture_of(frames[position])
            if not reference.convert:
                to_rgb(name, picture, out[position])
            elif reference.convert == "alpha":
                out[position] = visible(picture)
            elif is_opaque_black(picture) and _is_black_on_transparent(reference, picture_of):
                out[position] = reference.convert != "zero"
            else:
                compare = np.equal if reference.convert == "zero" else np.not_equal
                compare(marks(name, picture), 0, out=out[position])

        parallel_map(fill, range(len(frames)), remote=source.needs_network(self.last_file(reference)))

    def warm_up(self) -> None:
        _decoder().warm_up()


def _picture(
    decoder: ModuleType, reference: Reference, source: Source, hw: Sequence[int], frame: int
) -> tuple[str, Picture]:
    """A frame's file name and content."""
    names, sizes = reference.names or (), reference.lengths or ()
    if not 0 <= frame < min(len(names), len(sizes)):
        raise DataError(f"{reference.name}: the folder has no frame {frame}")
    with open_sized(source, f"{reference.path}/{names[frame]}", sizes[frame]) as file:
        picture = decoded.cached(
            (file.identity, hw),
            lambda: decoder.decode(file.name, file.read_all(limits.FRAME_BYTES), hw),
            lambda picture: picture.samples.nbytes,
        )
    return file.name, picture


def _is_black_on_transparent(reference: Reference, picture_of: Callable[[int], tuple[str, Picture]]) -> bool:
    """Whether a mask is black, and held in alpha. That tells if an opaque black frame is full or empty."""

    def look() -> bool:
        for frame in range(len(reference.names or ())):
            with suppress(DataError):  # which is that frame's own
                _, picture = picture_of(frame)
                if not is_opaque_black(picture):
                    return is_black_with_alpha(picture)
        return False

    folder = (reference.source, reference.path, tuple(reference.names or ()), tuple(reference.lengths or ()))
    return descriptions.cached(folder, look, lambda _: 100 * len(folder[2]))


PNG = PngFolder()

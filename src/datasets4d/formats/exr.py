"""A zip of numbered EXR files, each one half-float channel `Z`."""

import io
import re
from collections.abc import Sequence

import numpy as np

from datasets4d.formats.archive import Member, locate, open_archive, read_member
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.reference import Reference
from datasets4d.io import File, Source
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork
from datasets4d.runtime.threads import parallel_map

_NUMBERED = re.compile(r"(?:^|/)(?!\.)[^/]*?(\d+)\.exr$", re.IGNORECASE)
_EXR_ERRORS = (RuntimeError, ValueError, IndexError, KeyError, OSError)


def _members(file: File, reference: Reference) -> dict[int, tuple[str, Member]]:
    """Each frame's member. Numbers may start at 1 when all are there; otherwise a number is a frame."""

    def list_members(file: File) -> list[tuple[int, str, Member]]:
        entries = open_archive(FileStream(file)).infolist()
        numbered = [(int(found[1]), entry) for entry in entries if (found := _NUMBERED.search(entry.filename))]
        return sorted((number, entry.filename, locate(file.name, entry)) for number, entry in numbered)

    listed, count = file.cached("exr", list_members), (reference.shape or [0])[0]
    numbers = [number for number, _, _ in listed]
    first = int(numbers == list(range(1, count + 1)))
    if not numbers or numbers[-1] - first >= count or len(set(numbers)) < len(numbers):
        held = f"{len(listed)} numbered EXR files" + (f", {listed[0][1]} to {listed[-1][1]}" if listed else "")
        raise DataError(f"{file.name}: it holds {held}, and its case has {count} frames")
    return {number - first: (name, Member(*member)) for number, name, member in listed}


def _decode(file: File, members: dict[int, tuple[str, Member]], frame: int) -> np.ndarray:
    if frame not in members:
        raise DataError(f"{file.name}: frame {frame} has no member")
    name, member = members[frame]
    what = f"frame {frame} ({name})"
    limits.check(file.name, what, member.size, limits.FRAME_BYTES)
    data = bytes(read_member(file, member, what))
    with no_fork(), as_data_error(file.name, f"{what} is not a readable EXR with a channel Z", *_EXR_ERRORS):
        import OpenEXR

        header = OpenEXR.File(io.BytesIO(data), header_only=True).header()
        (left, top), (right, bottom) = (map(int, corner) for corner in header["dataWindow"])
        shape = (bottom - top + 1, right - left + 1, len(header["channels"]))
        limits.check_array(file.name, shape, np.float32, limits.FRAME_BYTES)
        return OpenEXR.File(io.BytesIO(data), separate_channels=True).channels()["Z"].pixels


class ExrZip(FrameFormat):
    """A reference gives the number of frames, and leaves the size and dtype to the file."""

    name = "exr"
    has_bad_frames = True

    def measure(self, reference: Reference, source: Source) -> tuple[Sequence[int], str]:
        def first_readable(file: File) -> tuple[list[int], str]:
            members, faults = _members(file, reference), []
            for frame in members:
                try:
                    depth = _decode(file, members, frame)
                    return list(depth.shape), depth.dtype.name
                except DataError as fault:
                    faults.append(fault)
            raise faults[0]

        with reference.open(source) as file:
            canvas, dtype = file.cached("exr canvas", first_readable)
        return [(reference.shape or [0])[0], *canvas], dtype

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        with reference.open(source) as file:
            members = _members(file, reference)

            def fill(position: int) -> None:
                depth = _decode(file, members, frames[position])
                if (depth.shape, depth.dtype) != (out.shape[1:], out.dtype):
                    raise DataError(
                        f"{file.name}: frame {frames[position]} is {depth.dtype} {depth.shape}, "
                        f"and the others are {out.dtype} {out.shape[1:]}"
                    )
                out[position] = depth

            parallel_map(fill, range(len(frames)), remote=file.remote)

    def warm_up(self) -> None:
        with no_fork():
            import OpenEXR  # noqa: F401


EXR = ExrZip()

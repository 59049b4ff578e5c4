"""A zip of numbered EXR files, each one half-float channel `Z`."""

from collections.abc import Sequence

import numpy as np

from datasets4d.formats.archive import Member, data_entries, locate, open_archive, read_member
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.exr_decoder import decode
from datasets4d.formats.numbering import by_frame, by_number
from datasets4d.formats.reference import Reference
from datasets4d.io import File, Source
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import no_fork
from datasets4d.runtime.threads import parallel_map


def _numbered_members(file: File) -> list[tuple[int, str, Member]]:
    archive, _ = open_archive(file)
    members: dict[str, Member] = {}
    for entry in data_entries(archive):
        if entry.filename.lower().endswith(".exr"):
            member = locate(file.name, entry)
            if members.setdefault(entry.filename.replace("\\", "/"), member).crc != member.crc:
                raise DataError(f"{file.name}: it holds {entry.filename} twice, with different contents")
    run = by_number(file.name, {name: (member.size, member.crc) for name, member in members.items()})
    return [(number, name, members[name]) for number, name in run.items()]


def _members(file: File, reference: Reference) -> dict[int, tuple[str, Member]]:
    """Each frame's member, with its name."""
    listed = file.cached("exr run", _numbered_members)
    members = {name: Member(*member) for _, name, member in listed}
    names = by_frame(file.name, {number: name for number, name, _ in listed}, (reference.shape or [0])[0])
    return {frame: (name, members[name]) for frame, name in names.items()}


def _decode(file: File, members: dict[int, tuple[str, Member]], frame: int) -> np.ndarray:
    if frame not in members:
        raise DataError(f"{file.name}: frame {frame} has no member")
    name, member = members[frame]
    what = f"frame {frame} ({name})"
    limits.check(file.name, what, member.size, limits.FRAME_BYTES)
    return decode(f"{file.name}: {what}", bytes(read_member(file, member, what)))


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
            canvas, dtype = file.cached("exr display window", first_readable)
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

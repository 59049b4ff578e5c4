"""What the first bytes of a PNG file say of its picture."""

import struct
from typing import Any, NamedTuple

from datasets4d.io import File
from datasets4d.runtime.errors import DataError

_START = struct.Struct(">8s4x4sIIBB")
HEADER_BYTES = 4096  # enough for a palette and its transparency


class PngHeader(NamedTuple):
    """A picture with a palette is in colour."""

    height: int
    width: int
    is_colour: bool
    has_alpha: bool


def png_header(file: File) -> PngHeader:
    """The header, without decoding any pixel."""
    return PngHeader(*file.cached("png header", _read))


def _read(file: File) -> list[Any]:
    head = file.read_bytes(0, min(file.size, HEADER_BYTES))
    signature, chunk, width, height, _, colour_type = _START.unpack(head[: _START.size].ljust(_START.size))
    if (signature, chunk) != (b"\x89PNG\r\n\x1a\n", b"IHDR"):
        raise DataError(f"{file.name}: not a PNG file")
    has_alpha = bool(colour_type & 4) or b"tRNS" in head.partition(b"IDAT")[0]
    return [height, width, bool(colour_type & 2), has_alpha]

"""Every format."""

from datasets4d.formats.base import Format
from datasets4d.formats.cameras import CAMERAS
from datasets4d.formats.canvas_depth import CANVAS_DEPTH
from datasets4d.formats.exr import EXR
from datasets4d.formats.hdf5 import HDF5
from datasets4d.formats.inline import INLINE
from datasets4d.formats.mask_files import MASK_NPY, MASK_VIDEO
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.npy import NPY
from datasets4d.formats.npz import NPZ
from datasets4d.formats.png import PNG
from datasets4d.formats.reference import Reference
from datasets4d.formats.unreadable import UNREADABLE
from datasets4d.formats.world_columns import PACKED_VIDEO, WORLD_CAMERA
from datasets4d.runtime.errors import DataError

FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        *(HDF5, NPZ, NPY, MP4, PNG, EXR, CANVAS_DEPTH, MASK_VIDEO, MASK_NPY, CAMERAS, INLINE, UNREADABLE),
        *(PACKED_VIDEO, WORLD_CAMERA),
    )
}


def format_of(reference: Reference) -> Format:
    """The format that a reference names."""
    if reference.format not in FORMATS:
        raise DataError(f"{reference.name}: {reference.format!r} is not one of {', '.join(FORMATS)}")
    return FORMATS[reference.format]


def format_for_path(path: str) -> Format:
    """The format that describes files with this ending, in any case."""
    for format in FORMATS.values():
        if path.lower().endswith(format.suffixes):
            return format
    raise DataError(f"{path}: no format has files with this ending")

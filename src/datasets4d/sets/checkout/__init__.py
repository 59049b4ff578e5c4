"""What a set asks to have in a benchmark's checkout. `delivery` puts it there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from datasets4d.io.copying import Original


@dataclass(frozen=True)
class Tree:
    """A folder that must appear whole, since its reader could not tell that a file is missing."""

    files: Mapping[str, Original]  # by path in the folder
    folders: tuple[str, ...] = ()  # those that it has even if they are empty


@dataclass(frozen=True)
class Packed:
    """A folder that one file unpacks to."""

    file: Original
    unpack: Callable[[Path, Path], None]  # from the file into a folder
    is_equivalent: Callable[[Path, Path], bool]  # whether two unpacked files with other bytes still hold the same
    folders: tuple[str, ...] = ()  # those that it has even if they are empty


@dataclass
class Checkout:
    """The contents by their path in the checkout, and sentences about what the sources lack."""

    contents: dict[str, Original | Tree | Packed] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

"""One folder of a geo4d set: its pictures, cameras, masks, times and extras, found from a listing."""

import io
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

from datasets4d.formats.base import Format
from datasets4d.formats.cameras import CAMERAS, KEYS, natural
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.npz import NPZ
from datasets4d.formats.png import PNG
from datasets4d.formats.reference import Reference
from datasets4d.io import File
from datasets4d.io.files import read_json
from datasets4d.io.source import join
from datasets4d.runtime import limits
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.names import summary


class SequenceFolder:
    """`files` has the size of every file in the folder, by its path from there. References have no shape yet."""

    def __init__(self, manifest: Manifest, folder: str, files: dict[str, int]) -> None:
        self.manifest, self.names, self.folder, self.files = manifest, manifest.names, folder, files
        self.name = f"{manifest.source}/{folder}"
        if not files:
            raise DataError(f"{self.name}: the manifest names this folder, and it is missing or empty")
        self.png_folders: dict[str, list[str]] = defaultdict(list)
        self.others = []
        for path in files:
            parent, _, name = path.rpartition("/")
            if name.lower().endswith(".png") and any(map(str.isdigit, name)):
                self.png_folders[parent].append(name)
            else:
                self.others.append(path)

    def find(self, role: str) -> str | None:
        """The one file that has a name of the role."""
        for pattern in self.names[role]:
            found = [path for path in self.others if fnmatchcase(path, pattern)]
            if len(found) > 1:
                raise DataError(
                    f'{self.name}: {", ".join(sorted(found))} all match {pattern}. Choose with names={{"{role}": ...}}'
                )
            if found:
                return found[0]
        return None

    def _open(self, path: str) -> File:
        return self.manifest.source.open(join(self.folder, path), self.files[path])

    def reference(self, format: Format, path: str, **fields: Any) -> Reference:
        """A reference to one of the folder's files."""
        return format.reference(self.manifest.source.uri, join(self.folder, path), size=self.files[path], **fields)

    def _frames(self, path: str, file_format: Format, **fields: Any) -> Reference:
        """A reference to a folder of PNGs, or else to a file of the other format."""
        if path not in self.png_folders:
            return self.reference(file_format, path, **fields)
        sizes = {name: self.files[join(path, name)] for name in sorted(self.png_folders[path], key=natural)}
        return PNG.folder(self.manifest.source.uri, join(self.folder, path), sizes, **fields)

    @cached_property
    def pictures(self) -> Reference:
        """The one MP4 or folder of PNGs that is no mask, no extra and not another sequence's."""
        nested = tuple(
            path.removesuffix(name)
            for name in self.names["camera_file"]
            for path in self.others
            if path.endswith(f"/{name}")
        )
        apart = ("extras/", *nested, *(f"{mask}/" for mask in self.manifest.masks))
        found = [
            path
            for path in (*self.png_folders, *(path for path in self.others if path.lower().endswith(".mp4")))
            if not f"{path}/".startswith(apart)
        ]
        if len(found) > 1:
            found = [name for name in self.names["pictures"] if name in found][:1] or found
        if len(found) != 1:
            raise DataError(
                f"{self.name}: it needs one MP4 or one folder of numbered PNGs, and holds: "
                f"{summary({*self.others, *(f'{path}/' for path in self.png_folders)})}. "
                'To choose among several, pass names={"pictures": "<name>"}'
            )
        return self._frames(found[0], MP4, dtype="uint8")

    @cached_property
    def camera(self) -> Reference:
        """The camera file."""
        if (path := self.find("camera_file")) is None:
            raise self.names.missing(self.name, "camera_file", {*self.others, *self.png_folders})
        return camera_reference(self.manifest, join(self.folder, path), self.files[path])

    def mask(self, meaning: str) -> Reference | None:
        """The mask that the manifest declares to have this meaning, if the folder holds it."""
        declared = [path for path, means in self.manifest.meanings.items() if means == meaning]
        held = [
            name
            for path in declared
            for name in (path, f"{path}.npz")
            if name in self.files or name in self.png_folders
        ]
        if not held and meaning == "sky" and (stated := self.find("sky_file")) and stated not in self.manifest.masks:
            held = [stated]
        if not held:
            return None
        if held[0] in self.files and not held[0].endswith(".npz"):
            raise DataError(f"{self.name}/{held[0]}: a mask must be a folder of numbered PNGs or an npz of one array")
        convert = "zero" if meaning == "background" else "nonzero"
        return self._frames(held[0], NPZ, dtype="bool", convert=convert)

    @cached_property
    def caption(self) -> str | None:
        """The text of the caption file."""

        def read_text(file: File) -> str:
            with as_data_error(file.name, "not UTF-8 text", UnicodeDecodeError):
                return io.TextIOWrapper(io.BytesIO(file.read_all(limits.TEXT_BYTES)), "utf-8-sig").read().strip()

        if (path := self.find("caption_file")) is None:
            return None
        with self._open(path) as file:
            return file.cached("text", read_text)

    @cached_property
    def mapping(self) -> Any:
        """The mapping file's content."""
        if (path := self.find("mapping_file")) is None:
            return None
        with self._open(path) as file:
            return file.cached("json", read_json)

    def times(self, config: str, *, required: bool) -> list[int] | None:
        """The original time of each stored frame. None without a mapping file, or one that need not have times."""
        if self.mapping is None:
            return None
        role, where = f"time_{config}", f"{self.name}/{self.find('mapping_file')}"
        records = self.mapping if isinstance(self.mapping, list) else self.names.find("mapping_frames", self.mapping)
        by_record = isinstance(records, list) and records and isinstance(records[0], dict)
        times = (
            [self.names.find(role, record) for record in records]
            if by_record
            else self.names.find(role, self.mapping, records)
        )
        if not isinstance(times, list) or None in times:
            if not required:
                return None
            raise self.names.missing(where, role, records[times.index(None)] if by_record else self.mapping)
        times = [int(time) if isinstance(time, str) and time.isdecimal() else time for time in times]  # as in "00012"
        if wrong := [time for time in times if type(time) is not int or abs(time) >= 2**63]:
            raise DataError(f"{where}: a time must be a whole number, not {wrong[0]!r:.200}")
        return times


def camera_reference(manifest: Manifest, path: str, size: int | None = None) -> Reference:
    """A reference to a camera file, with its keys if the user has renamed any."""
    keys = [manifest.names[role][0] for role in KEYS]
    renamed = None if keys == list(KEYS.values()) else keys
    return CAMERAS.reference(manifest.source.uri, path, size=size, dtype="float64", names=renamed)

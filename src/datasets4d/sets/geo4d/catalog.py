"""The rows of the five geo4d configs."""

import json
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.runtime import limits
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.selection import Names, choose_cases
from datasets4d.sets.catalog import Catalog, Row, schema_columns
from datasets4d.sets.geo4d.manifest import Entry, Manifest
from datasets4d.sets.geo4d.names import PATTERNS, SETS
from datasets4d.sets.geo4d.sequence import SequenceFolder, camera_reference
from datasets4d.sets.schema import ANALYSIS

MOST_LISTINGS = 4  # with more top folders than this, one listing of the whole set takes fewer requests
_CAMERA_AND_ID = re.compile(r"[0-9]+_([0-9]+)\.png")


class Geo4dCatalog(Catalog):
    """A row is made from the manifest, a listing and the mapping files. It opens no picture and no camera file."""

    def __init__(self, manifest: Manifest, *, columns: Names = None, cases: Names = None) -> None:
        self.manifest, config, source = manifest, manifest.config, manifest.source
        chosen = schema_columns(config, columns)
        super().__init__(config, [source], choose_cases(manifest.entries, cases), chosen)
        self.fsff = config == "vista4d" and ("fsff_c2w" in chosen or "fsff_intrinsics" in chosen)
        self.listing = self._list_remote(source) if source.remote else None
        if self.cases:
            manifest.size(self.cases[0])  # learned here, so that no worker has to

    def _list_remote(self, source: Source) -> list[tuple[str, int]]:
        """The files of all sequences. Camera controls, which are most of a set's entries, need no listing."""
        entries, root = [self.manifest.entries[case] for case in self.cases], self.manifest.folder
        folders = {
            path for e in entries for path in (e.source, e.target, e.control if self.fsff else None) if path is not None
        }
        tops = {"/".join(path.split("/")[: 1 + bool(root)]) for path in folders}
        if len(folders) <= 2 and not self.fsff:
            tops = folders
        elif len(tops) > MOST_LISTINGS:
            tops = {root if all(top.startswith(f"{root}/") for top in tops) else ""}
        return sorted({path: size for top in sorted(tops) for path, size in source.list(top).items()}.items())

    def sequence(self, folder: str) -> SequenceFolder:
        """The folder as it is now."""
        return SequenceFolder(self.manifest, folder, self._files(folder))

    def _files(self, folder: str) -> dict[str, int]:
        prefix = f"{folder}/" if folder else ""
        if self.listing is None:
            files: Iterable[tuple[str, int]] = self.sources[0].list(folder).items()
        else:
            files = self.listing[
                bisect_left(self.listing, (prefix,)) : bisect_left(self.listing, (f"{prefix}\U0010ffff",))
            ]
        return {path.removeprefix(prefix): size for path, size in files}

    def group(self, case: str) -> str:
        return self.manifest.entries[case].source

    def rows(self, cases: Sequence[str]) -> list[Row]:
        sequence = cache(self.sequence)
        views = cache(lambda *key: _Views(self, sequence(key[0]), key[1] and sequence(key[1]), *key[2:]))
        rows = []
        for case in cases:
            entry = self.manifest.entries[case]
            seen = views(
                entry.source, entry.target, self._count(case, sequence(entry.source)), self.manifest.size(case)
            )
            rows.append(seen.columns | self._settings(case, entry, seen) | self._control(entry, seen))
        return rows

    def _count(self, case: str, source: SequenceFolder) -> int:
        count = self.manifest.value(case, "num_frames", "int64") or len(source.pictures.names or ())
        if not count:
            where = f"{self.manifest.name}, case {case!r}"
            raise self.manifest.names.missing(where, "num_frames", self.manifest.entries[case].record)
        limits.check(self.manifest.name, f"case {case!r}", count, limits.FRAMES, "frames")
        return count

    def _settings(self, case: str, entry: Entry, views: "_Views") -> Row:
        manifest, facts, record = self.manifest, SETS[self.config], entry.record
        value = manifest.value
        paired = "paired" if facts.paired == facts.cases else "mixed_pair"
        row: Row = {
            "case": case,
            "config": self.config,
            "scene": value(case, "scene", "string") or posixpath.basename(entry.source),
            "pair_id": entry.pair_id,
            "category": facts.category,
            "supervision": paired if entry.target else "camera_only" if entry.control else "source_only",
            "time_structure": facts.time_structure,
            "camera_origin": facts.camera_origin,
            "caption_origin": facts.caption_origin,
            "translation_unit": value(case, "translation_unit", "string", manifest.protocol, manifest.document)
            or "unspecified",
        }
        if self.config != "spatialvid":
            row["fps_rational"] = value(case, "fps_rational", "rational")
            row["fps"] = value(case, "fps", "float64") or value(case, "fps_rational", "float64")
        else:
            nested = [held for _, held in sorted(record.items()) if isinstance(held, dict)]
            row |= {column.name: value(case, column.name, column.dtype, *nested) for column in ANALYSIS}
        if entry.control:
            folder, file = posixpath.split(entry.control)
            by_path = (
                posixpath.basename(folder) if file in manifest.names["camera_file"] else file.removesuffix(".json")
            )
            row["trajectory"] = (
                value(case, "trajectory", "string", manifest.names.find("camera_control", record)) or by_path
            )
        if entry.target and self.config == "camxtime":
            by_name = next((name for name in PATTERNS if entry.target.endswith(name) or case.endswith(name)), None)
            row["pattern"] = value(case, "pattern", "string", manifest.pairs.get(entry.pair_id or "")) or by_name
        if views.wanted & {"caption", "target_caption"}:
            row["caption"] = value(case, "caption", "string") or views.source.caption
            if views.target:
                shared = row["caption"] if self.config == "dycheck" else None  # its cameras film one moment
                row["target_caption"] = value(case, "target_caption", "string") or views.target.caption or shared
        if "metadata" in views.wanted:
            own = _json({"case": record, "pair": manifest.pairs.get(entry.pair_id or "")})
            row["metadata"] = f"{own[:-1]}, {views.metadata[1:]}"  # the long, shared part is serialised once
        return row

    def _control(self, entry: Entry, views: "_Views") -> Row:
        if entry.control is None:
            return {}
        row = _cameras("control_", camera_reference(self.manifest, entry.control), views.count, views.hw)
        if self.fsff:
            folder = posixpath.dirname(entry.control)
            own = SequenceFolder(self.manifest, folder, files) if (files := self._files(folder)) else views.source
            holder = own if own.find("fsff_file") else views.source
            if path := holder.find("fsff_file"):
                row |= {
                    role: holder.reference("npz", path, key=holder.names[role][0])
                    for role in ("fsff_c2w", "fsff_intrinsics")
                }
        return row


def _json(parts: dict[str, Any]) -> str:
    return json.dumps(
        {key: part for key, part in parts.items() if part is not None}, ensure_ascii=False, sort_keys=True
    )


def _cameras(prefix: str, file: Reference, count: int, hw: tuple[int, int]) -> Row:
    return {
        f"{prefix}{key}": file.replace(key=key, shape=[count, side, side], grid=hw)
        for key, side in (("c2w", 4), ("intrinsics", 3))
    }


class _Views:
    """A source and perhaps a target on one timeline: what the cases that differ only in their control share."""

    def __init__(
        self,
        catalog: Geo4dCatalog,
        source: SequenceFolder,
        target: SequenceFolder | None,
        count: int,
        hw: tuple[int, int],
    ) -> None:
        self.config, self.wanted, self.manifest = catalog.config, set(catalog.columns), catalog.manifest
        self.source, self.target, self.count, self.hw = source, target, count, hw
        self.stored = dict.fromkeys((source, target), count)  # the frames that each side's files hold
        self.frames: dict[SequenceFolder | None, list[int] | None] = dict.fromkeys((source, target))
        self.ids: list[int] = []  # those of the first pictures, for files without a mapping to agree with
        if target and self.config == "dycheck":
            self._match_by_time(source, target)
        self.columns: Row = {"num_frames": self.count, "height": hw[0], "width": hw[1]}
        for prefix, side in (("", source), ("target_", target)):
            if side:
                self.columns |= self._side(prefix, side)
        if self.config == "dynpose":
            self.columns |= self._vipe(source)

    def _times(self, side: SequenceFolder) -> list[int] | None:
        return side.times(self.config, required=SETS[self.config].time_structure != "original")

    def _match_by_time(self, source: SequenceFolder, target: SequenceFolder) -> None:
        """Keep the time ids that both cameras have, so that equal indices are the same instant."""
        places = {}
        for side in (source, target):
            if source.mapping is None and target.mapping is None:
                return
            if (times := self._times(side)) is None:
                raise side.names.missing(side.name, "mapping_file", set(side.others))
            places[side] = {time: frame for frame, time in enumerate(times)}
            if len(places[side]) < len(times):
                raise DataError(f"{side.name}: its mapping file gives two frames one time id")
        common = [time for time in places[source] if time in places[target]]
        if not common:
            raise DataError(f"{target.name}: it shares no time id with its source, {source.name}")
        self.count = len(common)
        for side, place in places.items():
            frames, self.stored[side] = [place[time] for time in common], len(place)
            self.frames[side] = None if frames == list(range(len(place))) else frames

    def _cut(self, side: SequenceFolder) -> dict[str, Any]:
        """The reference fields that put a side's files on the timeline."""
        return {"frames": self.frames[side], "total": self.stored[side]} if self.frames[side] else {}

    def _require_ids(self, side: SequenceFolder, pictures: Reference) -> None:
        """Files are matched by position. Where DyCheck's names carry the time id, they must bear that out."""
        named = [_CAMERA_AND_ID.fullmatch(name) for name in pictures.names or ()]
        if self.config == "dycheck" and all(named):
            ids = [int(found[1]) for found in named if found]
            self.ids = self.ids or ids
            for name, have, want in zip(pictures.names or (), ids, self._times(side) or self.ids):
                if have != want:
                    raise DataError(f"{pictures.name}/{name}: by its place it should have the time id {want}")

    def _require(self, side: SequenceFolder, what: str, count: int) -> None:
        if count != self.stored[side]:
            raise DataError(f"{side.name}: {what} has {count} frames, and the sequence should have {self.stored[side]}")

    def _pixels(self, side: SequenceFolder, reference: Reference | None, *channels: int) -> Reference | None:
        if reference is None:
            return None
        if reference.format == "png":
            self._require(side, f"{reference.path}", len(reference.names or ()))
            self._require_ids(side, reference)
        return reference.replace(shape=[self.count, *self.hw, *channels], **self._cut(side))

    def _side(self, prefix: str, side: SequenceFolder) -> Row:
        frames, wanted = self.frames[side], self.wanted
        row: Row = {}
        if f"{prefix}video" in wanted:
            row[f"{prefix}video"] = self._pixels(side, side.pictures, 3)
        if wanted & {f"{prefix}c2w", f"{prefix}intrinsics"}:
            row |= _cameras(prefix, side.camera.replace(**self._cut(side)), self.count, self.hw)
        if f"{prefix}time" in wanted:
            mapped = self._times(side)
            times = np.arange(self.stored[side]) if mapped is None else np.array(mapped, np.int64)
            self._require(side, "its mapping file", len(times))
            row[f"{prefix}time"] = Reference.inline(times if frames is None else times[frames])
        masks = {f"{prefix}valid_mask": "valid"}
        masks |= {"covisible_mask": "covisible"} if prefix else {"dynamic_mask": "dynamic", "sky_mask": "sky"}
        for name in wanted.intersection(masks):
            mask = side.mask(masks[name])
            if mask is None and name == "dynamic_mask":
                mask = side.mask("background")
            if mask is None and masks[name] == "valid" and self.config == "dycheck" and side.pictures.format == "png":
                mask = side.pictures.replace(dtype="bool", convert="alpha")
            row[name] = self._pixels(side, mask)
        return row

    def _vipe(self, side: SequenceFolder) -> Row:
        row: Row = {}
        if "depth" in self.wanted and (path := side.find("depth_file")):
            row["depth"] = side.reference("exr", path, shape=[self.count, -1, -1])
        for name, file, key in (
            ("vipe_c2w", "vipe_pose_file", "vipe_data"),
            ("vipe_frames", "vipe_pose_file", "vipe_frames"),
            ("vipe_intrinsics", "vipe_intrinsics_file", "vipe_data"),
        ):
            if name in self.wanted and (path := side.find(file)):
                row[name] = side.reference("npz", path, key=side.names[key][0])
        return row

    @cached_property
    def metadata(self) -> str:
        """The JSON object of what the cases share."""
        mappings = {"mapping": self.source.mapping, "target_mapping": self.target and self.target.mapping}
        return _json({"manifest": self.manifest.shared, **mappings})

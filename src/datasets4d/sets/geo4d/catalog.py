"""The rows of the five geo4d configs."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache

from datasets4d.formats.npz import NPZ
from datasets4d.io import Source
from datasets4d.io.source import Place, join
from datasets4d.runtime import limits
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.geo4d.columns import ANALYSIS, COLUMNS
from datasets4d.sets.geo4d.facts import FACTS, PATTERNS
from datasets4d.sets.geo4d.manifest import MANIFEST, Entry, Manifest
from datasets4d.sets.geo4d.sequence import SequenceFolder, camera_reference
from datasets4d.sets.geo4d.views import Views, camera_columns

MOST_LISTINGS = 4  # with more top folders than this, one listing of the whole set takes fewer requests


class Geo4dCatalog(Catalog):
    """A row is made from the manifest, a listing and the mapping files. It opens no picture and no camera file."""

    def __init__(self, manifest: Manifest, options: LoadOptions) -> None:
        self.manifest, source = manifest, manifest.source
        super().__init__(manifest.config, COLUMNS, [source], manifest.entries, options)
        self.fsff = self.config == "vista4d" and ("fsff_c2w" in self.columns or "fsff_intrinsics" in self.columns)
        self.listing = self._list_remote(source) if source.remote else None
        if self.cases:
            manifest.size(self.cases[0])  # read here, so that no worker has to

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

    def listing_files(self) -> list[Place]:
        source, entries = self.sources[0], [self.manifest.entries[case] for case in self.cases]
        if not source.remote:
            return []
        paths = [join(self.manifest.folder, MANIFEST)]
        for folder in {folder for entry in entries for folder in (entry.source, entry.target) if folder is not None}:
            sequence = self.sequence(folder)
            paths += [join(folder, path) for path in map(sequence.find, ("mapping_file", "caption_file")) if path]
        return [Place(source, path) for path in paths]

    def group(self, case: str) -> str:
        return self.manifest.entries[case].source

    def stored_rows(self, cases: Sequence[str]) -> list[Row]:
        sequence = cache(self.sequence)

        @cache
        def views_of(source: str, target: str | None, count: int, hw: tuple[int, int]) -> Views:
            return Views(self.columns, sequence(source), sequence(target) if target else None, count, hw)

        rows = []
        for case in cases:
            entry = self.manifest.entries[case]
            count = self._count(case, sequence(entry.source))
            views = views_of(entry.source, entry.target, count, self.manifest.size(case))
            rows.append(views.columns | self._settings(case, entry, views) | self._control(entry, views))
        return rows

    def _count(self, case: str, source: SequenceFolder) -> int:
        count = self.manifest.value(case, "num_frames", "int64") or len(source.pictures.names or ())
        if not count:
            where = f"{self.manifest.name}, case {case!r}"
            raise self.manifest.names.missing(where, "num_frames", self.manifest.entries[case].record)
        limits.check(self.manifest.name, f"case {case!r}", count, limits.FRAMES, "frames")
        return count

    def _settings(self, case: str, entry: Entry, views: Views) -> Row:
        manifest, facts, record = self.manifest, FACTS[self.config], entry.record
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
            row["metadata"] = views.metadata(record, manifest.pairs.get(entry.pair_id or ""))
        return row

    def _control(self, entry: Entry, views: Views) -> Row:
        if entry.control is None:
            return {}
        row = camera_columns("control_", camera_reference(self.manifest, entry.control), views.count, views.hw)
        if self.fsff:
            folder = posixpath.dirname(entry.control)
            own = SequenceFolder(self.manifest, folder, files) if (files := self._files(folder)) else views.source
            holder = own if own.find("fsff_file") else views.source
            if path := holder.find("fsff_file"):
                row |= {
                    role: holder.reference(NPZ, path, key=holder.names[role][0])
                    for role in ("fsff_c2w", "fsff_intrinsics")
                }
        return row

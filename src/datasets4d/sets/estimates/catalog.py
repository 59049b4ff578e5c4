"""The rows of `real` and `synthetic`."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.world_columns import WorldCamera
from datasets4d.io import Source
from datasets4d.io.source import Place
from datasets4d.runtime.errors import DataError, HubError
from datasets4d.runtime.log import log
from datasets4d.sets.catalog import Catalog, Download, LoadOptions, Row, files_of
from datasets4d.sets.estimates import video_repo
from datasets4d.sets.estimates.case_files import CaseFiles, describe
from datasets4d.sets.estimates.columns import COLUMNS, STORED_BY_CONFIG
from datasets4d.sets.estimates.facts import TRANSPARENT
from datasets4d.sets.estimates.records import find_records, read_records
from datasets4d.sets.estimates.trees import (
    CAMERA,
    FILES,
    METADATA,
    RENDER,
    VIDEO,
    WORLD_CAMERA,
    Cases,
    find_cases,
    named_as,
    other_spellings,
)
from datasets4d.sets.estimates.video_repo import VideoRepo

_UNDECODED = re.compile(r"[\ud800-\udfff]")  # what Python makes of bytes in a file's name that are no text
_SCALARS = {"num_frames": "T", "height": "H", "width": "W", "stride": "stride", "fps": "fps"}


class EstimatesCatalog(Catalog):
    """The first source names the cases. The others, then `videos`, add files to them; the first to hold a file wins.

    With `union`, every source that holds the config names cases.
    """

    def __init__(
        self,
        config: str,
        sources: Sequence[Source],
        options: LoadOptions,
        videos: VideoRepo | None = None,
        *,
        union: bool = False,
    ) -> None:
        self._stored = STORED_BY_CONFIG[config]
        self.places = find_cases(sources[0], config)
        if not self.places:
            raise DataError(
                f"{sources[0]}: it holds no case of {config!r}, such as {config}/<case>/flow.h5. "
                f"It holds: {', '.join(sorted(sources[0].children())[:20]) or 'nothing'}"
            )
        for extra in sources[1:] if union else ():
            self.places = {case: {} for case in find_cases(extra, config, guess=False)} | self.places
        for extra in sources[1:]:
            if not self._join(find_cases(extra, config, joining=True)) and not union:
                log.warning("%s: this extra source holds no file of any case of %r", extra, config)
        super().__init__(config, COLUMNS, sources, sorted(self.places), options)

        self.records: dict[str, Any] = {}  # each case's line of metadata.jsonl
        self._record_files: list[Place] = []
        for source in sources:
            self._add_records(source)
        self.videos = videos if video_repo.COLUMNS.intersection(self.columns) else None
        if self.videos:
            self._join(self.videos.open(config, self.access))
            with self.videos.tolerating():
                self._add_records(self.videos.source)

    def _join(self, found: Cases) -> bool:
        """Add the files that the cases lack, and say whether any case was among those found."""
        found = named_as(found, self.places)
        known = found.keys() & self.places.keys()
        self.places |= {case: found[case] | self.places[case] for case in known}
        return bool(known)

    def _add_records(self, source: Source | None) -> None:
        if source and "metadata" in self.columns and (place := find_records(source)):
            records = read_records(place)
            respelled = {case: records[name] for name, case in other_spellings(records, self.places).items()}
            self.records = respelled | records | self.records
            self._record_files.append(place)

    @property
    def arrays(self) -> list[str]:
        """The selected columns that this config can have files for."""
        return [
            name
            for name in self.columns
            if name in self._stored and self.config in (COLUMNS[name].only or [self.config])
        ]

    def _needed_files(self, places: dict[str, Place]) -> list[str]:
        needed = FILES if "metadata" in self.columns else {self._stored[name][0] for name in self.arrays}
        return [file for file in FILES if file in needed and file in places]

    def _is_optional(self, place: Place) -> bool:
        return self.videos is not None and self.videos.holds(place)

    def usable_places(self, case: str) -> dict[str, Place]:
        """A case's files by name, without those that the video repo cannot give."""
        videos = self.videos
        places = self.places[case].items()
        usable = {
            file: place for file, place in places if not (videos and videos.holds(place)) or videos.can_give(place)
        }
        render = usable.pop(RENDER, None)
        if render and VIDEO not in usable:
            usable[VIDEO] = render
        return usable

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        for case in cases:
            places = self.usable_places(case)
            yield from (partial(self._prefetch, file, places[file]) for file in self._needed_files(places))
            if "metadata" not in self.columns:  # a scalar may need one more file
                yield partial(self._row, case)

    def _prefetch(self, file: str, place: Place) -> None:
        if self.videos is None or not self.videos.holds(place):
            describe(file, place)
        else:
            self.videos.attempt(lambda: describe(file, place))

    def stored_rows(self, cases: Sequence[str]) -> list[Row]:
        return [self._row(case) for case in cases]

    def _row(self, case: str) -> Row:
        """One case's row, with as many of the video repo's files as can be read and agree with the others."""
        places = self.usable_places(case)
        if not case.isascii() and _UNDECODED.search(case):
            raise DataError(f"{self.sources[0]}: the name of the case {case} is not UTF-8 text. Rename its files")
        try:
            return self._row_from(case, places)
        except (DataError, HubError) as error:
            optional = [file for file, place in places.items() if self._is_optional(place)]
            if self.videos is None or not optional:
                raise
            required = {file: place for file, place in places.items() if file not in optional}
            row = self._row_from(case, required)  # if this fails too, the fault is not the video repo's
            self.videos.report(error)
        for file in optional if len(optional) > 1 and self.videos.reachable else ():
            with self.videos.tolerating():
                return self._row_from(case, required | {file: places[file]})
        return row

    def _row_from(self, case: str, places: dict[str, Place]) -> Row:
        """Only the files that the selected columns need are opened."""
        files = CaseFiles(self.config, places)
        for file in self._needed_files(places):
            files.open(file)
        row: Row = {"case": case, "transparent": self.config == "real" and case in TRANSPARENT}
        row |= {name: files.get(symbol) for name, symbol in _SCALARS.items() if name in self.columns}
        row |= {name: files.reference(name) for name in self.arrays if self._stored[name][0] in places}
        if CAMERA not in places and WORLD_CAMERA in places:
            cameras = [name for name in self.arrays if self._stored[name][0] == CAMERA]
            row |= {name: files.camera_reference(name, places[WORLD_CAMERA]) for name in cameras}
        if "metadata" in self.columns:
            metadata = {file: described.layout.values for file, described in files.opened.items()}
            metadata[METADATA] = self.records.get(case, {})
            stated = {file: values for file, values in metadata.items() if values}
            text = json.dumps(stated, ensure_ascii=False, sort_keys=True)
            row["metadata"] = text.encode(errors="backslashreplace").decode()  # Arrow holds no half of a character
        return row

    def listing_files(self) -> list[Place]:
        return self._record_files

    def downloaded_rows(self, download: Download) -> list[Row]:
        rows = self.all_rows()
        files = [*self.listing_files(), *files_of(map(_with_cameras_cached, rows))]
        download(place for place in files if not self._is_optional(place))
        if self.videos is None:
            return rows
        optional = [place for place in files if self._is_optional(place)]
        download(optional, self.videos.attempt)
        if not any(place.source.needs_network(place.path) for place in optional):
            return rows
        self.videos.reachable = False
        return self.all_rows()


def _with_cameras_cached(row: Row) -> Row:
    """The row without a remote world's camera, which is read into the cache: its file is too large to fetch for it."""
    in_worlds = {
        name: value
        for name, value in row.items()
        if isinstance(value, LazyArray) and isinstance(value.format, WorldCamera) and value.remote
    }
    for camera in in_worlds.values():
        np.asarray(camera)
    return {name: value for name, value in row.items() if name not in in_worlds}

"""A source against its format."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from tqdm import tqdm

from datasets4d.formats.base import FrameFormat, WholeFormat
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.memory import small_caches
from datasets4d.io import Source
from datasets4d.io.source import Place
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.base import CaseSet
from datasets4d.sets.catalog import Catalog, LoadOptions, Row, files_of
from datasets4d.sets.columns import Column
from datasets4d.sets.findings import Findings
from datasets4d.sets.hashes import WatchedFolder, compare_hashes
from datasets4d.sets.package.catalog import tables
from datasets4d.sets.registry import set_in

MOST_FRAME_FAULTS = 20  # in one array
CACHE_BYTES = 192 << 20  # room for the cameras of the largest published config, which are gone through twice
TABLE_BYTES = 64 << 20  # a package's Parquet files are gone through in order
QUICK_BYTES = 1 << 20  # a quick check reads whole arrays up to this size


def check(
    config: str, source: Source, options: LoadOptions, *, deep: bool = False, repos: Mapping[str, Source] | None = None
) -> Findings:
    """Every fault of one config. Each file's structure and each array's ends are read, or with `deep` all of it.

    `deep` also compares the files with the Hub's hashes. `repos` has the repo that a folder is a copy of, by its uri.
    """
    findings = Findings()
    if deep and not source.remote:
        source = WatchedFolder(source.uri)
    with small_caches(CACHE_BYTES), tables.limited_to(TABLE_BYTES), findings.collecting():
        case_set = set_in(source, config, options.root)
        catalog = case_set.open_for_check(config, source, options, findings)
        findings.cases = len(catalog.cases)
        rows, places = _check_rows(case_set, catalog, findings, deep)
        if deep:
            compare_hashes(catalog, [*places, *_listing_files(catalog, findings)], repos or {}, findings)
        case_set.check_catalog(catalog, rows, findings)
    findings.faults = sorted(set(findings.faults))
    return findings


def _listing_files(catalog: Catalog, findings: Findings) -> list[Place]:
    """The files that the rows were made from."""
    source, places = catalog.sources[0], []
    if isinstance(source, WatchedFolder):
        places += [Place(source, path) for path in source.opened]
    with findings.collecting():
        places += catalog.listing_files()
    return places


def _check_rows(case_set: CaseSet, catalog: Catalog, findings: Findings, deep: bool) -> tuple[list[Row], list[Place]]:
    """Check each case. Return the rows that `check_catalog` needs and, with `deep`, the files that any refers to."""
    remote = any(source.remote for source in catalog.sources)
    places: dict[tuple[str, str], Place] = {}  # by source and path
    with tqdm(desc=catalog.config, total=len(catalog.cases), unit=" cases", disable=None, leave=False) as bar:

        def check_shard(cases: Sequence[str]) -> list[Row]:
            rows, seen = _rows(catalog, cases, findings), set()
            for row in rows:
                for name, value in row.items():
                    if isinstance(value, LazyArray) and (name, value.reference.path or value.fault) not in seen:
                        seen.add((name, value.reference.path or value.fault))
                        with findings.collecting():
                            _check_array(catalog.schema[name], value, findings, deep)
                case_set.check_row(catalog.config, row, findings)
            if deep:
                places.update({(place.source.uri, place.path): place for place in files_of(rows)})
            bar.update(len(cases))
            return list(map(_without_empty, rows)) if case_set.checks_whole_config else []

        shards = parallel_map(check_shard, catalog.shards, remote=remote and not deep)
    return [row for rows in shards for row in rows], [places[key] for key in sorted(places)]


def _without_empty(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not None}


def _rows(catalog: Catalog, cases: Sequence[str], findings: Findings) -> list[Row]:
    """After a fault the rows are made column by column, so that it hides no other."""
    with findings.collecting():
        return catalog.rows(cases)
    rows = []
    for case in cases:
        rows.append({"case": case})
        for name in catalog.columns:
            with findings.collecting():
                rows[-1] |= catalog.with_columns(["case", name]).rows([case])[0]
    return rows


def _check_array(column: Column, array: LazyArray, findings: Findings, deep: bool) -> None:
    where = f"{array.reference.name}: {column.name}"
    if array.dtype != np.dtype(column.dtype):
        found = findings.notes if column.assumed_dtype else findings.faults
        found.append(f"{where} is {array.dtype}, and the schema says {column.dtype}")
    if column.meaning and not column.meaning.fits(array.shape):
        axes = ", ".join(column.meaning.axes)
        findings.faults.append(f"{where} has the shape {array.shape}, and the schema says ({axes})")
    if isinstance(array.format, FrameFormat):
        ends = {0} if array.format.sequential else {0, len(array) - 1}  # a video's last frame may cost all the others
        frames = range(len(array)) if deep else sorted(ends if len(array) else ())
        findings.faults += _frame_faults(column.name, array, frames)
    elif deep or array.nbytes <= QUICK_BYTES:
        np.asarray(array)
    elif isinstance(array.format, WholeFormat):
        array.format.check_header(array.reference, array.source)


def _frame_faults(name: str, array: LazyArray, frames: Sequence[int]) -> list[str]:
    if isinstance(array.format, FrameFormat) and array.format.sequential:
        with suppress(DataError):  # in one pass: each block of a video would be decoded from its keyframe again
            array.read_each(frames, lambda *_: None, keep=False)
            return []
    faults = []
    for start in range(0, len(frames), array.block):
        block = frames[start : start + array.block]
        try:
            array.read(block)
        except DataError:
            for frame in block:
                try:
                    array.read([frame])
                except DataError as fault:
                    faults.append(str(fault))
                if len(faults) > MOST_FRAME_FAULTS:
                    return [*faults[:MOST_FRAME_FAULTS], f"{array.reference.name}: more frames of {name} are faulty"]
    return faults

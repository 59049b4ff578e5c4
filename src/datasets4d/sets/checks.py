"""A source against its format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.estimates import checks as estimates_rules
from datasets4d.sets.estimates.catalog import EstimatesCatalog
from datasets4d.sets.findings import Findings
from datasets4d.sets.geo4d import checks as geo4d_rules
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.package.catalog import is_package
from datasets4d.sets.registry import any_catalog
from datasets4d.sets.schema import GEO4D, columns_of

MOST_FRAME_FAULTS = 20  # in one array
QUICK_BYTES = 1 << 20  # a quick check reads whole arrays up to this size


def check(config: str, source: Source, *, deep: bool = False, **options: Any) -> Findings:
    """Every fault of one config. Each file's structure and each array's ends are read, or with `deep` all of it."""
    findings = Findings()
    with findings.collecting():
        if config in GEO4D and not is_package(source):
            catalog: Catalog = Geo4dCatalog(Manifest(source, config, options.get("names"), findings.faults))
        else:
            catalog = any_catalog(config, source, **options)
        findings.cases = len(catalog.cases)
        rows = _check_rows(catalog, findings, deep)
        if isinstance(catalog, EstimatesCatalog):
            estimates_rules.check_set(catalog, rows, findings)
        elif isinstance(catalog, Geo4dCatalog):
            geo4d_rules.check_set(catalog, rows, findings)
    findings.faults = sorted(set(findings.faults))
    return findings


def _check_rows(catalog: Catalog, findings: Findings, deep: bool) -> list[Row]:
    columns, remote = columns_of(catalog.config), any(source.remote for source in catalog.sources)
    with tqdm(desc=catalog.config, total=len(catalog.cases), unit=" cases", disable=None, leave=False) as bar:

        def check_shard(cases: Sequence[str]) -> list[Row]:
            rows, seen = _rows(catalog, cases, findings), set()
            for row in rows:
                for name, value in row.items():
                    if isinstance(value, Reference) and (key := (name, value.path)) not in seen:
                        seen.add(key)
                        with findings.collecting():
                            _check_array(name, LazyArray(value), columns[name].dtype, findings, deep)
                if catalog.config in GEO4D:
                    geo4d_rules.check_cameras(catalog.config, row, findings)
            bar.update(len(cases))
            return rows

        return [row for rows in parallel_map(check_shard, catalog.shards, remote=remote and not deep) for row in rows]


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


def _check_array(name: str, array: LazyArray, dtype: str, findings: Findings, deep: bool) -> None:
    reference = array.reference
    if array.dtype != np.dtype(dtype):
        (findings.notes if name.startswith(("vipe", "fsff")) else findings.faults).append(
            f"{reference.name}: {name} is {array.dtype}, and the schema says {dtype}"
        )
    if not array.framed:
        if deep or array.nbytes <= QUICK_BYTES:
            np.asarray(array)
        elif reference.crc is None:
            reference.require_shape(LazyArray(reference.replace(dtype=None, frames=None, shape=None)).shape)
        return
    ends = {0} if reference.format == "mp4" else {0, len(array) - 1}  # a video's last frame may cost all the others
    frames, faults = range(len(array)) if deep else sorted(ends & {*range(len(array))}), []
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
            faults[MOST_FRAME_FAULTS:] = [f"{reference.name}: more frames of {name} are faulty"]
            break
    findings.faults += faults

"""What the estimates' card says of a whole set."""

from collections import Counter

from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Row
from datasets4d.sets.estimates.catalog import EstimatesCatalog
from datasets4d.sets.estimates.facts import REPO, TRANSPARENT
from datasets4d.sets.estimates.trees import CAMERA, EXTRA_FILES, MASK, VIDEO, WORLD_FILES
from datasets4d.sets.findings import Findings

CASES, THINNED, MOST_QUERIES = 100, {"real": 0, "synthetic": 8}, 2048
_OPTIONAL = {VIDEO, MASK, CAMERA, *WORLD_FILES, *EXTRA_FILES}


def check_set(catalog: EstimatesCatalog, rows: list[Row], findings: Findings) -> None:
    """Files that some cases lack, and the card's counts."""
    source = catalog.sources[0]
    if catalog.videos:
        findings.faults += catalog.videos.faults
    full = findings.is_full(source.is_repo(REPO), CASES)
    for file, count in Counter(file for files in catalog.places.values() for file in files).items():
        lacking = [case for case, files in catalog.places.items() if file not in files]
        if lacking and full and file not in _OPTIONAL and count > len(lacking):
            findings.faults += [f"{source}: the case {case} has no {file}" for case in lacking]
        elif lacking:
            findings.notes.append(f"{len(lacking)} cases have no {file}: {abbreviate(lacking)}")
    for row in rows:
        if (tracks := row.get("tracks")) is not None and tracks.shape[0] > MOST_QUERIES:
            findings.faults.append(
                f"{tracks.reference.name}: it has {tracks.shape[0]:,} tracks, and the most is {MOST_QUERIES:,}"
            )
    if full:
        findings.count(source, f"{catalog.config} cases", len(catalog.cases), CASES)
    if full and (source.is_repo(REPO) or set(TRANSPARENT) & set(catalog.cases) or "B_01" in catalog.cases):
        thinned = sum((row.get("stride") or 1) > 1 for row in rows)
        findings.count(source, f"{catalog.config} cases with a stride above 1", thinned, THINNED[catalog.config])
        if catalog.config == "real":
            findings.count(
                source, "of the transparent cases", len(set(TRANSPARENT) & set(catalog.cases)), len(TRANSPARENT)
            )

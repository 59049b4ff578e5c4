"""Where each column comes from, for `check`."""

from collections import Counter

from datasets4d.formats.cameras import CAMERAS
from datasets4d.formats.cameras.poses import Reading
from datasets4d.formats.reference import Reference
from datasets4d.sets.findings import Origin
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.found import Found, attempt


def origins(catalog: Geo4dCatalog) -> list[Origin]:
    """An origin for each column, and one more for each other key or rule by which some cases get it."""
    firsts: dict[str, dict[tuple[str, str], Found]] = {name: {} for name in catalog.columns}  # by key and rule
    counts: Counter[tuple[str, str, str]] = Counter()
    for cases in catalog.shards:
        rows = attempt(catalog.outcomes, cases)
        for row in rows if isinstance(rows, list) else ():
            for name, outcome in row.items():
                if isinstance(outcome, Found) and (found := _explained(catalog, outcome)):
                    firsts[name].setdefault((found.key, found.rule), found)
                    counts[name, found.key, found.rule] += 1
    return [
        Origin(name, counts[name, key, rule], first.file, key, rule, _example(first.value))
        for name, by_rule in firsts.items()
        for (key, rule), first in by_rule.items()
    ]


def _explained(catalog: Geo4dCatalog, found: Found) -> Found | None:
    """A camera file's key is known only once the file is read."""
    if not isinstance(found.value, Reference) or found.value.format != CAMERAS.name:
        return found
    reading = attempt(CAMERAS.reading, found.value, catalog.manifest.source)
    return found._replace(key=reading.key, rule=reading.rule) if isinstance(reading, Reading) else None


def _example(value: object) -> str:
    if isinstance(value, Reference):
        return str(tuple(value.shape)).replace("-1", "?") if value.shape else ""
    text = str(value)
    return text if len(text) <= 30 else f"{text[:27]}..."

"""Where each column comes from, for `check`."""

from collections import defaultdict

from datasets4d.formats.cameras import CAMERAS
from datasets4d.formats.cameras.poses import Reading
from datasets4d.formats.reference import Reference
from datasets4d.sets.findings import Origin
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.found import Found, attempt


def origins(catalog: Geo4dCatalog) -> list[Origin]:
    """An origin for each column, and one more for each other key or rule by which some cases get it."""
    groups: dict[str, dict[tuple[str, str], list[Found]]] = {name: defaultdict(list) for name in catalog.columns}
    for cases in catalog.shards:
        rows = attempt(catalog.outcomes, cases)
        for row in rows if isinstance(rows, list) else ():
            for name, outcome in row.items():
                if isinstance(outcome, Found) and (found := _explained(catalog, outcome)):
                    groups[name][found.key, found.rule].append(found)
    return [
        Origin(name, len(alike), alike[0].file, key, rule, _example(alike[0].value))
        for name, by_rule in groups.items()
        for (key, rule), alike in by_rule.items()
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

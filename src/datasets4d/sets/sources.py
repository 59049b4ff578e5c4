"""From what a user names to the catalog of a config."""

from collections.abc import Iterable

from datasets4d.io import Location, Source, Token
from datasets4d.runtime.selection import Names
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.estimates.catalog import EstimatesCatalog, extra_sources_of
from datasets4d.sets.estimates.trees import find_cases
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.manifest import Manifest, find_set, named_set
from datasets4d.sets.geo4d.names import Overrides
from datasets4d.sets.schema import ESTIMATES, GEO4D


def open_catalog(
    config: str,
    source: Source,
    *,
    columns: Names = None,
    cases: Names = None,
    extra_sources: Location | Iterable[Location] | None = None,
    names: Overrides = None,
    token: Token = None,
) -> Catalog:
    """The catalog of an upstream repo or folder."""
    if config in ESTIMATES:
        extras = extra_sources_of(config, source, extra_sources, columns, token)
        return EstimatesCatalog(config, [source, *extras], columns=columns, cases=cases)
    return Geo4dCatalog(Manifest(source, config, names), columns=columns, cases=cases)


def configs_in(source: Source) -> list[str]:
    """The configs that an upstream repo or folder can be seen to hold."""
    found = [config for config in ESTIMATES if find_cases(source, config, guess=False)]
    folders = {config: find_set(source, config) for config in GEO4D}
    return found + [config for config, at in folders.items() if at or (at == "" and named_set(source) == config)]

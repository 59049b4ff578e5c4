"""One way in to a hub package and to upstream files."""

from typing import Any

from datasets4d.io import Source
from datasets4d.io.access import Root
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.package.catalog import PackageCatalog, is_package, read_index
from datasets4d.sets.sources import configs_in, open_catalog


def any_catalog(config: str, source: Source, *, root: Root | None = None, **options: Any) -> Catalog:
    """The catalog of a hub package or of upstream files, whichever the source holds."""
    if not is_package(source):
        if root is not None:
            raise ValueError(f"root is for a hub package, and {source} is not one. To read a copy, pass it as the path")
        return open_catalog(config, source, **options)
    if options.pop("extra_sources", None) or options.pop("names", None):
        raise ValueError(
            f"{source} is a hub package, so its files are settled: give extra sources and names to `build`"
        )
    return PackageCatalog(config, source, root=root, **options)


def any_configs(source: Source) -> list[str]:
    """The configs in a hub package or among upstream files."""
    return list(read_index(source)) if is_package(source) else configs_in(source)

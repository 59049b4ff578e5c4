"""The hub package."""

from datasets4d.io import Source
from datasets4d.sets.base import CaseSet
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.checkout import Checkout
from datasets4d.sets.findings import Findings
from datasets4d.sets.package.catalog import PackageCatalog
from datasets4d.sets.package.index import read_index


class Package(CaseSet):
    """Another set's rows, stored as Parquet with their previews."""

    name = "package"
    checks_whole_config = False

    def __init__(self, upstream: CaseSet) -> None:
        self.upstream = upstream
        self.configs, self.columns, self.previews = upstream.configs, upstream.columns, upstream.previews

    def configs_in(self, source: Source) -> list[str]:
        return [config for config in read_index(source) if config in self.configs]

    def open(self, config: str, source: Source, options: LoadOptions) -> Catalog:
        if options.extra_sources or options.names:
            raise ValueError(
                f"{source} is a hub package, so its files are settled: give extra sources and names to `build`"
            )
        return PackageCatalog(config, self, source, options)

    def checkout(self, catalog: Catalog) -> Checkout:
        return self.upstream.checkout(catalog)

    def check_row(self, config: str, row: Row, findings: Findings) -> None:
        self.upstream.check_row(config, row, findings)

"""4DCodeBench's estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

from datasets4d.formats.lazy import LazyArray
from datasets4d.io import Source
from datasets4d.runtime.selection import as_list
from datasets4d.sets.base import CaseSet
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.checkout import Checkout
from datasets4d.sets.estimates import checks, facts
from datasets4d.sets.estimates.card import CARD
from datasets4d.sets.estimates.catalog import EstimatesCatalog
from datasets4d.sets.estimates.checkout import benchmark_checkout
from datasets4d.sets.estimates.columns import COLUMNS, PREVIEWS, STORED
from datasets4d.sets.estimates.trees import find_cases
from datasets4d.sets.estimates.video_repo import VideoRepo
from datasets4d.sets.findings import Findings


class Estimates(CaseSet):
    name = "estimates"
    configs = ("real", "synthetic")
    columns = COLUMNS
    previews = PREVIEWS
    tasks = facts.TASKS
    repo = facts.REPO
    card = CARD
    rows_per_part = 10
    takes_extra_sources = True

    def configs_in(self, source: Source) -> list[str]:
        return [config for config in self.configs if find_cases(source, config, guess=False)]

    def open(self, config: str, source: Source, options: LoadOptions) -> Catalog:
        named = None if options.extra_sources is None else as_list(options.extra_sources)
        sources = [source, *map(options.access.open, named or ())]
        video_repo = facts.VIDEO_REPOS[config]
        by_default = source.is_repo(self.repo) and named != [] and not any(own.is_repo(video_repo) for own in sources)
        return EstimatesCatalog(config, sources, options, VideoRepo(video_repo) if by_default else None)

    def open_for_build(self, config: str, sources: Sequence[Source], options: LoadOptions) -> Catalog:
        return EstimatesCatalog(config, sources, options, union=True)

    def config_of(self, row: Mapping[str, Any]) -> str | None:
        """A column that only one config has shows it, and so does the folder that a file is in."""
        arrays = {name: row[name] for name in STORED if isinstance(row.get(name), LazyArray)}
        paths = {name: (array.reference.path or "").split("/") for name, array in arrays.items()}
        ours = {name: parts[:-1] for name, parts in paths.items() if parts[-1].lower() == STORED[name][0]}
        by_column = {config for name in ours for config in COLUMNS[name].only}
        by_folder = {folder for folders in ours.values() for folder in folders}
        found = (by_column or by_folder).intersection(self.configs)
        return found.pop() if len(found) == 1 else None

    def check_catalog(self, catalog: Catalog, rows: list[Row], findings: Findings) -> None:
        assert isinstance(catalog, EstimatesCatalog)
        checks.check_set(catalog, rows, findings)

    def checkout(self, catalog: Catalog) -> Checkout:
        return benchmark_checkout(catalog)

    def may_show(self, config: str, column: str, repo: Source) -> bool:
        """23 real videos may not be redistributed, and nothing marks them but their absence from the authors' repo."""
        return (config, column) != ("real", "video") or repo.is_repo(facts.VIDEO_REPOS["real"])


ESTIMATES = Estimates()

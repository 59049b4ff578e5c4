"""geo4d_evals."""

from collections.abc import Sequence

from datasets4d.io import Source
from datasets4d.sets.base import CaseSet, Task
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.findings import Findings
from datasets4d.sets.geo4d import facts
from datasets4d.sets.geo4d.card import CARD
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.columns import COLUMNS, PREVIEWS
from datasets4d.sets.geo4d.found import attempt
from datasets4d.sets.geo4d.manifest import Manifest, find_set, set_at_root

SOURCE_PREVIEW_SPAN = 41  # frames


class Geo4d(CaseSet):
    name = "geo4d"
    configs = tuple(facts.FACTS)
    columns = COLUMNS
    previews = PREVIEWS
    tasks = dict.fromkeys(configs, Task.NOVEL_VIEW)
    repo = facts.REPO
    card = CARD
    rows_per_part = 120
    takes_rewrite = True

    def configs_in(self, source: Source) -> list[str]:
        folders = {config: find_set(source, config) for config in self.configs}
        at_root = attempt(set_at_root, source) if "" in folders.values() else None
        return [config for config, folder in folders.items() if folder or (folder == "" and at_root == config)]

    def open(self, config: str, source: Source, options: LoadOptions) -> Catalog:
        return Geo4dCatalog(Manifest(source, config, options), options)

    def open_for_check(self, config: str, source: Source, options: LoadOptions, findings: Findings) -> Catalog:
        return Geo4dCatalog(Manifest(source, config, options, findings.faults), options, strict=True)

    def open_for_build(self, config: str, sources: Sequence[Source], options: LoadOptions) -> Catalog:
        return Geo4dCatalog(Manifest(sources[0], config, options), options, strict=True)

    def check_row(self, config: str, row: Row, findings: Findings) -> None:
        from datasets4d.sets.geo4d import checks  # it needs SciPy, which loading does not

        checks.check_cameras(config, row, findings)

    def check_catalog(self, catalog: Catalog, rows: list[Row], findings: Findings) -> None:
        from datasets4d.sets.geo4d import checks

        assert isinstance(catalog, Geo4dCatalog)
        checks.check_set(catalog, rows, findings)

    def preview_frame(self, row: Row) -> int:
        """The middle shows a target's own view. Without one, the first frame saves decoding half a video."""
        return 0 if row["target_video"] is None else super().preview_frame(row)

    def preview_span(self, row: Row) -> int:
        """A retimed target shows only over its whole length. For a source alone, its start saves most decoding."""
        whole = super().preview_span(row)
        return min(whole, SOURCE_PREVIEW_SPAN) if row["target_video"] is None else whole


GEO4D = Geo4d()

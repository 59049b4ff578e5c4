"""Writing a hub package."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from datasets4d.formats.lazy import LazyArray, lazy_row
from datasets4d.formats.reference import VERSION, Reference
from datasets4d.hf.feature import as_table, stored_features
from datasets4d.io import Folder, Source, source_at
from datasets4d.io.atomic import PARTIAL, replacing
from datasets4d.publish.card import package_card
from datasets4d.publish.copies import Copy
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.estimates.catalog import EstimatesCatalog
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.names import Overrides
from datasets4d.sets.package.catalog import INDEX, Parts, is_package, read_index
from datasets4d.sets.schema import CONFIGS, ESTIMATES, VIDEO_REPOS, previews_of
from datasets4d.sets.sources import configs_in
from datasets4d.viz.previews import previews

PART_ROWS = {"estimates": 10, "geo4d": 120}  # a part is also what an interrupted build has to do again
GROUP_ROWS = 24  # the viewer reads whole row groups
DRAWING = 1  # raise it when the previews change, so that a rebuild draws them again
_PART = re.compile(rf"data/({'|'.join(CONFIGS)})/test-\d{{5}}-[0-9a-f]{{16}}\.parquet")


def build(
    out: Path, sources: Sequence[Source], *, local: bool = False, configs: Sequence[str] = (), names: Overrides = None
) -> dict[str, int]:
    """Write the package of these sources, and return its number of cases by config.

    A part is named by its content, and the index and card that list the parts are replaced last. So a stopped build
    resumes, and leaves an earlier package whole.
    """
    for source in sources:
        if not (local or source.remote or isinstance(source, Copy)):
            raise ValueError(
                f"{source} is a folder, and a published package must not point into it. Name the Hub repo that it is "
                "a copy of with --repo, or pass --local for a package that stays on this machine"
            )
    catalogs = list(_catalogs(sources, configs, names))
    _require_ours(out, sources, [catalog.config for catalog in catalogs])
    index = {catalog.config: _write_config(out, catalog, local) for catalog in catalogs}
    counts = {config: sum(len(group) for part in parts.values() for group in part) for config, parts in index.items()}
    repos = [source.repo.uri if isinstance(source, Copy) else source.uri for source in sources]
    sizes = {config: sum((out / path).stat().st_size for path in parts) for config, parts in index.items()}
    card = package_card({name: (list(index[name]), counts[name], sizes[name]) for name in index}, repos, local=local)
    with replacing(out / "README.md") as readme, replacing(out / INDEX) as listing:
        readme.write_text(card, "utf-8")
        listing.write_text(json.dumps({"version": VERSION, "configs": index}, ensure_ascii=False), "utf-8")
    current = {path for parts in index.values() for path in parts}
    for path in _files(out):
        if (_PART.fullmatch(path) and path not in current) or PARTIAL.fullmatch(path.rpartition("/")[2]):
            (out / path).unlink()
    return counts


def _files(out: Path) -> list[str]:
    return [
        path.relative_to(out).as_posix()
        for pattern in ("*", "data/*/*")
        for path in out.glob(pattern)
        if path.is_file()
    ]


def _require_ours(out: Path, sources: Sequence[Source], configs: list[str]) -> None:
    """Refuse a folder in which the package would replace or hide something else."""
    folder = Folder(str(out.resolve()))
    if any(source.uri == folder.uri for source in sources):
        raise FileExistsError(
            f"{out}: it is a source, and would be read as the package from now on. Choose a new folder"
        )
    if is_package(folder) and (lost := [config for config in read_index(folder) if config not in configs]):
        raise FileExistsError(
            f"{out}: the package there has {', '.join(lost)}, which this build would drop. Choose a new folder"
        )
    if (out / "README.md").exists() and not (out / INDEX).exists():
        raise FileExistsError(f"{out}: it has a README.md and is not a hub package. Choose a new folder")


def _catalogs(sources: Sequence[Source], configs: Sequence[str], names: Overrides) -> Iterator[Catalog]:
    held = {source: configs_in(source) for source in sources}
    chosen = [config for config in CONFIGS if config in (configs or {name for own in held.values() for name in own})]
    if not chosen:
        raise DataError(f"{', '.join(map(str, sources))}: found none of {', '.join(CONFIGS)}. Name one with --config")
    for config in chosen:
        ordered = sorted(sources, key=lambda source: config not in held[source])
        yield (
            EstimatesCatalog(config, ordered, union=True)
            if config in ESTIMATES
            else Geo4dCatalog(Manifest(ordered[0], config, names))
        )


def _write_config(out: Path, catalog: Catalog, local: bool) -> Parts:
    most = PART_ROWS["estimates" if catalog.config in ESTIMATES else "geo4d"]
    batches: list[list[int]] = [[]]
    for shard in range(len(catalog.shards)):
        if sum(len(catalog.shards[at]) for at in batches[-1]) >= most:
            batches.append([])
        batches[-1].append(shard)
    schema, parts = stored_features(catalog.config).arrow_schema, {}
    writer = _Rows(catalog, local)
    with tqdm(desc=catalog.config, total=len(catalog.cases), unit=" cases") as bar:
        for number, batch in enumerate(batches):
            groups = [catalog.shard_rows(shard) for shard in batch]
            if not writer.remote:  # a commit vouches for its camera files; on disk only their numbers can
                groups = parallel_map(writer.with_cameras, groups)
            summary = repr((VERSION, DRAWING, local, [writer.published(row) for rows in groups for row in rows]))
            path = (
                f"data/{catalog.config}/test-{number:05d}-{hashlib.sha256(summary.encode()).hexdigest()[:16]}.parquet"
            )
            if not _is_whole(out / path):
                rows = [row for done in parallel_map(writer.finished, groups, remote=writer.remote) for row in done]
                with replacing(out / path) as partial, partial.open("wb") as stream:
                    pq.write_table(
                        as_table(rows, schema), stream, GROUP_ROWS, compression="zstd", write_page_index=True
                    )
            parts[path] = [catalog.shards[shard] for shard in batch]
            bar.update(sum(map(len, groups)))
    return parts


def _is_whole(path: Path) -> bool:
    try:
        return pq.read_metadata(path).num_rows > 0
    except (OSError, pa.ArrowException):
        return False


class _Rows:
    """Turns a catalog's rows into a package's."""

    def __init__(self, catalog: Catalog, local: bool) -> None:
        self.config, self.local = catalog.config, local
        self.remote = all(source.remote for source in catalog.sources)
        self.copies = {source.uri: source for source in catalog.sources if isinstance(source, Copy)}

    def with_cameras(self, rows: list[Row]) -> list[Row]:
        def inline(value: object) -> object:
            if isinstance(value, Reference) and value.format == "transforms":
                return Reference.inline(np.asarray(LazyArray(value)), value.grid)
            return value

        return [{name: inline(value) for name, value in row.items()} for row in rows]

    def published(self, row: Row) -> Row:
        """The row with its references pointing to the repos."""
        moved = dict(row)
        for name, value in row.items():
            if isinstance(value, Reference) and (copy := self.copies.get(value.source or "")):
                for path, size in value.files().items():
                    copy.require(path, size)
                moved[name] = value.replace(source=copy.repo.uri)
        return moved

    def _may_show_video(self, video: Reference | None) -> bool:
        """23 real videos may not be redistributed, and nothing marks them but their absence from the authors' repo."""
        return (
            self.local
            or self.config != "real"
            or bool(video and source_at(video.source or "").is_repo(VIDEO_REPOS["real"]))
        )

    def finished(self, rows: list[Row]) -> list[Row]:
        shared: dict[str, object] = {}
        done, wanted = [], list(previews_of(self.config))
        for row in self.with_cameras(rows):
            published = self.published(row)
            drawn = row if self._may_show_video(published.get("video")) else row | {"video": None}
            key = repr((row.get("video"), row["num_frames"]))  # twelve cases may share a source
            pictures = previews(
                lazy_row(drawn), [name for name in wanted if name != "preview_video" or key not in shared]
            )
            video = shared.setdefault(key, pictures.get("preview_video"))
            done.append(published | pictures | {"preview_video": video})
        return done

"""Writing a hub package."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from datasets4d.formats.memory import small_caches
from datasets4d.hf.schemas import as_table, stored_features
from datasets4d.io import Folder, Source
from datasets4d.io.atomic import PARTIAL, replacing
from datasets4d.io.locks import sole_holder
from datasets4d.publish.card import LICENCE_HEADING, licence_file, package_card
from datasets4d.publish.card_header import LICENCE_FILE
from datasets4d.publish.contents import Contents
from datasets4d.publish.copies import Copy, require_unchanged
from datasets4d.publish.rows import PackageRows
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.catalog import Catalog, LoadOptions
from datasets4d.sets.package.index import INDEX, ConfigIndex, Parts, index_text, is_package, read_index
from datasets4d.sets.registry import all_configs, set_of, upstream_configs_in

GROUP_ROWS = 24  # the viewer reads whole row groups
CACHE_BYTES = 64 << 20  # only neighbouring cases share files
LOCK = ".build.lock"
_PART = re.compile(r"data/[^/]+/test-\d{5}-[0-9a-f]{16}\.parquet")


def build(
    out: Path, sources: Sequence[Source], options: LoadOptions, *, local: bool = False, configs: Sequence[str] = ()
) -> dict[str, int]:
    """Write the package of these sources, and return its number of cases by config.

    A part is named by its content, and the index and card that list the parts are replaced last. So a stopped build
    resumes, and leaves an earlier package whole. One build at a time may write into a folder.
    """
    for source in sources:
        if not (local or source.remote or isinstance(source, Copy)):
            raise ValueError(
                f"{source} is a folder, and a published package must not point into it. Name the Hub repo that it is "
                "a copy of with --repo, or pass --local for a package that stays on this machine"
            )
    with _sole_writer(out), small_caches(CACHE_BYTES):
        try:
            return _write_package(out, sources, options, local, configs)
        except DataError:
            require_unchanged(sources)  # a changed file is the likelier cause, and a reader may have hidden it
            raise


@contextmanager
def _sole_writer(out: Path) -> Iterator[None]:
    """A second build is refused. If it waited, it would replace a package that the first has just reported."""
    is_new = not out.exists()
    busy = FileExistsError(f"{out}: another build is writing into it. Wait for that one, or choose a new folder")
    try:
        with sole_holder(out / LOCK, busy):
            yield
    finally:
        if is_new:
            with suppress(OSError):  # it goes only if nothing was written
                out.rmdir()


def _write_package(
    out: Path, sources: Sequence[Source], options: LoadOptions, local: bool, configs: Sequence[str]
) -> dict[str, int]:
    catalogs = list(_catalogs(sources, configs, options))
    _require_ours(out, sources, [catalog.config for catalog in catalogs])
    index = {catalog.config: _write_config(out, catalog, local) for catalog in catalogs}
    contents = [Contents.read(out, config, list(own.parts)) for config, own in index.items()]
    require_unchanged(sources)
    for source in sources:
        if isinstance(source, Copy):
            source.require_sidecars()
    with (
        replacing(out / "README.md") as readme,
        replacing(out / LICENCE_FILE) as terms,
        replacing(out / INDEX) as listing,
    ):
        readme.write_text(package_card(contents, local=local), "utf-8")
        terms.write_text(licence_file(contents), "utf-8")
        listing.write_text(index_text(index), "utf-8")
    current = {path for own in index.values() for path in own.parts}
    for path in _files(out):
        if (_PART.fullmatch(path) and path not in current) or PARTIAL.fullmatch(path.rpartition("/")[2]):
            (out / path).unlink()
    return {own.config: own.cases for own in contents}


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
    if (out / LICENCE_FILE).exists() and not (out / LICENCE_FILE).read_bytes().startswith(LICENCE_HEADING.encode()):
        raise FileExistsError(f"{out}: it has a {LICENCE_FILE} of its own, which the package's would replace. Move it")


def _catalogs(sources: Sequence[Source], configs: Sequence[str], options: LoadOptions) -> Iterator[Catalog]:
    held = {source: upstream_configs_in(source) for source in sources}
    wanted = configs or {config for own in held.values() for config in own}
    chosen = [config for config in all_configs() if config in wanted]
    if not chosen:
        raise DataError(
            f"{', '.join(map(str, sources))}: found none of {', '.join(all_configs())}. Name one with --config"
        )
    for config in chosen:
        holders_first = sorted(sources, key=lambda source: config not in held[source])
        yield set_of(config).open_for_build(config, holders_first, options)


def _shards_by_part(catalog: Catalog) -> list[list[int]]:
    most = set_of(catalog.config).rows_per_part
    parts: list[list[int]] = [[]]
    for shard in range(len(catalog.shards)):
        if sum(len(catalog.shards[earlier]) for earlier in parts[-1]) >= most:
            parts.append([])
        parts[-1].append(shard)
    return parts


def _write_config(out: Path, catalog: Catalog, local: bool) -> ConfigIndex:
    maker = PackageRows(catalog, local)
    summary, held = maker.survey()  # first, since all parts must have the same columns
    features = {name: feature for name, feature in stored_features(catalog.config).items() if name in held}
    schema = datasets.Features(features).arrow_schema
    parts: Parts = {}
    with tqdm(desc=catalog.config, total=len(catalog.cases), unit=" cases") as bar:
        for number, shards in enumerate(_shards_by_part(catalog)):
            groups = [catalog.shard_rows(shard) for shard in shards]
            if not maker.remote:  # a commit vouches for its camera files; on disk only their numbers can
                groups = parallel_map(maker.completed, groups)
            digest = maker.digest((row for rows in groups for row in rows), schema.names)
            path = f"data/{catalog.config}/test-{number:05d}-{digest}.parquet"
            if not _is_whole(out / path):
                finished = parallel_map(maker.finished, groups, remote=maker.remote)
                require_unchanged(catalog.sources)  # before the part exists, since a later build would reuse it
                table = as_table([row for rows in finished for row in rows], schema)
                with replacing(out / path) as partial, partial.open("wb") as stream:
                    pq.write_table(table, stream, GROUP_ROWS, compression="zstd", write_page_index=True)
            parts[path] = [catalog.shards[shard] for shard in shards]
            bar.update(sum(map(len, groups)))
    return ConfigIndex(parts, summary)


def _is_whole(path: Path) -> bool:
    try:
        return pq.read_metadata(path).num_rows > 0
    except OSError, pa.ArrowException:
        return False

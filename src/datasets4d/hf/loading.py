"""`load_dataset` and `load_from_disk`."""

import os
from collections.abc import Iterable, Sequence

import datasets

from datasets4d.formats.scratch import holds_user_arrays
from datasets4d.hf.builder import CaseBuilder
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.hf.patches import with_array_features, with_sources
from datasets4d.hf.splits import SPLIT, positions_in
from datasets4d.io.access import Access, Location, Root, Token, admit, roots_of
from datasets4d.runtime.selection import Names
from datasets4d.sets.catalog import Catalog, LoadOptions, Overrides, Rewrite
from datasets4d.sets.registry import set_in, set_of

OLDEST_DATASETS = 5  # on 3.6 and 4.0, a filtered stream yields references in place of arrays

type Split = str | datasets.Split | datasets.ReadInstruction
type Cases = datasets.Dataset | datasets.IterableDataset
type Loaded = Cases | datasets.DatasetDict | datasets.IterableDatasetDict | list[Cases]


def load_dataset(
    path: Location,
    name: str,
    *,
    split: Split | Sequence[Split] | None = None,
    streaming: bool = False,
    columns: Names = None,
    cases: Names = None,
    extra_sources: Location | Iterable[Location] | None = None,
    root: Root | None = None,
    revision: str | None = None,
    token: Token = None,
    cache_dir: Location | None = None,
    names: Overrides = None,
    rewrite: Rewrite | None = None,
) -> Loaded:
    """Load one config as a `datasets` dataset. A row is a case, and its arrays are lazy.

    Args:
        path: An upstream repo, a folder, or a hub package in either.
        name: The config: real, synthetic, camxtime, dycheck, dynpose, spatialvid or vista4d.
        split: "test", a slice of it such as "test[:10%]", or a list of these. Slices work on streams too.
        streaming: Read Hub files by range as they are used. Without it the selected files are downloaded first.
        columns: The columns to keep, besides `case`. No file is opened for the others.
        cases: The names or glob patterns of the cases to keep.
        extra_sources: More folders or repos whose files join the cases of `real` or `synthetic`. The upstream
            estimates are also joined by the repo of their videos, unless this is an empty list.
        root: For a hub package, a local copy of the files that it refers to, or a mapping from repo to copy.
        revision: A Hub repo's branch, tag or commit. The load keeps to the commit that it names now.
        token: The token for a private or gated repo. The default is the one that the Hub's client has stored.
        cache_dir: The folder for downloads, in place of the Hub cache.
        names: For geo4d, the names of keys and files that their structure does not tell: a mapping, or a JSON file.
        rewrite: For geo4d, a function from a case's entry in the manifest to the entry to use in its place.

    Returns:
        A `Dataset`, or with `streaming` an `IterableDataset`. Without `split` it is a dict of the one split, and for
        a list of splits a list.

    Example:
        >>> stream = datasets4d.load_dataset(ESTIMATES, "real", split="test", streaming=True)
        >>> next(iter(stream))["flow"][:4].shape  # (frames, H, W, 2)
        (4, 48, 64, 2)
    """
    if int(datasets.__version__.partition(".")[0]) < OLDEST_DATASETS:
        raise ImportError(
            f"datasets4d.load_dataset needs datasets {OLDEST_DATASETS} or later, not {datasets.__version__}. "
            "Upgrade it, or use the loading scripts"
        )
    if not set_of(name).takes_extra_sources and extra_sources:
        raise ValueError(f"extra_sources does not apply to {name!r}, whose cases have one source")
    access = Access.grant(token, cache_dir)
    source = access.open(path, revision)
    options = LoadOptions(access, columns, cases, extra_sources, names, root, rewrite)
    case_set = set_in(source, name, root)
    if rewrite and not case_set.takes_rewrite:
        raise ValueError(f"rewrite is for the entries of a manifest, and {name!r} in {source} is not read from one")
    catalog = case_set.open(name, source, options)
    if isinstance(split, list | tuple):
        return [_load_split(catalog, part, streaming) for part in split]
    return _load_split(catalog, split, streaming)


def _load_split(catalog: Catalog, split: Split | None, streaming: bool) -> Loaded:
    if split is not None:
        chosen = [catalog.cases[position] for position in positions_in(split, len(catalog.cases))]
        catalog = catalog.with_cases(chosen)
    builder, whole = CaseBuilder(catalog=catalog), None if split is None else SPLIT
    return builder.as_streaming_dataset(split=whole) if streaming else builder.as_dataset(whole)


def load_from_disk(
    path: Location, *, root: Root | None = None, token: Token = None, cache_dir: Location | None = None
) -> datasets.Dataset | datasets.DatasetDict:
    """Reopen what `save_to_disk` wrote, with this release or an earlier one.

    A saved dataset holds the values of `datasets4d.array` itself. Its other arrays are references to their files.

    Args:
        path: The folder.
        root: Where those files are now, if they have moved: one folder, or a mapping from each old folder or repo to
            its new folder.
        token: The token for references to a private or gated repo.
        cache_dir: The `cache_dir` that their files were downloaded into.

    Returns:
        A `Dataset`, or a `DatasetDict` if one was saved.

    Example:
        >>> cases.save_to_disk("saved")
        >>> datasets4d.load_from_disk("saved")[0]["flow"].shape
        (11, 48, 64, 2)
    """
    roots = roots_of(root)
    loaded = datasets.load_from_disk(os.fspath(path))
    if isinstance(loaded, datasets.DatasetDict):
        return datasets.DatasetDict(
            {name: _relocated(split, roots, token, cache_dir) for name, split in loaded.items()}
        )
    return _relocated(loaded, roots, token, cache_dir)


def _relocated(
    dataset: datasets.Dataset, roots: dict[str, str] | None, token: Token, cache_dir: Location | None
) -> datasets.Dataset:
    def new_source(source: str) -> str:
        return source if holds_user_arrays(source) else admit(source, "", roots, local=True)

    def new_feature(_: str, feature: LazyArrayFeature) -> LazyArrayFeature:
        access = Access.to_folders(roots) if roots and not feature.local else feature.granted
        return feature.with_access(access.with_settings(token, cache_dir))

    if roots:
        dataset = with_sources(dataset, new_source)
    return with_array_features(dataset, new_feature) if roots or cache_dir or token is not None else dataset

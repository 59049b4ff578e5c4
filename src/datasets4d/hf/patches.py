"""The one module that patches `datasets` and touches its private names.

`datasets` has no way to tell it of a new type of value. Left alone, it reads every lazy array that it writes or
formats, forgets what the array means, and caches results by rows whose files may have changed. Each wrapper here acts
on our own arrays and features alone, and passes everything else through.
"""

import copy
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from inspect import getattr_static
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from datasets.table import InMemoryTable, concat_tables
from huggingface_hub import constants

from datasets4d.formats import scratch
from datasets4d.formats.inline import INLINE
from datasets4d.formats.lazy import LazyArray
from datasets4d.hf import encoding, saved, torch_batches, uploads
from datasets4d.hf.feature import LazyArrayFeature, stock_token
from datasets4d.hf.schemas import array_features, change_array_features, holds_references, without_access
from datasets4d.io.access import STRANGER, Access
from datasets4d.io.provenance import came_from_hub


def install() -> None:
    """Apply every patch, and make sure that arrays stay lazy."""
    _wrap("features.features", "_cast_to_python_objects", _cast_value)
    _wrap("formatting.np_formatter", "NumpyFormatter._consolidate", _consolidate)
    _wrap("formatting.torch_formatter", "TorchFormatter._recursive_tensorize", _tensorize_for_torch)
    for prefix, name in (("np", "Numpy"), ("jax", "Jax"), ("tf", "TF")):
        _wrap(f"formatting.{prefix}_formatter", f"{name}Formatter._recursive_tensorize", _tensorize)

    _wrap("arrow_writer", "OptimizedTypedSequence.__init__", _start_column)
    _wrap("arrow_writer", "ArrowWriter.write", _write_row)
    _wrap("arrow_writer", "ArrowWriter._build_writer", _start_file)
    _wrap("table", "InMemoryTable.from_pydict", _table_from_columns)
    _wrap("arrow_dataset", "Dataset.add_item", _add_item)
    _wrap("arrow_dataset", "_align_features", _join_features)
    _wrap("packaged_modules.parquet.parquet", "Parquet._cast_table", _cast_parquet)

    _wrap("iterable_dataset", "_align_features", _join_features)
    _wrap("iterable_dataset", "_infer_features_from_batch", _infer_stream_features)
    _wrap("iterable_dataset", "_apply_feature_types_on_example", _type_stream_row)
    _wrap("iterable_dataset", "IterableDataset.with_format", _format_stream)

    _wrap("arrow_dataset", "Dataset.map", _map)
    _wrap("arrow_dataset", "Dataset.filter", _map)
    _wrap("arrow_dataset", "Dataset.from_generator", _from_generator)
    _wrap("arrow_dataset", "Dataset.save_to_disk", _save_to_disk)
    _wrap("arrow_dataset", "Dataset.load_from_disk", _load_from_disk)
    _wrap("arrow_dataset", "Dataset.to_parquet", _to_parquet)

    for method in ("to_parquet", "to_json", "to_csv"):  # a stream's call these
        _wrap("arrow_dataset", f"Dataset.{method}", _export)
    _wrap("arrow_dataset", "Dataset.push_to_hub", _push)
    _wrap("dataset_dict", "DatasetDict.push_to_hub", _push)
    if hasattr(datasets.IterableDataset, "push_to_hub"):  # datasets 3.6 cannot upload a stream
        _wrap("iterable_dataset", "IterableDataset.push_to_hub", _push)
        _wrap("dataset_dict", "IterableDatasetDict.push_to_hub", _push)

    if datasets.__version__.startswith("3."):
        _wrap("utils._dill", "Pickler._batch_setitems", _pickle_sorted_items)

    _wrap("builder", "DatasetBuilder.as_dataset", _from_builder)
    _wrap("builder", "DatasetBuilder.as_streaming_dataset", _from_builder)
    _wrap("arrow_dataset", "Dataset.from_file", _from_file)
    _wrap("iterable_dataset", "IterableDataset.from_file", _from_file)

    probe = LazyArray(INLINE.holding(np.zeros(2)))
    written = datasets.features.features.cast_to_python_objects([probe])
    formatted = datasets.formatting.get_formatter("numpy").recursive_tensorize({"probe": probe})
    if not isinstance(written[0], dict) or formatted["probe"] is not probe:
        raise _unsupported("it reads them in a new way")


def _wrap(module: str, path: str, wrapper: Callable[..., Any]) -> None:
    """Replace `datasets.<module>.<path>` with a function that calls `wrapper(original, ...)`."""
    *owners, name = path.split(".")
    try:
        owner: Any = import_module(f"datasets.{module}")
        for step in owners:
            owner = getattr(owner, step)
        declared = getattr_static(owner, name)
    except (ImportError, AttributeError) as error:
        raise _unsupported(f"it has no {module}.{path}") from error
    decorated = isinstance(declared, staticmethod | classmethod)
    original = declared.__func__ if decorated else declared

    @wraps(original)
    def patched(*args: Any, **options: Any) -> Any:
        return wrapper(original, *args, **options)

    setattr(owner, name, type(declared)(patched) if decorated else patched)


def _unsupported(cause: str) -> ImportError:
    return ImportError(
        f"datasets4d cannot keep arrays lazy on datasets {datasets.__version__}: {cause}. "
        "Upgrade datasets4d, or install an earlier datasets"
    )


def _pickle_sorted_items(_: Any, self: Any, items: Any, owner: Any) -> None:
    """The loading scripts need datasets 3.6, whose fingerprints call `pickle` as it was before Python 3.14."""
    in_order = sorted(items, key=lambda item: datasets.fingerprint.Hasher.hash(item[0]))
    super(datasets.utils._dill.Pickler, self)._batch_setitems(in_order, owner)


# Arrays stay lazy: `datasets` calls `__array__` on any value that has one.


def _cast_value(original: Any, value: Any, *args: Any, **options: Any) -> Any:
    if isinstance(value, LazyArray):
        return value.to_struct(), True
    return original(value, *args, **options)


def _consolidate(original: Any, self: Any, column: Any) -> Any:
    return column if encoding.holds_lazy(column) else original(self, column)


def _tensorize(original: Any, self: Any, value: Any) -> Any:
    return value if isinstance(value, LazyArray) else original(self, value)


def _tensorize_for_torch(original: Any, self: Any, value: Any) -> Any:
    if isinstance(value, LazyArray):
        torch_batches.register()
    return _tensorize(original, self, value)


# Tables keep an array's meaning.


def _start_column(original: Any, self: Any, data: Any, *args: Any, **options: Any) -> None:
    """Arrow would turn an array into nested lists, slowly, and a column of both lazy and bare ones into an error."""
    original(self, data, *args, **options)
    declared = self.type or self.try_type
    old = declared if isinstance(declared, LazyArrayFeature) else None
    if self.type is not None and old is None:
        return
    if encoding.holds_lazy(data) or (old and any(map(encoding.is_bare_array, data))):
        self.type = self._inferred_type = self.type or encoding.infer_feature(data, old)
        self.data = encoding.encode_column(data, self.type, options.get("col"), old)
        self.try_type, self.trying_type, self.trying_int_optimization = None, False, False
    elif encoding.nests_lazy(data) and not any(array_features(declared)):
        raise TypeError(
            f"{options.get('col')!r} has lazy arrays inside a list or a dict. Give each a column of its own"
        )


def _write_row(original: Any, self: Any, example: Any, *args: Any, **options: Any) -> None:
    """The writer holds a thousand rows before it encodes any, so a bare array for one of our columns is stored now."""
    features = self._features or {}
    stored = {
        name: features[name].as_array(value)
        for name, value in (example.items() if isinstance(example, dict) else ())
        if isinstance(features.get(name), LazyArrayFeature) and encoding.is_bare_array(value)
    }
    original(self, example | stored if stored else example, *args, **options)


def _start_file(original: Any, self: Any, inferred_schema: Any) -> None:
    """A `map` keeps a column's old feature whenever the Arrow type is the same, though its kind may have changed."""
    if self.update_features and any(array_features(self._features)):
        inferred = datasets.Features.from_arrow_schema(inferred_schema)
        new = {name: feature for name, feature in inferred.items() if isinstance(feature, LazyArrayFeature)}
        self._features = datasets.Features(self._features | new)
    original(self, inferred_schema)
    if self._path and any(array_features(self._features)):
        # Cached results share a saved dataset's folder, and must keep their arrays when that is saved again.
        subfolder = "" if self.embed_local_files else "cached"
        self.pa_writer = _CopyingWriter(self.pa_writer, str(self._path), subfolder)


class _CopyingWriter:
    """An Arrow file outlives the program, and so needs its own copies of the user's temporary arrays."""

    def __init__(self, writer: Any, path: str, subfolder: str) -> None:
        self._writer, self._path, self._subfolder = writer, path, subfolder

    def write_table(self, table: Any, *args: Any, **options: Any) -> None:
        self._writer.write_table(saved.with_own_copies(table, self._path, self._subfolder), *args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._writer, name)


def _table_from_columns(original: Any, cls: Any, mapping: Any, *args: Any, **options: Any) -> Any:
    """`add_item` and `add_column` hand their values straight to Arrow."""
    schema = options.get("schema")
    declared = datasets.Features.from_arrow_schema(schema) if schema else {}
    encoded, features = encoding.with_encoded_columns(mapping, declared)
    if not features:
        return original(cls, mapping, *args, **options)
    return cls(encoding.with_features(original(cls, encoded, *args, **options).table, features))


def _add_item(original: Any, self: Any, item: Mapping[str, Any], *args: Any, **options: Any) -> Any:
    arrays = {
        name: feature.as_array(item[name], name)
        for name, feature in self._info.features.items()
        if isinstance(feature, LazyArrayFeature) and item.get(name) is not None
    }
    return original(self, {**item, **arrays} if arrays else item, *args, **options)


def _join_features(original: Any, parts: list[Any]) -> Any:
    """Joined datasets get the first one's features, which must then know the other loads' tokens."""
    aligned = original(parts)
    for own, common in zip(parts, aligned):
        for name, feature in own.items():
            if isinstance(feature, LazyArrayFeature) and isinstance(common[name], LazyArrayFeature):
                common[name].granted.join(feature.granted)
    return aligned


def _cast_parquet(original: Any, self: Any, table: Any) -> Any:
    """A package's listed cameras get their grid and times from other columns, which their own feature never sees."""
    return original(self, encoding.with_references_for(table, self.info.features or {}))


# Streams keep it too.


def _infer_stream_features(original: Any, batch: dict[str, Any], *args: Any, **options: Any) -> Any:
    ours = encoding.infer_stream_features(batch)
    blank = {name: [None] * len(batch[name]) for name in ours}
    inferred = original(batch | blank, *args, **options)
    return datasets.Features(inferred | ours) if ours else inferred


def _type_stream_row(original: Any, example: Any, features: Any, *args: Any, **options: Any) -> Any:
    """Encoding and decoding a row would lose an array's meaning, or in a column that began with None, the array."""
    arrays = {}
    for name, value in example.items():
        feature = features.get(name)
        if isinstance(feature, LazyArrayFeature):
            if feature.decode and (isinstance(value, LazyArray) or encoding.is_bare_array(value)):
                arrays[name] = value if isinstance(value, LazyArray) else feature.as_array(value)
        elif isinstance(value, LazyArray) and not isinstance(feature, Mapping):
            arrays[name] = value
    if not arrays:
        return original(example, features, *args, **options)
    return original({**example, **dict.fromkeys(arrays)}, features, *args, **options) | arrays


def _format_stream(original: Any, self: Any, *args: Any, **options: Any) -> Any:
    """A formatted stream hands its features no token, so they are given the stream's now."""
    formatted = original(self, *args, **options)
    token = stock_token(self._token_per_repo_id)
    if token is not None and any(array_features(formatted._info.features)):
        formatted._info.features = change_array_features(
            formatted._info.features, lambda _, feature: feature.with_access(feature.granted.with_settings(token))
        )
    return formatted


# Files on disk stay true.


def _map(original: Any, self: Any, *args: Any, **options: Any) -> Any:
    """`map` and `filter` find cached results by the dataset's fingerprint, which must follow the files."""
    features = list(array_features(self._info.features))
    named_cache = options.get("cache_file_name")
    state = saved.state_of_files(self.data.table) if features and (self.cache_files or named_cache) else None
    if state:
        self = copy.copy(self)
        self._fingerprint = datasets.fingerprint.Hasher.hash((self._fingerprint, state))
    record = Path(f"{named_cache}.sources") if state and named_cache else None  # such a cache ignores fingerprints
    if record and not (record.is_file() and record.read_text() == state):
        record.unlink(missing_ok=True)
        options["load_from_cache_file"] = False
    result = original(self, *args, **options)
    if record and record.parent.is_dir():
        record.write_text(state or "")
    access = features[0].granted.trusted() if features else STRANGER.trusted()
    return _grant_again(result, access, known={feature.access for feature in features})


def _from_generator(original: Any, *args: Any, **options: Any) -> Any:
    return _grant_again(original(*args, **options), STRANGER.trusted(), known=set())


def _grant_again(dataset: Any, access: Access, known: set[str | None]) -> Any:
    """A cached result of the user's own function names the access of the run that computed it."""

    def is_stale(feature: LazyArrayFeature) -> bool:
        return feature.local and feature.granted is STRANGER and feature.access not in known

    if not any(map(is_stale, array_features(dataset._info.features))):
        return dataset
    return with_array_features(dataset, lambda _, own: own.with_access(access) if is_stale(own) else own)


def _save_to_disk(original: Any, self: Any, dataset_path: Any, *args: Any, **options: Any) -> None:
    if uploads.is_on_hub(dataset_path):
        return original(_for_upload(self), dataset_path, *args, **options)
    if not any(array_features(self._info.features)):
        return original(self, dataset_path, *args, **options)
    # `load_from_disk` believes what a feature says of its trust, so a stranger's claim must not be saved.
    truthful = with_array_features(self, lambda _, feature: feature.with_access(feature.granted))
    original(truthful, dataset_path, *args, **options)
    saved.remove_unused_copies(_local_folder(dataset_path), self.data.table)
    return None


def _load_from_disk(original: Any, dataset_path: Any, *args: Any, **options: Any) -> Any:
    dataset = original(dataset_path, *args, **options)
    if not any(array_features(dataset._info.features)):
        return dataset
    folder = _local_folder(dataset_path)
    state = folder / datasets.config.DATASET_STATE_JSON_FILENAME
    is_local = state.is_file()
    is_users = is_local and not _is_from_hub(str(state))
    own_arrays = f"{folder}/{scratch.FOLDER_NAME}"  # the dataset may have moved
    dataset = with_sources(dataset, lambda source: own_arrays if scratch.holds_user_arrays(source) else source)
    self_contained = set()
    if is_local and not is_users:
        self_contained = saved.self_contained_columns(dataset.data.table, own_arrays)
        # Cached results of its author's `map` may have been uploaded with it, and must not pass for the user's own.
        dataset._fingerprint = datasets.fingerprint.Hasher.hash((dataset._fingerprint, state.stat().st_mtime_ns))
    columns, trusted = dataset._info.features, Access.grant()

    def access_of(name: str, feature: LazyArrayFeature) -> Access:
        if is_users:
            return trusted if feature.local else Access.to_folders(feature.roots)
        is_column = columns.get(name) is feature  # and no field of the same name inside another column
        return trusted if is_column and name in self_contained else STRANGER

    def reopen(name: str, feature: LazyArrayFeature) -> LazyArrayFeature:
        meaning = feature.meaning or saved.format_1_meaning(name, feature, dataset.config_name)
        return feature.with_meaning(meaning).with_access(access_of(name, feature))

    return with_array_features(dataset, reopen)


def _local_folder(path: Any) -> Path:
    """A `DatasetDict` names its splits' folders as URLs. Any other URL gives a folder that does not exist."""
    return Path(str(path).removeprefix("file://")).expanduser().resolve()


def _to_parquet(original: Any, self: Any, *args: Any, **options: Any) -> Any:
    for name, feature in self._info.features.items():
        places = saved.places_in(self.data.column(name)) if any(array_features(feature)) else ()
        if any(scratch.is_own(source) for source, _ in places):
            raise ValueError(
                f"{name!r} holds arrays in temporary files, which a Parquet file would refer to after they are gone. "
                "Use `save_to_disk`, which copies them"
            )
    return original(self, *args, **options)


# Nothing that is uploaded holds a local path.


def _push(original: Any, self: Any, *args: Any, **options: Any) -> Any:
    return original(_each_split(self, _for_upload), *args, **options)


def _export(original: Any, self: Any, path_or_buf: Any, *args: Any, **options: Any) -> Any:
    return original(_for_upload(self) if uploads.is_on_hub(path_or_buf) else self, path_or_buf, *args, **options)


def _for_upload(dataset: Any) -> Any:
    """The same rows with features that name no folder, refused if a reference does."""
    if isinstance(dataset, datasets.IterableDataset):
        return uploads.checked_stream(dataset._resolve_features())
    if not isinstance(dataset, datasets.Dataset) or not holds_references(dataset._info.features):
        return dataset
    uploads.require_public_rows(dataset)
    public = with_array_features(dataset, without_access)
    public._info.download_checksums = None  # by the path of each file that the rows were read from
    return public


# Rows from the Hub read no local file. Their features may name an access that this very process has granted.


def _from_builder(original: Any, self: Any, *args: Any, **options: Any) -> Any:
    loaded = original(self, *args, **options)
    is_stock = type(self).__module__.startswith("datasets.")  # ours admits each reference itself
    if not is_stock or not any(array_features(self.info.features)):
        return loaded
    files = (file for split in (self.config.data_files or {}).values() for file in split)
    if not self.repo_id and not any(map(_is_from_hub, files)):
        return loaded
    given = array_features(getattr(self.config, "features", None))  # by the user, perhaps with `root=`
    kept = {feature.access for feature in given if not feature.granted.local}

    def distrust(name: str, feature: LazyArrayFeature) -> LazyArrayFeature:
        return feature if feature.access in kept and not feature.local else without_access(name, feature)

    return _each_split(loaded, lambda dataset: with_array_features(dataset, distrust))


def _from_file(original: Any, *args: Any, **options: Any) -> Any:
    dataset = original(*args, **options)
    if options.get("info") or not any(array_features(dataset._info.features)):  # `map` gives its result's features
        return dataset
    filename = options.get("filename") or next(value for value in args if not isinstance(value, type))
    return with_array_features(dataset, without_access) if _is_from_hub(str(filename)) else dataset


def _is_from_hub(file: str) -> bool:
    """Any URL counts, since a mirror of the Hub can have any host."""
    path = file.removeprefix("file://")
    if "://" in path:
        return True
    in_own_cache = Path(path).parent.resolve().is_relative_to(Path(constants.HF_HUB_CACHE).resolve())
    return in_own_cache or came_from_hub(Path(path))


def _each_split(loaded: Any, change: Callable[[Any], Any]) -> Any:
    """`change` of a dataset, or of each one in a dict or list."""
    if isinstance(loaded, dict):
        return type(loaded)({name: change(split) for name, split in loaded.items()})
    return [change(split) for split in loaded] if isinstance(loaded, list) else change(loaded)


def with_array_features(dataset: Any, change: Callable[[str, LazyArrayFeature], LazyArrayFeature]) -> Any:
    """The same rows, with `change` of each array feature. `cast` would write them all again."""
    changed = copy.copy(dataset)
    changed._info = dataset._info.copy()
    changed._info.features = change_array_features(dataset._info.features, change)
    if isinstance(dataset, datasets.Dataset):  # a stream has no table
        changed._data = datasets.arrow_dataset.update_metadata_with_features(dataset._data, changed._info.features)
    return changed


def with_sources(dataset: Any, new_source: Callable[[str], str]) -> Any:
    """The same rows, with `new_source` of each reference's source. The other columns stay in their files."""
    moved = saved.moved_columns(dataset.data.table, new_source)
    if not moved:
        return dataset
    parts = [dataset.data.drop(list(moved)), InMemoryTable.from_pydict(moved)]
    table = concat_tables(parts, axis=1).select(dataset.data.column_names)
    changed = copy.copy(dataset)
    changed._data = datasets.arrow_dataset.update_metadata_with_features(table, dataset._info.features)
    changed._fingerprint = datasets.fingerprint.Hasher.hash(
        (dataset._fingerprint, sorted(saved.places_in(table.table)))
    )
    return changed

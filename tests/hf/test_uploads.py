"""Nothing that is uploaded holds a local path."""

import io
import shutil

import datasets
import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

import datasets4d
from tests.samples import assert_same, first, stream

TOKEN = {"token": "hf_example"}
ROUTES = {
    "push": lambda rows, repo: rows.push_to_hub(repo, split="test", **TOKEN),
    "push_shards": lambda rows, repo: rows.push_to_hub(repo, split="test", num_shards=6, **TOKEN),
    "push_dict": lambda rows, repo: as_dict(test=rows).push_to_hub(repo, **TOKEN),
    "parquet": lambda rows, repo: rows.to_parquet(f"hf://datasets/{repo}/test.parquet", storage_options=TOKEN),
    "json": lambda rows, repo: rows.to_json(path_or_buf=f"hf://datasets/{repo}/test.jsonl", storage_options=TOKEN),
    "csv": lambda rows, repo: rows.to_csv(f"hf://datasets/{repo}/test.csv", storage_options=TOKEN),
}


def as_dict(**splits):
    is_stream = isinstance(splits["test"], datasets.IterableDataset)
    return (datasets.IterableDatasetDict if is_stream else datasets.DatasetDict)(splits)


def load(source, config="real", **options):
    return datasets4d.load_dataset(source, config, split="test", **{"columns": "flow", **options})


def uploaded_text(hub):
    tables = [pq.read_table(io.BytesIO(data)) for data in hub.uploaded.values() if data.startswith(b"PAR1")]
    return repr([*hub.uploaded.values(), *((table.to_pylist(), table.schema.metadata) for table in tables)])


@pytest.fixture
def repo(hub, tmp_path):
    (tmp_path / "repo").mkdir()
    return hub.publish(tmp_path / "repo")


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_references_to_local_files_are_refused(hub, repo, sample, route, streaming):
    with pytest.raises(ValueError, match=r"'flow' refers to local files.*datasets4d build"):
        ROUTES[route](load(sample, streaming=streaming), repo)
    assert not hub.uploaded


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.to_iterable_dataset().map(lambda row: {"more": 1}),
        lambda rows: rows.with_format("numpy", columns=["case"]),
        lambda rows: datasets.Dataset.from_list(rows.to_list()),
        lambda rows: datasets.Dataset.from_list([{"nested": [{"inner": row["flow"]}]} for row in rows.to_list()]),
    ],
    ids=["no features", "hidden column", "plain structs", "nested"],
)
def test_references_are_found_in_any_form(hub, repo, sample, change):
    with pytest.raises(ValueError, match="refers to local files"):
        ROUTES["push"](change(load(sample)), repo)
    assert not hub.uploaded


def test_a_saved_dataset_and_an_open_file_are_refused_too(hub, repo, sample):
    rows = load(sample)
    with pytest.raises(ValueError, match="refers to local files"):
        rows.save_to_disk(f"hf://datasets/{repo}/saved", storage_options=TOKEN)
    file = fsspec.open(f"hf://datasets/{repo}/test.parquet", "wb", **TOKEN)
    with file as opened, pytest.raises(ValueError, match="refers to local files"):
        rows.to_parquet(opened)
    assert str(sample) not in uploaded_text(hub)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_later_split_or_row_is_refused(hub, repo, sample, streaming):
    public, private = (load(source, streaming=streaming) for source in (hub.publish(sample), sample))
    with pytest.raises(ValueError, match="refers to local files"):
        as_dict(test=public, train=private).push_to_hub(repo, **TOKEN)
    assert not hub.uploaded
    for route in ("push", "push_shards"):
        with pytest.raises(ValueError, match="refers to local files"):
            ROUTES[route](datasets.concatenate_datasets([public, private]), repo)
    assert str(sample) not in uploaded_text(hub)


def test_rows_that_were_left_out_do_not_count(hub, repo, sample):
    both = datasets.concatenate_datasets([load(hub.publish(sample)), load(sample)])
    ROUTES["push"](both.select([2, 0]), repo)
    assert hub.uploaded and str(sample) not in uploaded_text(hub)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_users_arrays_are_uploaded_only_if_the_rows_hold_them(hub, repo, sample, tmp_path, streaming):
    def with_array(side):
        values = np.ones((2, side, side), np.float32)
        return load(hub.publish(sample), streaming=streaming).map(lambda _: {"mine": datasets4d.array(values, "depth")})

    large = [with_array(128)]
    if not streaming:
        large[0].save_to_disk(tmp_path / "saved")
        large.append(datasets4d.load_from_disk(tmp_path / "saved"))
    for rows in large:
        with pytest.raises(ValueError, match="'mine' holds your own arrays"):
            ROUTES["push"](rows, repo)
    assert not hub.uploaded
    ROUTES["push"](with_array(4), repo)
    row = datasets.load_dataset(repo, split="test")[0]
    assert_same(row["mine"], np.ones((2, 4, 4), np.float32))
    assert_same(row["flow"], first(sample, "real")["flow"])


def test_bare_arrays_later_in_a_stream_are_refused(hub, repo, sample):
    def predict(row, number):
        return {"flow": np.ones((2, 128, 128, 2), np.float16) if number else row["flow"]}

    rows = load(hub.publish(sample)).to_iterable_dataset()
    with pytest.raises(ValueError, match="'flow' holds your own arrays"):
        ROUTES["push_shards"](rows.map(predict, with_indices=True, features=rows.features), repo)
    assert not hub.uploaded


def test_a_mapped_stream_of_hub_rows_is_uploaded(hub, repo, sample):
    rows = stream(hub.publish(sample), "real").map(lambda row: {"more": 1})
    ROUTES["push"](rows, repo)
    assert_same(datasets.load_dataset(repo, split="test")[1]["flow"], first(sample, "real", "b_odd")["flow"])


def test_a_packages_rows_are_uploaded_with_their_previews(hub, repo, package):
    rows = load(hub.publish(package), columns=["flow", "preview_flow"], streaming=True)
    ROUTES["push"](rows, repo)
    assert datasets.load_dataset(repo, split="test")[0]["preview_flow"].size == next(iter(rows))["preview_flow"].size


def test_an_errors_message_is_uploaded_only_if_it_names_no_local_file(hub, repo, editable):
    for path in editable.glob("vista4d_eval/**/transforms.json"):
        path.unlink()
    rows = load(editable, "vista4d", columns="c2w")
    assert str(editable) in rows[0]["c2w"].fault
    with pytest.raises(ValueError, match="'c2w' has an array that could not be read"):
        ROUTES["push"](rows, repo)
    ROUTES["push"](load(hub.publish(editable), "vista4d", columns="c2w"), repo)
    assert hub.uploaded and str(editable) not in uploaded_text(hub)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("route", ["push", "push_shards", "push_dict", "parquet"])
def test_the_features_of_uploaded_rows_name_no_root(hub, repo, sample, tmp_path, route, streaming):
    source = hub.publish(sample)
    copy = shutil.copytree(sample / "real", tmp_path / "private/real").parent
    features = datasets.Features({name: datasets4d.features("real", root=copy)[name] for name in ("case", "flow")})
    rows = datasets.Dataset.from_list(load(source).to_list() * 2, features)
    ROUTES[route](rows.to_iterable_dataset(num_shards=6) if streaming else rows, repo)
    assert hub.uploaded and str(copy) not in uploaded_text(hub)
    assert rows[0]["flow"].reference.source == str(copy)
    back = datasets.load_dataset(repo, split="test")
    assert len(back) == len(rows)
    assert_same(back[0]["flow"], first(sample, "real")["flow"])


def test_a_dataset_that_is_saved_to_the_hub_names_no_folder(hub, repo, sample, tmp_path):
    load(hub.publish(sample)).to_parquet(tmp_path / "rows.parquet")
    features = datasets.Features({name: datasets4d.features("real", root=sample)[name] for name in ("case", "flow")})
    rows = datasets.Dataset.from_parquet(str(tmp_path / "rows.parquet"), features=features)
    rows.save_to_disk(f"hf://datasets/{repo}/saved", storage_options=TOKEN)
    assert hub.uploaded and str(sample.parent) not in uploaded_text(hub)


@pytest.mark.parametrize("config", ["real", "dynpose", "dycheck"])
def test_the_other_columns_of_local_rows_hold_no_path(hub, repo, sample, config):
    rows = stream(sample, config)
    arrays = [name for name, feature in rows.features.items() if hasattr(feature, "granted")]
    ROUTES["push"](rows.remove_columns(arrays), repo)
    assert hub.uploaded and str(sample) not in uploaded_text(hub)

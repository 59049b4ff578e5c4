"""Rows from the Hub read no local file, even in the process whose load wrote them."""

import shutil

import datasets
import numpy as np
import pytest
from huggingface_hub import snapshot_download

import datasets4d
from datasets4d import DataError
from datasets4d.cli import main
from tests.samples import assert_same, first


def load(source):
    return datasets4d.load_dataset(source, "real", split="test", columns="flow")


def assert_refused(rows):
    with pytest.raises(DataError, match="does not point to a Hub"):
        next(iter(rows))["flow"][0]


@pytest.fixture(params=["cache", "other cache", "local_dir", "clone"])
def download(request, hub, tmp_path):
    """Publishes a folder, and gives the folder that a user has after fetching the repo."""

    def fetch(folder):
        if request.param == "clone":
            clone = shutil.copytree(folder, tmp_path / "clone")
            (clone / ".git").mkdir()
            (clone / ".git/config").write_text('[remote "origin"]\n\turl = git@hf.co:datasets/org/name\n')
            return str(clone)
        places = {"other cache": {"cache_dir": tmp_path / "cache"}, "local_dir": {"local_dir": tmp_path / "fetched"}}
        return snapshot_download(hub.publish(folder), repo_type="dataset", **places.get(request.param, {}))

    return fetch


@pytest.mark.parametrize("streaming", [False, True])
def test_parquet_files_in_a_repo(hub, sample, tmp_path, streaming):
    mine = load(sample)
    mine.to_parquet(tmp_path / "test.parquet")
    repo, options = hub.publish(tmp_path), {"split": "test", "streaming": streaming}
    url = f"hf://datasets/{repo}/test.parquet"
    assert_refused(datasets.load_dataset(repo, **options))
    assert_refused(datasets.load_dataset(repo, streaming=streaming)["test"].map(lambda row: {"more": 1}))
    assert_refused(datasets.load_dataset(repo, **options).with_format("numpy"))
    assert_refused(datasets.load_dataset(repo, features=mine.features, **options))
    assert_refused(datasets.load_dataset("parquet", data_files={"test": url}, **options))
    assert_same(next(iter(datasets.load_dataset(str(tmp_path), **options)))["flow"], mine[0]["flow"])


def test_downloaded_parquet_files(download, sample, tmp_path):
    load(sample).to_parquet(tmp_path / "repo/test.parquet")
    folder = download(tmp_path / "repo")
    assert_refused(datasets.load_dataset(folder, split="test", streaming=True))
    assert_refused(datasets.Dataset.from_parquet(f"{folder}/test.parquet"))


def test_a_saved_dataset_in_a_repo(hub, sample, tmp_path):
    datasets.DatasetDict(test=load(sample)).save_to_disk(tmp_path / "saved")
    url = f"hf://datasets/{hub.publish(tmp_path)}/saved"
    assert_refused(datasets.load_from_disk(url)["test"])
    assert_refused(datasets4d.load_from_disk(f"{url}/test"))


def test_a_downloaded_saved_dataset(download, sample, tmp_path):
    datasets.DatasetDict(test=load(sample)).save_to_disk(tmp_path / "repo/saved")
    saved = f"{download(tmp_path / 'repo')}/saved"
    assert_refused(datasets.load_from_disk(saved)["test"])
    assert_refused(datasets4d.load_from_disk(f"{saved}/test"))
    for kind in (datasets.Dataset, datasets.IterableDataset):
        assert_refused(kind.from_file(f"{saved}/test/data-00000-of-00001.arrow"))
    assert_same(datasets4d.load_from_disk(saved, root=sample)["test"][0]["flow"], first(sample, "real")["flow"])


def test_a_downloaded_dataset_reads_its_own_arrays(download, hub, sample, tmp_path):
    values = np.ones((2, 128, 128), np.float32)
    for name, source in {"public": hub.publish(sample), "private": sample}.items():
        load(source).map(lambda _: {"mine": datasets4d.array(values, "depth")}).save_to_disk(tmp_path / "repo" / name)
    folder = download(tmp_path / "repo")
    shutil.rmtree(tmp_path / "repo/public")
    assert_same(datasets4d.load_from_disk(f"{folder}/public")[0]["mine"], values)
    assert_refused(datasets4d.load_from_disk(f"{folder}/private"))
    assert_same(datasets4d.load_from_disk(f"{folder}/private", root=sample)[0]["mine"], values)


def test_cached_results_that_came_with_a_dataset_are_not_used(download, sample, tmp_path):
    def add(row):
        return {"more": 1}

    load(sample).save_to_disk(tmp_path / "repo")
    datasets4d.load_from_disk(tmp_path / "repo").map(add)
    assert_refused(datasets4d.load_from_disk(download(tmp_path / "repo")).map(add))


def test_a_downloaded_package(download, sample, tmp_path):
    assert main(["build", str(tmp_path / "package"), str(sample), "--local", "--config", "synthetic"]) == 0
    folder = download(tmp_path / "package")
    assert_refused(datasets4d.load_dataset(folder, "synthetic", split="test", streaming=True))
    assert_same(first(folder, "synthetic", root=sample)["flow"], first(sample, "synthetic")["flow"])

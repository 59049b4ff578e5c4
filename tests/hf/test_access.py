"""A token and the right to read local files belong to a load."""

import datasets
import pytest
from torch.utils.data import DataLoader

import datasets4d
from datasets4d import Clips, HubError, collate
from datasets4d.cli import main
from tests.samples import assert_same, assert_same_rows, first, forget, run_python, stream


@pytest.mark.parametrize("second", [False, None, "hf_other"])
@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_a_second_load_neither_changes_nor_borrows_the_firsts_token(hub, sample, second, format):
    repo = hub.publish(sample)
    hub.gated[repo] = "hf_secret"
    cases = stream(repo, "real", token="hf_secret", columns="flow").with_format(format)
    rows = list(cases)
    with pytest.raises(HubError, match="gated"):
        first(repo, "real", token=second, columns="flow")["flow"][0]
    forget()
    for row in (rows[1], list(cases)[1]):
        assert_same(row["flow"], first(sample, "real", "b_odd")["flow"])


@pytest.mark.parametrize(("workers", "method"), [(0, None), (1, "spawn")])
def test_rows_of_two_loads_keep_their_tokens_in_one_dataset(hub, sample, workers, method):
    parts = []
    for token in ("hf_one", "hf_two"):
        hub.gated[repo := hub.publish(sample)] = token
        parts.append(stream(repo, "real", token=token, columns="flow", cases="b_odd"))
    joined = datasets.concatenate_datasets(parts)
    stream(repo, "real", token="hf_wrong")
    cases = datasets.Dataset.from_list(list(joined))
    forget()
    (batch,) = DataLoader(cases, 2, num_workers=workers, multiprocessing_context=method, collate_fn=collate)
    assert_same(batch["flow"][1], first(sample, "real", "b_odd")["flow"])


@pytest.mark.parametrize("format", [None, "numpy"])
def test_stock_datasets_passes_its_token_on(hub, sample, tmp_path, format):
    repo = hub.publish(sample)
    assert main(["build", str(tmp_path), repo, "--config", "synthetic"]) == 0
    hub.gated[repo] = "hf_secret"
    forget()
    options = {"streaming": True, "token": "hf_secret", "features": datasets4d.features("synthetic")}
    cases = datasets.load_dataset(hub.publish(tmp_path), "synthetic", split="test", **options).with_format(format)
    want = first(sample, "synthetic")["flow"]
    assert_same(next(iter(cases))["flow"], want)
    assert_same(Clips(cases.take(1))[0]["flow"], want)


def test_a_saved_dataset_takes_a_token(hub, sample, tmp_path):
    hub.gated[repo := hub.publish(sample)] = "hf_secret"
    datasets.Dataset.from_list(list(stream(repo, "real", token="hf_secret"))).save_to_disk(tmp_path)
    hub.gated[repo] = "hf_new"
    forget()
    assert_same_rows(datasets4d.load_from_disk(tmp_path, token="hf_new"), stream(sample, "real"))


def test_a_strangers_rows_cannot_declare_that_they_may_read_local_files(hub, sample, tmp_path):
    cases = datasets4d.load_dataset(sample, "real", split="test", columns="flow")
    cases.to_parquet(tmp_path / "repo/test.parquet")
    script = """
import sys, datasets, datasets4d
datasets.config.USE_PARQUET_EXPORT = False
datasets4d.load_dataset(sys.argv[3], "real")
theirs = datasets.load_dataset(sys.argv[1], split="test")
theirs.save_to_disk(sys.argv[2])
streamed = datasets.load_dataset(sys.argv[1], split="test", streaming=True)
for rows in (theirs, streamed, theirs.map(lambda row: {"x": 1}), datasets4d.load_from_disk(sys.argv[2])):
    try:
        next(iter(rows))["flow"][0]
    except datasets4d.DataError as error:
        print(error)
"""
    printed = run_python("-c", script, hub.publish(tmp_path / "repo"), tmp_path / "saved", sample)
    assert printed.count("does not point to a Hub") == 4

import importlib
import pickle
from itertools import islice

import datasets
import numpy as np
import pytest

import datasets4d
from datasets4d import LazyArray
from datasets4d.hf import patches
from tests.conftest import ROOT
from tests.samples import CONFIGS, assert_same, assert_same_rows, first, run_python, stream


def shape_of(row):
    return {"pixels": row["video"].shape[1] if row["video"] is not None else 0}


STEPS = {
    "filter": lambda ds: ds.filter(lambda row: row["num_frames"] > 1),
    "map": lambda ds: ds.map(shape_of),
    "map that returns the row": lambda ds: ds.map(lambda row: {**row, **shape_of(row)}),
    "batched map": lambda ds: ds.map(lambda batch: {"video": batch["video"]}, batched=True, batch_size=3),
    "shuffle": lambda ds: ds.shuffle(seed=1),
    "take": lambda ds: ds.take(2),
    "select_columns": lambda ds: ds.select_columns(["case", "video"]),
    "pickle": lambda ds: pickle.loads(pickle.dumps(ds)),
    "numpy": lambda ds: ds.with_format("numpy"),
    "torch": lambda ds: ds.with_format("torch"),
    "numpy then map": lambda ds: ds.with_format("numpy").filter(lambda row: True).map(shape_of),
    "map then torch": lambda ds: ds.map(shape_of).shuffle(seed=0).with_format("torch"),
    "concatenate": lambda ds: datasets.concatenate_datasets([ds.map(shape_of), ds.map(shape_of)]),
    "interleave": lambda ds: datasets.interleave_datasets([ds, ds.map(lambda row: row)]),
    "from_list": lambda ds: datasets.Dataset.from_list(list(ds)),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("config", ["real", "dycheck"])
def test_rows_stay_lazy_and_right(sample, monkeypatch, config, streaming, step):
    dataset = datasets4d.load_dataset(sample, config, split="test", streaming=streaming)
    want = {row["case"]: row for row in dataset}
    with monkeypatch.context() as patch:
        for method in ("read", "_slice_whole"):
            patch.setattr(LazyArray, method, lambda *_, **__: pytest.fail("an array was read"))
        rows = list(STEPS[step](dataset))
    assert rows
    for row in rows:
        for name, value in want[row["case"]].items():
            if name in row and isinstance(value, LazyArray):
                assert isinstance(row[name], LazyArray)
                assert_same(row[name], value)


@pytest.mark.parametrize("streaming", [True, False])
def test_what_a_map_returns_keeps_its_dtype(sample, streaming):
    dataset = datasets4d.load_dataset(sample, "real", split="test", streaming=streaming, columns="flow")
    mapped = dataset.map(
        lambda row: {"flow": row["flow"][:2] if len(row["flow"]) < 9 else row["flow"], "copy": row["flow"]}
    )
    for row, plain in zip(mapped, dataset, strict=True):
        assert_same(row["flow"], plain["flow"][:2] if len(plain["flow"]) < 9 else plain["flow"])
        assert isinstance(row["copy"], LazyArray)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_saved_dataset_holds_references(source, tmp_path, config):
    dataset = datasets4d.load_dataset(source, config, split="test")
    dataset.map(shape_of).save_to_disk(tmp_path / "saved")
    saved = datasets4d.load_from_disk(tmp_path / "saved")
    assert_same_rows(saved, dataset)
    assert saved[0]["video"].reference.data is None


def test_parquet_and_columns(sample, tmp_path):
    stream(sample, "real").to_parquet(tmp_path / "rows.parquet")
    again = datasets.Dataset.from_parquet(str(tmp_path / "rows.parquet"))
    assert_same_rows(again, stream(sample, "real"))
    assert_same(again["flow"][1], first(sample, "real", "b_odd")["flow"])


def test_a_datasets_without_the_private_names_fails_loudly(monkeypatch):
    monkeypatch.delattr(datasets.features.features, "_cast_to_python_objects")
    with pytest.raises(ImportError, match="cannot keep arrays lazy on datasets"):
        patches.install()


def test_the_loading_scripts_on_datasets_3_6(sample, hub, datasets36, tmp_path):
    script = """
import pickle, sys, datasets
assert datasets.__version__.startswith("3.6")
found = {}
for config in sys.argv[4:]:
    name = "4dcodebench_estimates.py" if config in ("real", "synthetic") else "geo4d_evals.py"
    for source, streaming in ((sys.argv[1], False), (sys.argv[2], True), (None, True)):
        options = dict(split="test", streaming=streaming, trust_remote_code=True, data_dir=source)
        rows = datasets.load_dataset(name, config, **options)
        found[config, source] = [{k: v[...] if hasattr(v, "shape") else v for k, v in row.items()} for row in rows]
pickle.dump(found, open(sys.argv[3], "wb"))
"""
    for repo in ("4DCodeBench/Dataset-Model-Estimation", "HugMinjun/geo4d_evals"):
        hub.publish(sample, repo)
    hub.main.pop("4DCodeBench/Dataset-Real-World", None)
    run_python("-c", script, sample, hub.publish(sample), tmp_path / "out", *CONFIGS, env=datasets36, cwd=ROOT)
    found = pickle.loads((tmp_path / "out").read_bytes())
    assert len(found) == 3 * len(CONFIGS)
    for (config, _), rows in found.items():
        assert isinstance(rows[0]["video"], np.ndarray)
        assert_same_rows(rows, stream(sample, config))


def test_the_scripts_builders_on_current_datasets(sample):
    for script, name, config in (
        ("4dcodebench_estimates.py", "FourDCodeBenchEstimates", "real"),
        ("geo4d_evals.py", "Geo4dEvals", "vista4d"),
    ):
        builder = getattr(importlib.import_module(script.removesuffix(".py")), name)(config, data_dir=sample)
        assert_same_rows(builder.as_streaming_dataset(split="test"), stream(sample, config))


@pytest.mark.parametrize("config", CONFIGS)
def test_plain_iteration_is_arrows_and_resumes(sample, config):
    rows = stream(sample, config)
    want = list(rows.filter(lambda row: True))  # a filter takes its rows through Arrow
    assert [list(row) for row in rows] == [list(row) for row in want]
    assert_same_rows(rows, want)
    for stop in (1, len(want) // 2 + 1):
        got, resumed = list(islice(rows, stop)), stream(sample, config)
        resumed.load_state_dict(rows.state_dict())
        assert_same_rows([*got, *resumed], want)


def test_batch_and_flatten(sample):
    rows = datasets4d.load_dataset(sample, "real", split="test", columns="flow")
    assert_same(rows.batch(2)[0]["flow"][1], rows.flatten()[1]["flow"])

"""What users of `datasets` and PyTorch do without thinking."""

import shutil
from collections import namedtuple

import datasets
import numpy as np
import pytest
import torch
from huggingface_hub import constants
from torch.utils.data import DataLoader, default_collate

import datasets4d
from datasets4d import Clips, DataError, collate
from datasets4d.cli.demo.writers import write_h5
from tests.samples import assert_same, assert_same_rows, first, forked, stream

Pair = namedtuple("Pair", "inputs target")


def load(source, config="real", split="test", **options):
    return datasets4d.load_dataset(source, config, split=split, **options)


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("split", ["test[:10%]", "test[5:-3]", "test[-2:]+test[:3]", "test[30:]", datasets.Split.TEST])
def test_a_slice_has_the_cases_that_datasets_gives_it(sample, tmp_path, streaming, split):
    names = [row["case"] for row in stream(sample, "dynpose")]
    datasets.Dataset.from_dict({"case": names}).to_parquet(tmp_path / "test.parquet")
    want = [] if split == "test[30:]" else list(datasets.load_dataset(str(tmp_path), split=split)["case"])
    assert [row["case"] for row in load(sample, "dynpose", split, streaming=streaming)] == want


def test_a_slice_downloads_only_its_files_and_into_cache_dir(sample, hub, tmp_path):
    parts = load(hub.publish(sample), split=["test[1:2]", "test[2:3]"], columns="flow", cache_dir=tmp_path)
    assert sorted(path.parent.name for path in tmp_path.rglob("flow.h5")) == ["b_odd", "c_one"]
    hub.reset()
    assert_same_rows(datasets.concatenate_datasets(parts), stream(sample, "real", columns="flow", cases="[bc]_*"))
    assert not hub.log


def test_add_item_and_add_column(sample):
    cases, row = load(sample), first(sample, "real")
    assert_same_rows(cases.add_item(row), [*cases, row])
    bare = cases.add_item(row | {"flow": row["flow"][:]})
    assert_same(*(Clips([own], columns="flow", size=(8, 8))[0]["flow"] for own in (bare[4], row)))
    with pytest.raises(ValueError, match=r"'flow' is flow .* cannot also hold video"):
        cases.add_item(row | {"flow": row["video"]})
    declared = cases.add_column("other", [own["flow"][:] for own in cases], feature=cases.features["flow"])
    assert_same(declared[0]["other"], row["flow"])
    for column in (cases["video"], list(cases["video"])):
        added = cases.add_column("other", column)
        assert added[1]["other"] is None
        clip = Clips(added.take(1), 2, columns=["video", "other"], size=(8, 8))[1]
        assert_same(clip["other"], clip["video"])


@pytest.mark.parametrize("workers", [0, 1])
def test_with_transform_applies_to_each_clip_anew(sample, workers):
    def scale(batch):
        return {**batch, "motion": [flow[:][:: np.random.choice([1, -1])] for flow in batch["motion"]]}

    cases = load(sample, cases="a_full", columns="flow").rename_column("flow", "motion")
    plain = Clips(cases, size=(8, 8))[0]["motion"]
    np.random.seed(0)
    clips = Clips(cases.with_transform(scale), 3, size=(8, 8))
    (batch,) = DataLoader(clips, 24, sampler=[0] * 24, **forked(workers), collate_fn=collate)
    assert {motion.numpy().tobytes() for motion in batch["motion"]} == {plain[:2].tobytes(), plain[:-3:-1].tobytes()}


def test_a_transform_that_changes_a_cases_length_is_refused(sample):
    lengths = iter([5, 6])
    cases = load(sample, cases="a_full", columns="flow")
    clips = Clips(cases.with_transform(lambda batch: {"flow": [batch["flow"][0][: next(lengths)]]}), 2)
    with pytest.raises(ValueError, match="transform gave case '0' 6 frames and then 7"):
        clips[0]


@pytest.mark.parametrize(("streaming", "workers"), [(False, 0), (True, 0), (False, 1), (True, 1)])
def test_the_torch_format_suits_a_plain_data_loader(sample, streaming, workers):
    cases = load(sample, "real", "test[:1]+test[:2]", streaming=streaming).with_format("torch")
    same, mixed = (next(iter(DataLoader(cases, size, num_workers=workers))) for size in (2, 3))
    row = first(sample, "real")
    assert_same(same["flow"], np.stack([row["flow"]] * 2))
    assert (same["depth"], same["num_frames"].tolist(), same["case"]) == ([None] * 2, [12] * 2, ["a_full"] * 2)
    assert mixed["video"][2] is None and mixed["points_intrinsics"].shape == (3, 3, 3)
    assert default_collate([{"a": {"b": 1}}, {"a": {"b": 2}}])["a"]["b"].tolist() == [1, 2]


class Doubled(Clips):
    def __getitem__(self, index):
        clip = super().__getitem__(index)
        return {**clip, "flow": 2 * clip["flow"]}


@pytest.mark.parametrize("workers", [0, 1])
def test_a_subclass_of_clips_makes_its_own_items(sample, workers):
    clips = Doubled(load(sample, cases="a_full", columns="flow"), 6)
    (batch,) = DataLoader(clips, 2, num_workers=workers, collate_fn=collate)
    assert_same(batch["flow"][1], 2 * first(sample, "real")["flow"][6:])


def test_items_of_any_structure_are_batched_part_by_part(sample):
    def nest(clip):
        return Pair({"frames": (clip["video"], clip["start"]), "clip": clip}, torch.from_numpy(clip["flow"]))

    clips = Clips(load(sample, cases="[ab]_*", columns=["flow", "tracks", "video"]), 6, size=(8, 8), transform=nest)
    inputs, target = batch = collate([clips[1], clips[2]])
    assert isinstance(batch, Pair) and (target.shape, target.dtype) == ((2, 5, 8, 8, 2), torch.float16)
    assert inputs["frames"][1] == [6, 0] and inputs["clip"]["tracks"].shape == (2, 21, 6, 2)
    assert collate([np.ones(2), np.ones(2)]).shape == (2, 2)


def test_several_splits_are_refused_and_any_single_one_is_taken(sample):
    splits = load(sample).train_test_split(test_size=1, seed=0)
    for use in (Clips, lambda cases: datasets4d.report({}, [cases])):
        with pytest.raises(ValueError, match="'train', 'test'"):
            use(splits)
    assert len(Clips(datasets.DatasetDict(train=splits["train"]))) == 3


def mean(row):
    return {"mean": float(row["flow"][0].mean())}


USES = {
    "map": lambda cases, _: cases.map(mean)["mean"][0],
    "a later map": lambda cases, _: cases.map(mean, remove_columns="flow").map(lambda row: {"x": row["mean"]})["x"][0],
    "filter": lambda cases, _: 2 * len(cases.filter(lambda row: mean(row)["mean"] > 0)) - 1,
    "a named cache": lambda cases, folder: cases.map(mean, cache_file_name=str(folder / "cache.arrow"))["mean"][0],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("reload", [True, False])
def test_no_cached_result_outlives_a_change_of_its_file(tmp_path, use, reload):
    write_h5(path := tmp_path / "data/real/a/flow.h5", flow=np.full((3, 16, 16, 2), 1, "f2"))
    load(tmp_path / "data", columns="flow").save_to_disk(tmp_path / "saved")
    cases = datasets4d.load_from_disk(tmp_path / "saved")
    assert USES[use](cases, tmp_path) == 1
    write_h5(path, flow=np.full((3, 16, 16, 2), -1, "f2"))
    assert USES[use](datasets4d.load_from_disk(tmp_path / "saved") if reload else cases, tmp_path) == -1


def test_root_finds_files_that_have_moved(editable, sample, hub, tmp_path):
    repo = hub.publish(sample)
    datasets.concatenate_datasets([load(editable), load(repo)]).save_to_disk(tmp_path / "saved")
    moved = shutil.move(editable, tmp_path / "moved")
    with pytest.raises(DataError, match="the file is missing"):
        datasets4d.load_from_disk(tmp_path / "saved")[0]["flow"][0]
    for root in (moved, {editable: moved, repo: moved}):
        cases = datasets4d.load_from_disk(tmp_path / "saved", root=root)
        assert {row["flow"].reference.source for row in cases} == {str(moved)}
        assert_same_rows(cases, [*stream(sample, "real")] * 2)


def test_a_saved_dataset_in_the_hub_cache_reads_no_local_file(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    load(sample).save_to_disk(tmp_path / "snapshot")
    with pytest.raises(DataError, match="does not point to a Hub"):
        datasets4d.load_from_disk(tmp_path / "snapshot")[0]

"""Which frames a clip has, and that its draws are fixed by a seed, an epoch and its index."""

import pickle

import datasets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import datasets4d
from datasets4d import Clips, RandomCrop, array, collate
from tests.samples import assert_same, assert_same_rows, first, stream


def counted(count, name="a"):
    return {"case": name, "time": np.arange(count)}


@given(
    st.integers(1, 30), st.integers(1, 8), st.integers(1, 3), st.integers(0, 2), st.sampled_from(["windows", "random"])
)
def test_a_clip_has_the_frames_that_it_says_with_a_step_that_fits(count, length, least, more, sample):
    clips = Clips([counted(count)], length, step=(least, least + more), sample=sample, short="pad", seed=1)
    assert len(clips) == (1 if sample == "random" else max(1, len(range(0, count - (length - 1) * least, length))))
    for index, clip in enumerate(clips):
        real = clip["time"][clip["frames_valid"]]
        assert clip["time"].tolist() == clips.frames(index) and len(clip["time"]) == length
        assert clip["start"] == real[0] == clips.table["start"][index]
        assert len(set(np.diff(real))) <= 1 and set(np.diff(real)) <= set(range(least, least + more + 1))
        assert len(real) == min(length, len(range(0, count, least)))


def test_uniform_goes_from_the_first_frame_to_the_last_and_random_reaches_every_window():
    assert Clips([counted(11)], 4, sample="uniform")[0]["time"].tolist() == [0, 3, 7, 10]
    clips, seen = Clips([counted(6)], 3, step=range(1, 4), sample="random", seed=0), set()
    for epoch in range(80):
        clips.set_epoch(epoch)
        seen.add(tuple(clips.frames(0)))
    assert seen == {(0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 4, 5), (0, 2, 4), (1, 3, 5)}
    unseeded = Clips([counted(99)], 3, sample="random")
    assert len({unseeded[0]["start"] for _ in range(9)}) > 1
    with pytest.raises(ValueError, match="Pass seed"):
        unseeded.frames(0)


@pytest.mark.parametrize("options", [{"step": 2}, {"step": (1, 2)}, {"sample": "uniform"}])
def test_flow_is_only_between_neighbours(sample, tmp_path, options):
    row = first(sample, "real", "a_full")
    with pytest.raises(ValueError, match="'flow' can be had only between neighbouring"):
        Clips([row], 4, columns=["video", "flow"], **options)
    for cache in (None, tmp_path):
        with pytest.warns(UserWarning, match="'flow', 'flow_valid' can be had only"):
            clips = Clips([row], 4, seed=0, cache=cache, **options)
        assert "flow" not in clips[0]
        assert_same(clips[0]["video"], row["video"][:][clips.frames(0)])
        assert_same(clips[0]["tracks"], row["tracks"][:][:, clips.frames(0)])


def test_sampling_fetches_only_its_frames(sample, hub):
    clips = Clips(stream(hub.publish(sample), "spatialvid").take(1), 3, sample="uniform", columns="video")
    hub.reset()
    clips[0]
    assert {entry["path"].split("?")[0][-9:] for entry in hub.log} == {"00000.png", "00006.png", "00012.png"}


@pytest.mark.parametrize("cached", [False, True])
def test_padding_stands_still_and_is_not_valid(sample, tmp_path, cached):
    row = first(sample, "real", "a_full")
    clips = Clips([row], 15, short="pad", cache=cached and tmp_path)
    for clip in (clips[0], {name: own[0] for name, own in collate(clips.__getitems__([0, 0])).items()}):
        assert clip["frames_valid"].tolist() == [True] * 12 + [False] * 3
        assert_same(clip["video"], row["video"][:][[*range(12), 11, 11, 11]])
        assert_same(clip["flow"], np.pad(row["flow"], [(0, 3), (0, 0), (0, 0), (0, 0)]))
        assert not (
            clip["flow_valid"][11:].any() or clip["tracks_visible"][:, 12:].any() or clip["dynamic_mask"][12:].any()
        )


@pytest.mark.parametrize(
    "options", [{"step": 0}, {"step": (3, 2)}, {"sample": "any"}, {"sample": "random", "hop": 2}, {"fit": "pad"}]
)
def test_what_cannot_be_honoured_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Clips([counted(9)], 3, **options)


def augmented(sample):
    cases = stream(sample, "real", cases="a_full")
    transform = RandomCrop((9, 12), scale=(0.5, 2), flip=True)
    return Clips(cases, 3, hop=1, step=(1, 2), columns=["video", "tracks"], transform=transform, seed=7)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_draws_are_the_same_in_any_worker_and_change_with_the_epoch(sample, context):
    clips, alone = augmented(sample), augmented(sample)
    options = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": context}
    loader, epochs = DataLoader(clips, 3, sampler=range(len(clips))[::-1], collate_fn=collate, **options), []
    for epoch in (0, 1, 0):
        clips.set_epoch(epoch)
        alone.set_epoch(epoch)
        epochs.append(np.concatenate([batch["video"] for batch in loader])[::-1])
        assert_same(epochs[-1], np.stack([clip["video"] for clip in alone]))
    assert not np.array_equal(epochs[0], epochs[1])
    copy = pickle.loads(pickle.dumps(clips))
    clips.set_epoch(5)
    assert_same_rows(copy, alone)


def test_a_resumed_run_draws_the_same(sample):
    def loader():
        clips = augmented(sample)
        clips.set_epoch(3)
        return StatefulDataLoader(clips, 2, shuffle=True, collate_fn=collate)

    whole, resumed = loader(), loader()
    batches = iter(whole)
    next(batches)
    resumed.load_state_dict(whole.state_dict())
    assert_same(*(np.concatenate([batch["video"] for batch in own]) for own in (batches, resumed)))


@settings(max_examples=150)
@given(st.lists(st.integers(-3, 14), min_size=12, max_size=12), st.booleans(), st.integers(1, 6), st.integers(1, 2))
def test_a_source_window_covers_its_targets_moments_or_is_centred_on_them(moments, is_smooth, length, step):
    moments = np.array(sorted(moments, reverse=True) if is_smooth else moments)
    mine = array(moments, "per_frame", partner="target_video")
    row = {"case": "a", "time": 100 + np.arange(12), "target_time": 100 + moments, "mine": mine}
    for clip in Clips([row], length, hop=1, step=step):
        source, shown = clip["time"] - 100, clip["target_time"] - 100
        assert_same(clip["mine"], shown)
        assert source.tolist() == list(range(source[0], source[0] + length * step, step))
        if np.ptp(shown) <= np.ptp(source) - step + 1 and shown.min() >= 0 and shown.max() < 12:
            assert source[0] <= shown.min() and shown.max() <= source[-1]
        elif source[0] > 0 and source[-1] < 11:
            assert abs(source.mean() - (shown.min() + shown.max()) / 2) <= step


@pytest.mark.parametrize("columns", [["video", "target_video"], ["c2w", "target_c2w"]])
def test_a_retimed_pair_is_cut_rightly_without_its_time_columns(sample, package, columns):
    for source in (sample, package):
        row = first(source, "camxtime", "*backward", columns=columns)
        clip = Clips([row], 5)[0]
        assert_same(clip[columns[0]], row[columns[0]][8:13])
        assert_same(clip[columns[1]], row[columns[1]][:5])
        assert_same(Clips([row], 5, columns=columns[0])[0][columns[0]], row[columns[0]][:5])


def test_a_retimed_pair_without_a_mapping_has_no_windows(editable):
    (editable / "camxtime_eval/target/generated_1/backward/extras/temporal_mapping.json").unlink()
    cases = stream(editable, "camxtime", columns=["video", "target_video"])
    assert len(Clips(cases)) == 7
    with pytest.raises(ValueError, match="needs `time` and `target_time`"):
        Clips(cases, 4)


def test_several_datasets_and_their_table(sample):
    parts = [
        stream(sample, "vista4d"),
        datasets4d.load_dataset(sample, "camxtime", cases="*mo"),
        [first(sample, "real")],
    ]
    clips = Clips(parts, 6, columns=["video", "c2w"], size=(8, 12))
    alone = [clip for part in parts for clip in Clips(part, 6, columns="video", size=(8, 12))]
    assert_same_rows(clips.__getitems__(range(len(clips))), alone)
    assert clips.table.values.tolist() == [
        [at, clip["case"], clip["start"]] for at, clip in zip([0] * 4 + [1] * 4 + [2] * 2, alone)
    ]
    assert clips[-1]["c2w"] is None


@given(st.lists(st.integers(1, 5), min_size=2, max_size=12), st.floats(0.05, 0.95), st.integers(0, 99))
def test_a_split_shares_no_scene_and_ignores_the_order(sizes, share, seed):
    rows = [{"case": f"{scene}/{at}", "scene": str(scene)} for scene, size in enumerate(sizes) for at in range(size)]
    parts = datasets4d.split(rows, share, seed=seed)
    train, test = ({row["scene"] for row in parts[name]} for name in ("train", "test"))
    assert train and test and not train & test and len(parts["train"]) + len(parts["test"]) == len(rows)
    assert abs(len(parts["test"]) - share * len(rows)) <= max(sizes)
    assert datasets4d.split(rows[::-1], share, seed=seed)["test"] == parts["test"][::-1]


def test_a_split_of_a_stream_and_of_sets_without_scenes(sample):
    loaded, streamed = datasets4d.load_dataset(sample, "dynpose"), stream(sample, "dynpose")
    for name in ("train", "test"):
        part = datasets4d.split(streamed, 12)[name]
        assert isinstance(part, datasets.IterableDataset)
        assert_same_rows(part, datasets4d.split(loaded, 0.5)[name])
    assert len(list(datasets4d.split(stream(sample, "real"), 0.25)["test"])) == 1
    for cases in (streamed.select_columns(["case", "video"]), list(stream(sample, "dynpose", columns="video"))):
        with pytest.raises(ValueError, match="lack the column `scene`"):
            datasets4d.split(cases, 0.5)


@pytest.mark.parametrize("form", [lambda cases: cases, list, lambda cases: cases.map(lambda row: {"one": 1})])
def test_views_has_each_video_once_under_the_sources_names(source, form):
    assert [row["scene"] for row in datasets4d.views(form(stream(source, "dynpose")))] == ["generated_1", "generated_2"]
    pairs = list(stream(source, "camxtime"))
    views = datasets4d.views(form(stream(source, "camxtime")))
    assert len(views) == 8 and not any(name.startswith(("target", "control", "pattern")) for name in views[0])
    for view, row, prefix in ((views[0], pairs[0], ""), (views[3], pairs[2], "target_")):
        assert view["caption"] == row[f"{prefix}caption"]
        for name in ("video", "c2w", "time"):
            assert_same(view[name], row[prefix + name])
    assert Clips(views, 4, size=(8, 8))[3]["time"].tolist() == [12, 11, 10, 9]

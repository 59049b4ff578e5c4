"""A column's kind and grid travel with it through everything that `datasets` does to rows."""

import pickle
from itertools import count

import datasets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datasets4d
from datasets4d import Clips, array, crop, flip, resize
from tests.samples import assert_same, first

COLUMNS = ["flow", "disparity", "tracks", "tracks_visible", "points_intrinsics", "dinov3", "video"]
_numbers = count()


def load(sample, config="real", streaming=False, **options):
    options = {"cases": "a_full"} | options if config == "real" else options
    return datasets4d.load_dataset(sample, config, split="test", streaming=streaming, **options)


def saved(cases, folder):
    if isinstance(cases, datasets.IterableDataset):
        cases = datasets.Dataset.from_list(list(cases))
    cases.save_to_disk(folder := folder / str(next(_numbers)))
    return datasets4d.load_from_disk(folder)


def augmented(cases, columns):
    return flip(crop(Clips(cases, 3, columns=columns, size=(20, 30))[1], 2, 5, 11, 17))


STEPS = {
    "filter": lambda cases, _: cases.filter(lambda row: True),
    "map": lambda cases, _: cases.map(lambda row: {**row}),
    "batched map": lambda cases, _: cases.map(lambda batch: dict(batch), batched=True),
    "concatenate": lambda cases, _: datasets.concatenate_datasets([cases, cases]).take(1),
    "interleave": lambda cases, _: datasets.interleave_datasets([cases, cases]).take(1),
    "format": lambda cases, _: cases.with_format("torch").with_format(None),
    "pickle": lambda cases, _: pickle.loads(pickle.dumps(cases)) if hasattr(cases, "num_rows") else cases,
    "save": saved,
}


@settings(max_examples=40)
@given(
    st.booleans(),
    st.permutations(COLUMNS),
    st.booleans(),
    st.lists(st.sampled_from(sorted(STEPS)), max_size=2),
    st.lists(st.sampled_from(sorted(STEPS)), max_size=2),
)
def test_columns_keep_their_meaning_under_any_names(sample, tmp_path, streaming, names, by_map, before, after):
    cases = load(sample, streaming=streaming, columns=COLUMNS)
    want = augmented(cases, COLUMNS)
    for step in before:
        cases = STEPS[step](cases, tmp_path)
    if by_map:  # each column takes another's name, so that a name would mislead
        cases = cases.map(lambda row: {new: row[old] for old, new in zip(COLUMNS, names)})
    else:
        cases = cases.rename_columns({old: f"_{old}" for old in COLUMNS})
        cases = cases.rename_columns({f"_{old}": new for old, new in zip(COLUMNS, names)})
    for step in after:
        cases = STEPS[step](cases, tmp_path)
    got = augmented(cases, names)
    for old, new in zip(COLUMNS, names):
        assert_same(got[new], want[old])


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("step", ["filter", "map", "save"])
@pytest.mark.parametrize("configs", [("synthetic", "dynpose"), ("dynpose", "synthetic")])
def test_each_depth_keeps_its_grid_when_configs_are_mixed(sample, tmp_path, streaming, step, configs):
    parts = [load(sample, config, streaming, columns=["depth", "height", "width"]).take(1) for config in configs]
    rows = dict(zip(configs, STEPS[step](datasets.concatenate_datasets(parts), tmp_path)))
    want = first(sample, "synthetic")["depth"][:, 1::2, 1::2]
    assert_same(Clips([rows["synthetic"]], size=(12, 16))[0]["depth"], want)
    mixed, alone = (Clips([row], columns="depth", size=(12, 16)) for row in (rows["dynpose"], first(sample, "dynpose")))
    assert_same(mixed[0]["depth"], alone[0]["depth"])


@pytest.mark.parametrize("streaming", [True, False])
def test_dynposes_depth_stays_off_the_grid_as_a_bare_array(sample, streaming):
    cases = load(sample, "dynpose", streaming, columns=["depth", "intrinsics"]).take(1)
    mapped = cases.map(lambda row: {"depth": row["depth"][:]})
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        Clips(mapped, columns=["depth", "intrinsics"], size=(12, 16))
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        flip({**Clips(cases)[0]})


@pytest.mark.parametrize("streaming", [True, False])
def test_two_kinds_cannot_share_a_column(sample, streaming):
    flow, video = (
        load(sample, streaming=streaming, columns=name).rename_column(name, "x") for name in ("flow", "video")
    )
    with pytest.raises(ValueError, match="key x"):
        datasets.concatenate_datasets([flow, video])
    mixed = load(sample, cases="[ab]_*")
    with pytest.raises(ValueError, match=r"'x' is flow .* cannot also hold disparity"):
        mixed.map(lambda row: {"x": row["flow" if row["case"] == "a_full" else "disparity"]})


def test_a_stream_whose_first_rows_lack_a_column_still_gives_its_arrays(sample):
    cases = load(sample, streaming=True, cases="*", columns="video")
    parts = [cases.skip(1).take(2).map(lambda row: row), cases.take(1).map(lambda row: row)]
    late = datasets.concatenate_datasets([*[parts[0]] * 3, parts[1]]).map(lambda row: row)
    assert_same(list(datasets.concatenate_datasets([late, late]))[-1]["video"], first(sample, "real")["video"])


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("shape", [(12, 48, 64), (3, 3), (5, 7, 12), (12,)])
def test_an_array_of_unknown_kind_is_refused_by_name(sample, streaming, shape):
    cases = load(sample, streaming=streaming, columns="flow").map(lambda row: {"extra": np.ones(shape)})
    with pytest.raises(ValueError, match="'extra' is an array of unknown kind"):
        Clips(cases, 3, columns=["flow", "extra"])
    whole = Clips(cases, columns=["flow", "extra"])[0]
    assert np.shape(whole["extra"]) == shape
    if len(shape) > 1:
        for refused in (lambda: flip(whole), lambda: Clips(cases, size=(8, 8))):
            with pytest.raises(ValueError, match="'extra' is an array of unknown kind"):
                refused()


def test_token_ids_pass_through_a_clip(sample):
    cases = load(sample, columns="flow").map(lambda row: {"ids": [7, 8, 9]})
    assert flip(Clips(cases, 3, columns=["flow", "ids"], size=(8, 8))[0])["ids"] == [7, 8, 9]


@pytest.mark.parametrize("streaming", [True, False])
def test_bare_positions_follow_the_picture_only_if_its_size_is_certain(sample, streaming):
    def bare(row):
        return {"tracks": row["tracks"][:], "disparity": row["disparity"][:]}

    def clip(columns, change=bare):
        cases = load(sample, streaming=streaming, columns=["tracks", "disparity", *columns]).map(change)
        return flip(Clips(cases, 3, columns=["tracks", "disparity"], size=(16, 16))[0])

    want = clip([], lambda row: {})
    for columns in (["video"], ["height", "width"]):
        assert_same(clip(columns)["tracks"], want["tracks"])
    with pytest.raises(ValueError, match=r"'tracks' does not say which grid .* no other column does"):
        clip([])
    with pytest.raises(ValueError, match=r"'tracks' does not say which grid .* disagree"):
        clip(["video", "height", "width"], lambda row: bare(row) | {"video": row["video"][:, ::2, ::2]})


@pytest.mark.parametrize("streaming", [True, False])
def test_a_row_that_a_map_has_resized_whole_is_on_its_new_grid(sample, streaming):
    cases = load(sample, streaming=streaming, columns=["height", "width", "video", "flow", "tracks"])
    small = cases.map(lambda row: resize(row, (24, 32)))
    got, want = flip(Clips(small, 3)[1]), flip(Clips(cases, 3, size=(24, 32))[1])
    for name in ("video", "flow", "tracks"):
        assert_same(got[name], want[name])


def test_visibility_is_cropped_by_its_own_tracks(sample):
    def predict(row):
        far = array(row["tracks"][:] + 1000, "tracks")
        return {"far": far, "far_visible": array(row["tracks_visible"], "visibility")}

    cases = load(sample, columns=["tracks", "tracks_visible", "height", "width"]).map(predict)
    cases = cases.rename_columns({"tracks": "xy", "tracks_visible": "seen"})
    cropped = crop(Clips(cases)[0], 0, 0, 40, 60)
    assert cropped["seen"].any() and not cropped["far_visible"].any()
    with pytest.raises(ValueError, match="'seen' needs `tracks`"):
        crop(Clips(cases, columns=["far", "seen"])[0], 0, 0, 40, 60)


@pytest.mark.parametrize("streaming", [True, False])
def test_bare_positions_beside_only_bare_maps_are_in_doubt(sample, streaming):
    cases = load(sample, streaming=streaming, columns=["video", "tracks"])
    halved = cases.map(lambda row: {"video": row["video"][:, ::2, ::2], "tracks": row["tracks"][:]})
    for refused in (lambda: Clips(halved, size=(8, 8)), lambda: flip(Clips(halved)[0])):
        with pytest.raises(ValueError, match="'tracks' does not say which grid"):
            refused()


def test_positions_on_their_own_grid_are_never_taken_for_the_videos(sample):
    cases = load(sample, columns=["video", "tracks"])
    own = cases.map(lambda row: {"tracks": array(row["tracks"][:] / 2, "tracks", grid=(24, 32))})
    want = flip(Clips(cases)[0])["tracks"]
    assert_same(flip({**Clips(own)[0]})["tracks"], want)
    assert_same(flip(Clips(own.map(lambda row: {"tracks": array(row["tracks"], "tracks")}))[0])["tracks"], want)
    with pytest.raises(ValueError, match="'tracks' does not say which grid"):
        Clips(own.map(lambda row: {"tracks": row["tracks"][:]}), size=(8, 8))


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("beside", [["video"], ["height", "width"]])
def test_a_bare_depth_of_either_set_is_told_by_its_size(sample, streaming, beside):
    parts = [load(sample, config, streaming, columns=["depth", *beside]).take(1) for config in ("synthetic", "dynpose")]
    mixed = datasets.concatenate_datasets(parts).map(lambda row: {"depth": row["depth"][:]})
    assert Clips(mixed.take(1), columns="depth", size=(8, 8))[0]["depth"].shape == (7, 8, 8)
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        Clips(mixed.skip(1), columns="depth", size=(8, 8))


def test_our_visibility_follows_our_tracks_when_a_prediction_takes_their_name(sample):
    cases = load(sample, columns=["tracks", "tracks_visible"])
    swapped = cases.rename_column("tracks", "true").map(lambda row: {"tracks": array(row["true"][:] + 999, "tracks")})
    assert_same(*(crop(Clips(own)[0], 0, 0, 40, 60)["tracks_visible"] for own in (swapped, cases)))


def test_a_copy_of_a_clip_keeps_its_meanings(sample):
    clip = Clips(load(sample, columns="flow").rename_column("flow", "points"))[0]
    for copied in (clip.copy(), clip | {"note": "mine"}):
        assert_same(resize(copied, (8, 8))["points"], resize(clip, (8, 8))["points"])


@pytest.mark.parametrize("nest", [lambda value: {"x": value}, lambda value: [value, value]])
def test_arrays_inside_a_container_are_refused(sample, nest):
    def nested(row):
        return {"inner": nest(row["flow"])}

    with pytest.raises(TypeError, match="'inner' has lazy arrays inside"):
        load(sample, columns="flow").map(nested)
    cases = load(sample, streaming=True, columns="flow").map(nested)
    for refused in (lambda: Clips(cases, 3), lambda: flip(next(iter(cases)))):
        with pytest.raises(ValueError, match="'inner' is an array of unknown kind"):
            refused()


def test_another_stream_with_our_column_names_is_left_alone():
    rows = datasets.IterableDataset.from_generator(lambda: iter([{"case": "x", "time": np.arange(3)}]))
    assert datasets.concatenate_datasets([rows, rows]).features["time"] == datasets.List(datasets.Value("int64"))

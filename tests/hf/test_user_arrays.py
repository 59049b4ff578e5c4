"""`datasets4d.array`: a user's own values as columns."""

import gc
import pickle
import shutil
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from torch.utils.data import DataLoader

import datasets4d
from datasets4d import Clips, array, collate, crop, flip, resize
from datasets4d.formats import user_arrays
from tests.samples import assert_same, first, forked, run_python, stream

KINDS = {"video": "video", "flow": "flow", "disparity": "disparity", "dynamic_mask": "mask", "points": "points"}
KINDS |= {"tracks": "tracks", "tracks_visible": "visibility", "dinov3": "per_frame", "track_queries": "queries"}
KINDS |= {"c2w": "pose", "intrinsics": "intrinsics", "depth": "depth", "track_on_mask": "fixed"}


def large(seed=0, frames=12):
    return np.random.default_rng(seed).random((frames, 48, 64), np.float32)


@pytest.fixture
def cases(sample):
    return datasets4d.load_dataset(sample, "real", split="test", cases="a_full", columns=["flow", "num_frames"])


@given(st.data(), st.booleans())
def test_any_values_come_back_bit_for_bit(data, in_a_file):
    dtypes = hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.floating_dtypes()
    values = data.draw(hnp.arrays(dtypes, hnp.array_shapes(min_dims=1, max_dims=4, min_side=0)))
    values = data.draw(st.sampled_from([values, values.T, values[::-1]]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(user_arrays, "INLINE_BYTES", 0 if in_a_file else 1 << 20)
        stored = array(values, "fixed")
    want, values[...] = values.copy(), 0
    key = data.draw(hnp.basic_indices(want.shape))
    assert_same(stored[key], want[key])
    assert_same(pickle.loads(pickle.dumps(stored)), want)
    if in_a_file and want.size:
        assert_same(np.load(stored.reference.name), want)


def test_tensors():
    assert_same(array(torch.ones(2, 3, 4, requires_grad=True) * 2, "depth"), np.full((2, 3, 4), 2, "f4"))
    assert_same(array(torch.ones(2, 3, 4, dtype=torch.bfloat16), "depth"), np.ones((2, 3, 4), "f4"))


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("config", ["real", "synthetic", "vista4d"])
def test_a_users_column_is_treated_as_ours_of_its_kind(sample, config, streaming):
    cases = datasets4d.load_dataset(sample, config, split="test[:1]", streaming=streaming)
    ours = [name for name, value in first(sample, config).items() if name in KINDS and value is not None]
    cases = cases.map(lambda row: {f"my_{name}": array(row[name][:], KINDS[name]) for name in ours})
    columns = ours + [f"my_{name}" for name in ours]
    for size in (None, (20, 30)):
        clips = Clips(cases, 3, columns=columns, size=size, transform=lambda clip: flip(crop(clip, 1, 2, 15, 22)))
        batch = collate([clips[0], clips[1]])
        for name in ours:
            assert_same(batch[f"my_{name}"], batch[name])


def test_a_models_own_grid_covers_the_whole_picture(sample):
    row = first(sample, "real", columns=["video", "tracks"])  # 48 x 64
    flow, depth = np.tile(np.float16([2, 3]), (11, 12, 32, 1)), large()[:, :12, :32]
    tracks = array(row["tracks"][:] / np.float32([2, 4]), "tracks", grid=(12, 32))
    row |= {"my_flow": array(flow, "flow"), "my_depth": array(depth, "depth"), "my_tracks": tracks}
    clip = Clips([row], 3)[0]
    assert_same(flip(clip)["my_depth"], depth[:3, :, ::-1])
    for moved in (crop(flip(clip), 8, 4, 24, 32), crop(flip(resize(clip, (48, 64))), 8, 4, 24, 32)):
        assert_same(moved["my_depth"], depth[:3, :, ::-1].repeat(4, 1).repeat(2, 2)[:, 8:32, 4:36])
        assert_same(moved["my_flow"], np.tile(np.float16([-4, 12]), (2, 24, 32, 1)))
        np.testing.assert_allclose(moved["my_tracks"], moved["tracks"], atol=1e-4)


def test_other_axes_and_whole_numbers(sample):
    row = first(sample, "real", columns="flow")
    row["valid"] = array(np.ones((11, 48, 64), bool), "mask", axes="T-1 H W")
    row["K"] = array([[33, 0, 31], [0, 33, 25], [0, 0, 1]], "intrinsics", axes="3 3")
    row["xy"] = array(np.ones((12, 5, 2), int), "tracks", axes="T Q 2")
    clip = Clips([row], 3, size=(24, 32))[0]
    assert clip["valid"].shape == (2, 24, 32) and clip["K"][0].tolist() == [16.5, 0, 15.5]
    assert_same(clip["xy"], np.full((3, 5, 2), 0.5))


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((np.ones((2, 3, 4)), "deep"), {}, "no kind 'deep'.*depth"),
        ((np.ones((2, 2, 3, 4)), "flow"), {}, r"shape \(2, 2, 3, 4\).*flow \(T-1, H, W, 2\)"),
        ((np.ones((2, 3, 4, 2)), "flow"), {"axes": "T 2 H W"}, "cannot have the axes"),
        ((np.ones((2, 3, 4)), "depth"), {"grid": (3, 4)}, "needs none"),
        ((np.array(["a"]), "fixed"), {}, "numbers or booleans"),
    ],
)
def test_what_cannot_be_a_column_is_refused(arguments, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        array(*arguments, **options)


@pytest.mark.parametrize("columns", [["mine"], ["mine", "flow"]])
@pytest.mark.parametrize("kept", [["flow"], ["flow", "num_frames"]])
def test_a_length_that_does_not_fit_the_case_is_an_error(cases, columns, kept):
    mapped = cases.select_columns(kept).map(lambda row: {"mine": array(large(frames=11), "depth")})
    with pytest.raises(ValueError, match=r"different lengths.*'mine': 11"):
        Clips(mapped, 3, columns=columns)


@pytest.mark.parametrize("streaming", [True, False])
def test_neither_rows_nor_clips_hold_the_pixels(sample, streaming):
    cases = datasets4d.load_dataset(sample, "real", split="test[:1]", streaming=streaming, columns="flow")
    cases = cases.map(lambda row: {"mine": array(large(), "depth"), "flow": row["flow"][:]})
    clips = Clips(cases, 3)
    pickled = pickle.dumps(clips)
    assert len(pickled) < 5000 and (streaming or cases.data.nbytes < 5000)
    assert_same(pickle.loads(pickled)[1]["mine"], large()[3:6])


def test_a_streams_arrays_leave_no_files_behind(sample):
    rows = stream(sample, "real").map(lambda row: {"mine": array(large(), "depth")})
    files = [Path(row["mine"].reference.name) for row in datasets.concatenate_datasets([rows, rows])]
    gc.collect()
    assert len(files) == 8 and not any(file.exists() for file in files)


SAVE = """
import sys, datasets, multiprocess, numpy as np, datasets4d
def predict(row, number):
    import numpy as np, datasets4d
    return {"mine": datasets4d.array(np.full((row["num_frames"], 100, 100), number, "f4"), "depth")}
if __name__ == "__main__":
    multiprocess.set_start_method(sys.argv[3])
    cases = datasets4d.load_dataset(sys.argv[1], "real", split="test").map(predict, with_indices=True, num_proc=2)
    datasets.DatasetDict(test=cases, batched=cases.select_columns("mine").batch(2)).save_to_disk(sys.argv[2])
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_saved_dataset_has_its_own_copy_and_the_program_leaves_none(sample, tmp_path, method):
    (tmp_path / "save.py").write_text(SAVE)
    (tmp_path / "tmp").mkdir()
    run_python(tmp_path / "save.py", sample, tmp_path / "saved", method, env={"TMPDIR": str(tmp_path / "tmp")})
    assert not list((tmp_path / "tmp").glob("datasets4d*"))
    moved = datasets4d.load_from_disk(shutil.move(tmp_path / "saved", tmp_path / "moved"))
    assert [row["mine"][-1].max() for row in moved["test"]] == [0, 1, 2, 3]
    assert moved["batched"][1]["mine"][0][0].max() == 2
    assert_same(Clips(moved["test"].take(2), 9, columns="mine", size=(4, 4))[1]["mine"], np.ones((9, 4, 4), "f4"))


def test_saving_again_copies_what_is_needed_and_removes_the_rest(cases, tmp_path):
    for seed in (1, 2):
        cases.map(lambda row, seed=seed: {"mine": array(large(seed), "depth")}).save_to_disk(tmp_path / "one")
    assert len(list(tmp_path.rglob("*.npy"))) == 1
    datasets4d.load_from_disk(tmp_path / "one").save_to_disk(tmp_path / "two")
    shutil.rmtree(tmp_path / "one")
    assert_same(datasets.load_from_disk(tmp_path / "two")[0]["mine"], large(2))


CACHED = """
import sys, datasets, numpy as np, datasets4d
def predict(row):
    print("computed")
    return {"mine": datasets4d.array(np.ones((12, 100, 100)), "depth")}
def rows():
    yield from datasets4d.load_from_disk(sys.argv[1]).map(predict, load_from_cache_file=False)
for cases in (datasets4d.load_from_disk(sys.argv[1]).map(predict), datasets.Dataset.from_generator(rows)):
    print(cases[0]["mine"][3].sum(), len(cases[0]["flow"][:]))
"""


def test_a_cached_result_still_has_its_arrays_in_the_next_run(cases, tmp_path):
    cases.save_to_disk(tmp_path / "saved")
    runs = [run_python("-c", CACHED, tmp_path / "saved").splitlines() for _ in range(2)]
    assert runs == [["computed"] * 2 + ["10000.0 11"] * 2, ["10000.0 11"] * 2]


def test_parquet_would_lose_them_and_is_refused(cases, tmp_path):
    with pytest.raises(ValueError, match=r"'mine' holds arrays in temporary files.*save_to_disk"):
        cases.map(lambda row: {"mine": array(large(), "depth")}).to_parquet(tmp_path / "rows.parquet")


def test_a_workers_rows_leave_no_files_behind(sample):
    rows = stream(sample, "real", columns="flow").map(lambda row: {"mine": array(large(), "depth")})
    held = array(large(), "depth")
    folder = Path(held.reference.source)
    before = set(folder.iterdir())
    for row in DataLoader(rows, batch_size=None, **forked(1)):
        assert_same(row["mine"], large())
    del row
    gc.collect()
    assert set(folder.iterdir()) <= before


def test_saving_over_a_dataset_leaves_its_cached_results_whole(cases, tmp_path):
    def predict(row):
        return {"mine": datasets4d.array(np.ones((12, 48, 64)), "depth")}

    for _ in range(2):
        cases.save_to_disk(tmp_path)
        assert datasets4d.load_from_disk(tmp_path).map(predict)[0]["mine"][:].all()

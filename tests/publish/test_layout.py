"""What a package's Parquet files hold, and in which form."""

import json
import shutil

import datasets
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets4d
from datasets4d import DataError
from datasets4d.cli import main
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.sets.estimates import ESTIMATES
from datasets4d.sets.geo4d.columns import COLUMNS
from datasets4d.sets.package.lists import as_lists, list_type, with_references
from tests.samples import CONFIGS, assert_same, assert_same_rows, edit_json, first, run_python, stream, write_case


def with_our_features(package, config, streaming=True):
    features = datasets4d.features(config)
    return datasets.load_dataset(str(package), config, split="test", streaming=streaming, features=features)


@pytest.mark.parametrize("config", CONFIGS)
def test_the_case_and_its_previews_come_first_and_no_column_is_empty(package, sample, config):
    table, want = pq.read_table(package / "data" / config), list(stream(sample, config))
    previews = [name for name in table.column_names if name.startswith("preview_")]
    held = [name for name in want[0] if any(row[name] is not None for row in want)]
    assert table.column_names == ["case", *previews, *held[1:]] and previews[0] == "preview_clip"
    assert all(column.null_count < len(table) for column in table.columns)
    assert list(first(package, config)) == list(want[0])


def test_parts_have_the_same_columns_also_after_a_case_brings_a_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr(ESTIMATES, "rows_per_part", 1)
    source, out = tmp_path / "source", tmp_path / "out"
    write_case(source, "real", "a", 3, 8, 8)
    for has_video in (False, True):
        write_case(source, "real", "b", 3, 8, 8, media=has_video)
        assert main(["build", str(out), str(source), "--local"]) == 0
        one, other = map(pq.read_schema, out.glob("data/real/*"))
        assert one == other and ("video" in one.names) == ("preview_video" in one.names) == has_video
        assert_same_rows(stream(out, "real"), stream(source, "real"))


def test_pandas_and_duckdb_read_cameras_and_times(package, sample):
    want, table = list(stream(sample, "camxtime")), pd.read_parquet(package / "data/camxtime")
    query = "select target_c2w, intrinsics, target_time, c2w[3][1][4] from read_parquet(?)"
    selected = duckdb.execute(query, [str(package / "data/camxtime/*.parquet")]).fetchall()
    for row, own, (*lists, x) in zip(want, table.itertuples(), selected, strict=True):
        assert_same([np.stack(matrix) for matrix in own.target_c2w], row["target_c2w"])
        for name, values in zip(("target_c2w", "intrinsics", "target_time"), lists):
            assert_same(values, row[name])
        assert x == row["c2w"][2, 0, 3]


def test_datasets_3_reads_it(package, sample, datasets36):
    script = "import sys, datasets, datasets4d.hf; "  # without our patch, datasets 3.6 does not run on Python 3.14
    script += "row = datasets.load_dataset(sys.argv[1], 'dynpose', split='test')[0]; "
    script += "print(len(row['c2w']), row['preview_clip']['path'])"
    assert run_python("-c", script, package, env=datasets36).split() == ["13", "preview_clip.mp4"]


@pytest.mark.parametrize("route", ["ours", "one column at a time", "features", "features, not streamed"])
def test_listed_cameras_keep_their_grid_and_times(package, sample, hub, route):
    names = ["c2w", "intrinsics", "time", "target_c2w", "target_intrinsics"]
    want = list(stream(sample, "camxtime"))
    for name in names:
        if route.startswith("features"):
            rows = with_our_features(package, "camxtime", route == "features")
        else:
            rows = stream(package, "camxtime", columns=None if route == "ours" else name)
        for mine, theirs in zip(rows, want, strict=True):
            assert_same(mine[name], theirs[name])
            assert (mine[name].meaning, mine[name].reference.times) == (
                theirs[name].meaning,
                theirs[name].reference.times,
            )


def test_rows_with_previews_make_batches(package, sample, hub):
    clips = datasets4d.Clips(with_our_features(package, "camxtime"), 3, size=(8, 12))
    want = datasets4d.Clips(stream(sample, "camxtime"), 3, size=(8, 12))
    got, wanted = (datasets4d.collate([own[0], own[20]]) for own in (clips, want))
    for name in ("video", "c2w", "target_intrinsics"):
        assert_same(got[name], wanted[name])


@given(st.sampled_from(["c2w", "intrinsics", "time"]), st.lists(st.none() | st.integers(0, 300)), st.integers(0, 2))
def test_lists_come_back_bit_for_bit(name, lengths, skipped):
    column, rng = COLUMNS[name], np.random.default_rng(0)
    widths = [int(axis) for axis in column.meaning.axes[1:]]
    arrays = [
        None if length is None else rng.integers(-(2**63), 2**63, (length, *widths)).view(column.dtype)
        for length in [*lengths, 1, 2]
    ]
    table = pa.table({name: as_lists(arrays, list_type(column))}).slice(skipped)
    for struct, want in zip(with_references(table, [column], "")[name].to_pylist(), arrays[skipped:], strict=True):
        assert_same(struct and LazyArray(Reference.from_struct(struct)), want)


@pytest.mark.parametrize(
    "c2w", [[[[0.0] * 4] * 3], [[[0.0] * 5] * 4], [[[0.0] * 3 + [None]] * 4], [None], [[0.0] * 4], [[["0"] * 4] * 4], 7]
)
def test_lists_that_are_no_cameras_are_refused(package, tmp_path, c2w):
    (path,) = shutil.copytree(package, tmp_path / "bad").glob("data/vista4d/*")
    table = pq.read_table(path)
    pq.write_table(table.drop_columns("c2w").append_column("c2w", pa.array([c2w] * len(table))), path)
    with pytest.raises(DataError, match=rf"{path.name}: the column 'c2w' does not hold"):
        first(tmp_path / "bad", "vista4d")


def test_info_on_a_package_is_its_sources_and_fetches_no_table(package, sample, hub, capsys):
    def info(source):
        hub.reset()
        assert main(["info", source, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["configs"]

    assert info(hub.publish(sample)) == info(hub.publish(package))
    assert not any(entry["path"].endswith(".parquet") for entry in hub.log)


@pytest.mark.parametrize("change", [{"sizes": [[1]]}, {"file_bytes": "many"}, {"columns": {"c2w": {}}}, {"frames": 3}])
def test_a_damaged_summary_is_an_error_that_names_the_index(package, tmp_path, capsys, change):
    index = shutil.copytree(package, tmp_path / "bad") / "datasets4d.json"
    edit_json(index, lambda stored: stored["summaries"]["real"].update(change))
    assert main(["info", str(index.parent)]) == 1
    assert f"{index}: not the index of a hub package" in capsys.readouterr().err

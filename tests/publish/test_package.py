import errno
import pickle
import shutil

import datasets
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard

import datasets4d
from datasets4d import DataError
from datasets4d.cli import main
from datasets4d.cli.demo.writers import write_mp4
from datasets4d.sets.estimates import ESTIMATES
from datasets4d.sets.estimates.facts import VIDEO_REPOS
from datasets4d.viz.moving import FRAMES
from tests.samples import (
    CONFIGS,
    assert_same,
    assert_same_rows,
    edit_json,
    first,
    moving_frames,
    run_python,
    stream,
    write_case,
)


def run_build(*arguments):
    return main(["build", *map(str, arguments)])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stock(package, config, **options):
    return datasets.load_dataset(str(package), config, split="test", streaming=True, **options)


@pytest.mark.parametrize("config", CONFIGS)
def test_the_routes_agree_on_every_column(package, sample, hub, config):
    want = list(stream(sample, config))
    for place in (package, hub.publish(package)):
        assert_same_rows(stream(place, config), want)
        assert_same_rows(stock(place, config, features=datasets4d.features(config)), want)
    assert_same_rows(datasets4d.load_dataset(place, config, split="test"), want)


def test_stock_datasets_needs_nothing_of_ours(package, sample, hub, tmp_path):
    script = """
import pickle, sys, datasets
datasets.config.USE_PARQUET_EXPORT = False
found = [list(datasets.load_dataset(place, config, split="test", streaming=place != sys.argv[2]))
         for config in sys.argv[4:] for place in (sys.argv[2], sys.argv[3], sys.argv[2] + "/")]
assert not {"datasets4d", "torchcodec"} & sys.modules.keys()
pickle.dump(found, open(sys.argv[1], "wb"))
"""
    run_python("-c", script, tmp_path / "out", package, hub.publish(package), *CONFIGS)
    for config, rows in zip(np.repeat(CONFIGS, 3), pickle.loads((tmp_path / "out").read_bytes()), strict=True):
        want = list(stream(sample, config))
        assert [row["case"] for row in rows] == [row["case"] for row in want]
        assert rows[0]["video"]["shape"] == list(want[0]["video"].shape)
        assert max(rows[0]["preview_flow" if "flow" in want[0] else "preview_cameras"].size) == 288
        for name in [name for name in ("c2w", "time") if want[0].get(name) is not None]:
            assert type(rows[0][name]) is list
            assert_same(rows[0][name], want[0][name])
        assert rows[0]["preview_clip"]["bytes"][4:8] == b"ftyp"


def test_the_first_flow_frame_is_one_ranged_read(sample, hub, tmp_path):
    run_build(tmp_path, sample, "--repo", hub.publish(sample), "--config", "real")
    flow = first(hub.publish(tmp_path), "real")["flow"]
    hub.reset()
    flow[0]
    assert [(entry["kind"], entry["bytes"]) for entry in hub.log] == [
        ("resolve", 0),
        ("cdn", flow.reference.lengths[0]),
    ]


def test_pyarrow_duckdb_and_the_hub_client_read_it(package):
    card = DatasetCard.load(package / "README.md").data
    assert [config["config_name"] for config in card.configs] == CONFIGS
    for config, info in zip(card.configs, card.dataset_info):
        paths = [str(package / path) for path in config["data_files"][0]["path"]]
        assert pq.read_table(paths).num_rows == info["splits"][0]["num_examples"]
        assert b"LazyArray" not in pq.read_schema(paths[0]).metadata[b"huggingface"]
        assert pq.read_metadata(paths[0]).row_group(0).column(0).has_offset_index
        assert duckdb.execute("select video.shape[4] from read_parquet(?) limit 1", [paths]).fetchall() == [(3,)]


def test_a_copy_builds_a_package_that_leaks_nothing(editable, sample, hub, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    official = tmp_path / "official"
    shutil.copytree(sample / "videos", official / "videos", ignore=shutil.ignore_patterns("wisa*", "B_*"))
    own = tmp_path / "own"  # where the authors' script has rebuilt a video that may not be redistributed
    shutil.copytree(official, own)
    shutil.move(editable / "videos/wisa_80k_06_pouring_red_wine.mp4", own / "videos")
    shutil.rmtree(editable / "videos")
    assert run_build(tmp_path / "out", editable, own) == 1
    assert "--repo" in capsys.readouterr().err and not (tmp_path / "out").exists()
    repos = ["--repo", hub.publish(editable), "--repo", hub.publish(official, VIDEO_REPOS["real"])]
    assert run_build(tmp_path / "out", editable, own, *repos) == 0
    assert "wisa_80k_06" in capsys.readouterr().err
    shown = {
        row["case"]: (row["preview_video"] is not None, row["video"] is not None)
        for row in stock(tmp_path / "out", "real")
    }
    assert (shown["a_full"], shown["wisa_80k_06_pouring_red_wine"]) == ((True, True), (False, False))
    texts = [
        str(pq.read_table(tmp_path / "out" / path).to_pylist() if path.suffix == ".parquet" else data)
        for path, data in contents(tmp_path / "out").items()
    ]
    assert not any(secret in text for text in texts for secret in (str(tmp_path), "hf_secret", "127.0.0.1"))
    assert_same_rows(stream(tmp_path / "out", "real", cases="a_full"), stream(sample, "real", cases="a_full"))


def test_real_videos_in_another_repo_are_not_drawn(package, sample, hub, tmp_path, editable):
    write_mp4(editable / "videos/a_full.mp4", 255 - moving_frames(12, 48, 64))
    assert run_build(tmp_path / "out", hub.publish(editable), "--config", "real") == 0
    rows = [next(iter(stock(place, "real"))) for place in (package, tmp_path / "out")]
    assert "preview_video" not in rows[0]
    assert_same(rows[0]["preview_tracks"], rows[1]["preview_tracks"])
    assert rows[0]["preview_clip"] == rows[1]["preview_clip"]


def test_a_copy_that_differs_from_its_repo_is_refused(editable, sample, hub, tmp_path, capsys):
    write_case(editable, "real", "b_odd", 5, 23, 37)
    assert run_build(tmp_path / "out", editable, "--repo", hub.publish(sample)) == 1
    assert "b_odd/flow.h5" in capsys.readouterr().err


def test_root_reads_a_local_copy(package, editable, sample, hub):
    for config in ("real", "dycheck"):
        assert_same_rows(stream(package, config, root=editable), stream(sample, config))
        assert_same_rows(
            stock(package, config, features=datasets4d.features(config, root=editable)), stream(sample, config)
        )
    assert not hub.log
    write_case(editable, "real", "a_full", 12, 48, 64, seed=9)
    with pytest.raises(DataError, match=r"flow\.h5: the file (has changed|is truncated)"):
        first(package, "real", root=editable)["flow"][0]


def with_flow(package, folder, **fields):
    shutil.copytree(package, folder)
    (path,) = folder.glob("data/real/*.parquet")
    table = pq.read_table(path)
    pq.write_table(
        pa.Table.from_pylist([row | {"flow": row["flow"] | fields} for row in table.to_pylist()], table.schema), path
    )
    return folder


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"source": "/tmp"}, "does not point to a Hub"),
        ({"source": "http://127.0.0.1:9/x"}, "does not point to a Hub"),
        ({"source": "hf://datasets/a/b@main"}, "does not point to a Hub"),
        ({"path": "../../../../x"}, "leaves its source"),
        ({"version": 99}, "version 99.*Upgrade"),
        ({"shape": [11, 1 << 20, 1 << 20, 2]}, "the limit is"),
        ({"dtype": "object"}, "not a dtype"),
        ({"lengths": [1 << 40] * 11}, "is corrupt|has changed"),  # the second, if the file has been downloaded
    ],
)
def test_a_bad_reference_from_the_hub_is_refused(package, hub, tmp_path, fields, cause):
    repo = hub.publish(with_flow(package, tmp_path / "bad", **fields))
    for rows in (stream(repo, "real"), stock(repo, "real", features=datasets4d.features("real"))):
        with pytest.raises(DataError, match=cause):
            next(iter(rows))["flow"][0]


def test_a_local_package_opens_only_where_it_is(sample, hub, tmp_path):
    out = tmp_path / "out"
    assert run_build(out, sample, "--local", "--config", "real") == 0
    assert_same_rows(stream(out, "real"), stream(sample, "real"))
    with pytest.raises(DataError, match="does not point to a Hub"):
        first(hub.publish(out), "real")
    edit_json(out / "datasets4d.json", lambda index: index.update(version=3))
    with pytest.raises(DataError, match=r"version 3.*Upgrade"):
        stream(out, "real")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
def test_a_stopped_build_loses_nothing_and_resumes_to_the_same_bytes(editable, tmp_path, monkeypatch, capsys, fault):
    monkeypatch.setattr(ESTIMATES, "rows_per_part", 1)
    arguments, out, written = (editable, "--local", "--config", "real", "--config", "vista4d"), tmp_path / "out", []
    run_build(out, *arguments)
    (out / "notes.txt").write_text("mine")
    before, write = contents(out), pq.write_table
    for case in ("b_odd", "c_one"):
        write_case(editable, "real", case, 3, 8, 8)

    def failing(table, stream, *args, **options):
        written.append(table["case"][0].as_py())
        write(table, stream, *args, **options)
        if len(written) == 2:
            raise fault

    monkeypatch.setattr(pq, "write_table", failing)
    assert run_build(out, *arguments) == (1 if isinstance(fault, OSError) else 130)
    assert not isinstance(fault, OSError) or f"No space left on device: '{out}/data/real" in capsys.readouterr().err
    assert before.items() <= contents(out).items() and len(contents(out)) == len(before) + 1
    assert run_build(out, *arguments) == 0 and written == ["b_odd", "c_one", "c_one"]
    run_build(tmp_path / "fresh", *arguments)
    (out / "notes.txt").unlink()
    assert contents(out) == contents(tmp_path / "fresh")


def test_someones_readme_is_not_replaced(sample, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert run_build(tmp_path, sample, "--local") == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_build_reads_only_the_frames_that_it_draws(hub, tmp_path):
    folder = write_case(tmp_path / "source", "real", "a", 60, 96, 128)
    assert run_build(tmp_path / "out", hub.publish(tmp_path / "source")) == 0
    fetched = sum(entry["bytes"] for entry in hub.log if "flow.h5" in entry["path"])
    assert fetched < (folder / "flow.h5").stat().st_size * (FRAMES + 2) / 59


def test_a_build_drops_no_case_or_config_and_hides_no_source(editable, tmp_path):
    write_case(tmp_path / "one", "real", "z", 2, 4, 4)
    assert run_build(tmp_path / "out", tmp_path / "one", editable, "--local") == 0
    assert len(list(stream(tmp_path / "out", "real"))) == 5
    assert run_build(tmp_path / "out", editable, "--local", "--config", "real") == 1
    assert run_build(editable, editable, "--local") == 1


def test_downloaded_files_give_the_same_package(sample, hub, tmp_path):
    repo = hub.publish(sample)
    run_build(tmp_path / "streamed", repo, "--config", "real")
    datasets4d.load_dataset(repo, "real")
    run_build(tmp_path / "downloaded", repo, "--config", "real")
    assert contents(tmp_path / "streamed") == contents(tmp_path / "downloaded")

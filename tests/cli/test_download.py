import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from datasets4d import load_dataset
from datasets4d.cli import main
from datasets4d.io.locks import sole_holder
from datasets4d.sets.checkout.download import LOCK
from datasets4d.sets.estimates.facts import REPO, VIDEO_REPOS
from tests.extract.worlds import liquid_world, make_world, pack, quad
from tests.samples import assert_same

FLOW = "data/real/a_full/estimates/flow.h5"


def download(source, *arguments, into):
    return main(["download", str(source), *map(str, arguments), "--into", str(into)])


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def a_full(sample):
    """The benchmark's layout, written out by hand."""
    wanted = {f"data/real/a_full/estimates/{name}": data for name, data in files(sample / "real/a_full").items()}
    wanted["cases/real/a_full/reference.mp4"] = (sample / "videos/a_full.mp4").read_bytes()
    wanted["data/real/a_full/annotation/dynamic_mask.npz"] = (
        sample / "annotations/a_full/dynamic_mask.npz"
    ).read_bytes()
    return wanted


def fetched(hub):
    log, hub.log = hub.log, []
    return sum(entry["bytes"] for entry in log if entry["kind"] == "cdn")


def test_just_the_chosen_cases_go_where_the_scorer_reads_them(source, sample, hub, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("datasets4d.io.copying.PIECE_BYTES", 1 << 14)
    into, wanted = tmp_path / "new/checkout", a_full(sample)
    size = f"{sum(map(len, wanted.values())) / 1000:.1f} kB"
    assert download(source, "real", "a_*", "--dry-run", into=into) == 0
    assert capsys.readouterr().out.startswith(f"real: 1 case, 9 files, {size}\n{size} left")
    assert not into.exists() and not fetched(hub)
    assert download(source, "real", "a_*", into=into) == 0 and files(into) == wanted
    assert fetched(hub) in (0, sum(map(len, wanted.values())))
    assert download(source, "real", "a_full", into=into) == 0 and files(into) == wanted
    assert "0 B left" in capsys.readouterr().out and not fetched(hub)
    (copied,), (original,) = (load_dataset(own, "real", split="test", cases="a_full") for own in (into, sample))
    assert_same(copied["video"][:], original["video"][:])


def test_from_a_package(package, sample, hub, tmp_path):
    for number, arguments in enumerate([[package], [hub.publish(package)], [package, "--root", sample]]):
        assert download(*arguments, "real", "a_full", into=tmp_path / str(number)) == 0
        assert files(tmp_path / str(number)) == a_full(sample)


def test_the_authors_repos_are_joined(sample, editable, hub, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(hub, "main", dict(hub.main))
    for config, folders in {"real": ["videos", "annotations"], "synthetic": []}.items():
        (repo := tmp_path / config).mkdir()
        for name in folders:
            shutil.move(editable / name, repo)
    pack(liquid_world(tmp_path / "world"), tmp_path / "synthetic/worlds/B_02.h5")
    for folder, repo in [(editable, REPO), *((tmp_path / config, repo) for config, repo in VIDEO_REPOS.items())]:
        hub.publish(folder, repo)
    assert download(REPO, "real", "a_full", "b_odd", into=tmp_path / "out") == 0
    assert a_full(sample).items() < files(tmp_path / "out").items()
    assert "No source has the reference.mp4 of: b_odd" in capsys.readouterr().err
    assert download(REPO, "synthetic", "B_02", into=tmp_path / "out") == 0
    assert (tmp_path / "out/data/synthetic/B_02/world/meshes/2.npz").is_file()


def test_a_users_own_file_is_kept(source, sample, tmp_path, capsys):
    wanted = a_full(sample)
    own = {FLOW: wanted[FLOW][:-1] + bytes([wanted[FLOW][-1] ^ 1]), "cases/real/a_full/reference.mp4": b"rebuilt"}
    for path, data in own.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_bytes(data)
    assert download(source, "real", "a_full", into=tmp_path) == 1 and files(tmp_path) == wanted | own
    assert capsys.readouterr().err.count("--overwrite replaces it") == 2
    assert download(source, "real", "a_full", "--overwrite", into=tmp_path) == 0 and files(tmp_path) == wanted


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_file_is_resumed(damaged, sample, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets4d.io.copying.PIECE_BYTES", 1 << 15)
    monkeypatch.setattr("datasets4d.io.copying.PIECES_AHEAD", 1)  # so that no request outlasts the first run
    monkeypatch.setattr("datasets4d.sets.checkout.download.AT_ONCE", 1)
    repo, wanted = hub.publish(sample), a_full(sample)

    def fail_after_one_piece(request):
        if request.kind == "cdn" and request.name.endswith("flow.h5") and "=0-" not in request.headers["Range"]:
            request.reply(503)

    hub.hook = fail_after_one_piece
    assert download(repo, "real", "a_full", into=tmp_path) == 1
    (partial,) = tmp_path.rglob("*.partial")
    there = {path: data for path, data in files(tmp_path).items() if path in wanted}
    assert FLOW not in there and there.items() < wanted.items() and partial.stat().st_size == 1 << 15
    if damaged:
        partial.write_bytes(bytes(1 << 15))
    hub.hook = None
    fetched(hub)
    assert download(repo, "real", "a_full", into=tmp_path) == 0 and files(tmp_path) == wanted
    left = sum(len(wanted[path]) for path in wanted.keys() - there.keys()) - (1 << 15)
    assert fetched(hub) == left + damaged * len(wanted[FLOW])


def test_a_faulty_file_costs_only_itself(editable, sample, hub, tmp_path, capsys):
    wanted, flow = a_full(sample), editable / "real/a_full/flow.h5"
    del wanted[FLOW]
    repo = hub.publish(editable)
    assert download(repo, "real", "a_full", "--dry-run", into=tmp_path) == 0
    flow.write_bytes(bytes(flow.stat().st_size))  # after the Hub has listed its hash
    hub.faults.extend([503, "drop", "short"])
    assert download(repo, "real", "a_full", into=tmp_path / "hub") == 1 and files(tmp_path / "hub") == wanted
    assert "flow.h5: its bytes do not have the hash" in capsys.readouterr().err
    flow.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert download(editable, "real", "a_full", into=tmp_path / "disk") == 1 and files(tmp_path / "disk") == wanted
    assert "flow.h5: this is a Git LFS pointer" in capsys.readouterr().err


def world_contents(folder):
    def content(path, data):
        arrays = np.load(folder / path).items() if path.endswith(".npz") else None
        return data if arrays is None else {key: (own.dtype, own.shape, own.tobytes()) for key, own in arrays}

    return {path: content(path, data) for path, data in files(folder).items()}


@pytest.mark.parametrize("route", ["folder", "hub", "package"])
def test_worlds_arrive_as_folders(route, hub, tmp_path, capsys):
    root, into = tmp_path / "source", tmp_path / "out"
    worlds = {
        "packed": liquid_world(tmp_path / "liquid"),
        "packed_still": make_world(tmp_path / "still", 2, {1: [quad(2)] * 2}),
        "plain": make_world(root / "synthetic/plain/world", 2, {7: [quad(3)] * 2}),
    }
    (worlds["packed"] / "solver").mkdir()
    (worlds["packed"] / "solver/manifest.json").write_text('{"liquid_ids": [2]}')
    for case in ("packed", "packed_still"):
        pack(worlds[case], root / f"worlds/{case}.h5")
    source = root if route == "folder" else hub.publish(root)
    if route == "package":
        assert main(["build", str(tmp_path / "package"), source]) == 0
        source = tmp_path / "package"

    assert download(source, "synthetic", into=into) == 0
    for case, world in worlds.items():
        assert world_contents(into / f"data/synthetic/{case}/world") == world_contents(world)
        assert (into / f"data/synthetic/{case}/world/dynamics").is_dir()
        assert (into / f"cases/synthetic/{case}/reference.mp4").read_bytes() == (world / "render.mp4").read_bytes()
    assert not list(into.rglob("*.partial"))
    capsys.readouterr()
    assert download(source, "synthetic", into=into) == 0 and "0 B left" in capsys.readouterr().out

    # A world that another program unpacked is no conflict, a lost file comes back, and an edited one is kept.
    unpacked = into / "data/synthetic/packed/world"
    shutil.copytree(worlds["packed"], unpacked, dirs_exist_ok=True)
    (unpacked / "meshes/1.npz").unlink()
    assert download(source, "synthetic", into=into) == 0
    for case in ("packed", "plain"):
        (into / f"data/synthetic/{case}/world/camera.json").write_text("{}")
    assert download(source, "synthetic", into=into) == 1 and (unpacked / "camera.json").read_text() == "{}"
    assert capsys.readouterr().err.count("camera.json: kept") == 2
    assert download(source, "synthetic", "--overwrite", into=into) == 0
    assert world_contents(unpacked) == world_contents(worlds["packed"])


def test_the_reference_worlds_unpack_to_their_folders(shared, tmp_path):
    assert download(shared / "conformance/packed", "synthetic", into=tmp_path) == 0
    for case in ("lifetimes", "liquid"):
        world = f"data/synthetic/{case}/world"
        assert world_contents(tmp_path / world) == world_contents(shared / "conformance" / world)


def test_a_faulty_world_does_not_appear(tmp_path, capsys):
    root = tmp_path / "source"
    world = liquid_world(root / "synthetic/plain/world")
    with h5py.File(pack(world, root / "worlds/looped.h5"), "a") as packed:
        packed["solver/again"] = packed.create_group("solver")
    (world / "meshes/3.npz").symlink_to("nowhere")
    assert download(root, "synthetic", into=tmp_path / "out") == 1
    errors = capsys.readouterr().err
    assert "worlds/looped.h5/solver/again" in errors and "3.npz: the file is missing" in errors
    assert not list(tmp_path.glob("out/data/synthetic/*/world"))
    (world / "meshes/3.npz").unlink()
    assert download(root, "synthetic", "plain", into=tmp_path / "out") == 0
    assert files(tmp_path / "out/data/synthetic/plain/world") == files(world)


def test_what_is_refused(sample, tmp_path, capsys):
    for arguments, into, message in [
        (["real", "typo"], tmp_path, "no case 'typo'"),
        (["dycheck"], tmp_path, "no benchmark checkout"),
        (["real"], sample / "videos/a_full.mp4", "must be a folder"),
    ]:
        assert download(sample, *arguments, into=into) == 1 and message in capsys.readouterr().err
    with sole_holder(tmp_path / LOCK, OSError()):
        assert download(sample, "real", into=tmp_path) == 1 and "another download" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_packages_case_stays_in_the_checkout(package, tmp_path, capsys):
    copy = shutil.copytree(package, tmp_path / "package")
    (part,) = copy.glob("data/real/*.parquet")
    table = pq.read_table(part)
    names = [name.replace("a_full", "../../../up") for name in table["case"].to_pylist()]
    pq.write_table(table.set_column(table.column_names.index("case"), "case", [names]), part)
    index = copy / "datasets4d.json"
    index.write_text(index.read_text().replace("a_full", "../../../up"))
    assert download(copy, "real", into=tmp_path / "out") == 1 and "../../../up" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["package"]

"""The command: where it reads and writes, and what is left when it is stopped."""

import errno
import io
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import datasets4d
from datasets4d.cli.extract import main
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.render.zbuffer import ZBuffer
from datasets4d.extract.write import output, writer
from tests.extract.worlds import FILES, SCRIPT, contents, liquid_world, pack

CASES = ("A_01", "B_01", "B_02")

# The command, which signals itself in the middle of its second case.
STOPPED = """
import itertools, os, sys
from datasets4d.cli import extract as command
from datasets4d.extract.write import writer
write, count = writer.FrameFile.write, itertools.count()
def write_or_stop(*arguments):
    write(*arguments)
    if next(count) == 9:
        os.kill(os.getpid(), int(sys.argv[1]))
writer.FrameFile.write = write_or_stop
sys.exit(command.main(sys.argv[2:]))
"""


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Enters a checkout of the benchmark with three cases, and gives what `synthetic/` should come to hold."""
    monkeypatch.chdir(tmp_path)
    for frames, case in zip((3, 12, 4), CASES):
        extract_world(liquid_world(Path("data/synthetic", case, "world"), frames), Path("expected", case))
    return contents(Path("expected"))


def written():
    return contents(Path("synthetic"))


def only(files, *cases):
    return {path: data for path, data in files.items() if path.startswith(cases)}


def earlier_results(case):
    """A case's folder with three files that differ from ours, and one that is none of our business."""
    Path("synthetic", case).mkdir(parents=True)
    for name in (*FILES, "semantic_dinov3.npz"):
        Path("synthetic", case, name).write_text(f"earlier {name}")
    return only(written(), case)


def test_no_arguments_writes_every_case_and_imports_neither_torch_nor_datasets(expected):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", SCRIPT, "--device=cpu"], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert written() == expected
    assert "Device: cpu" in result.stdout
    assert "3.0/3 cases" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"numba", "torch", "datasets", "huggingface_hub"} == {"numba"}


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", SCRIPT, "--help"], capture_output=True, text=True)
    assert "--overwrite" in result.stdout
    assert "numpy" not in result.stderr


def test_cases_are_chosen_by_name_or_pattern(expected):
    assert main(["B_01", "--out", "gt", "--device=cpu"]) == 0
    assert contents(Path("gt")) == only(expected, "B_01")
    assert main(["B_*", "--device=cpu"]) == 0
    assert written() == only(expected, "B_")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["C_01"], "There is no case 'C_01'. Choose from: A_01, B_01, B_02"),
        (["../synthetic/A_01"], "There is no case"),
        (["--data", "nowhere"], "nowhere: is not a folder"),
        (["--data", "data/nowhere"], "data/nowhere: is not a folder"),
        (["--data", "expected"], "holds neither synthetic/<case>/world/ nor worlds/<case>.h5"),
        (["--out", "data/synthetic/A_01/world/camera.json"], "Not a directory"),
    ],
)
def test_a_mistaken_argument_is_explained(expected, capsys, arguments, message):
    assert main([*arguments, "--device=cpu"]) == 1
    assert message in capsys.readouterr().err
    assert written() == {}


def test_a_packed_name_cannot_leave_the_output_folder(expected):
    for name in ("A_01", "..", "."):
        pack(Path("data/synthetic/A_01/world"), Path(f"packed/worlds/{name}.h5"))
    assert main(["--data", "packed", "--out", "synthetic/inner", "--device=cpu"]) == 0
    assert written() == {"inner": None} | {f"inner/{path}": data for path, data in only(expected, "A_01").items()}


def test_only_the_chosen_worlds_are_fetched_from_the_hub(expected, hub, capsys):
    for case in CASES:
        pack(Path("data/synthetic", case, "world"), Path(f"repo/worlds/{case}.h5"))
    repo = hub.publish("repo")
    assert main(["B_01", "--data", repo, "--device=cpu"]) == 0
    assert written() == only(expected, "B_01")
    assert {path.name for path in Path(os.environ["HF_HUB_CACHE"]).glob(f"*{repo[5:]}/**/*.h5")} == {"B_01.h5"}

    assert main(["--data", "test/absent", "--device=cpu"]) == 1
    assert "test/absent" in capsys.readouterr().err


def test_the_synthetic_config_loads_the_output_and_not_a_case_in_the_making(expected):
    main(["--device=cpu"])
    Path("synthetic/B_02").rename("synthetic/.B_02.partial")
    rows = list(datasets4d.load_dataset("synthetic", "synthetic", split="test", streaming=True))
    assert [row["case"] for row in rows] == ["A_01", "B_01"]
    for column, name in (("depth", "depth.h5"), ("flow", "flow.h5")):
        with h5py.File(Path("synthetic/B_01", name)) as file:
            np.testing.assert_array_equal(np.asarray(rows[1][column]), file[column][()])
    assert rows[1]["tracks"].shape[1:] == (12, 2)


def test_a_faulty_world_is_reported_and_the_others_go_on(expected, capsys):
    Path("data/synthetic/A_01/world/camera.json").unlink()
    assert main(["--device=cpu"]) == 1
    assert "A_01/world/camera.json: the file is missing" in capsys.readouterr().err
    assert written() == only(expected, "B_")


def test_finished_cases_are_skipped_unless_overwritten_and_other_files_stay(expected):
    earlier = earlier_results("B_01")
    assert main(["--device=cpu"]) == 0
    assert written() == expected | earlier
    assert main(["--overwrite", "--device=cpu"]) == 0
    assert written() == earlier | expected


def test_a_missing_file_is_made_again_but_a_strangers_is_not_replaced(expected, capsys):
    main(["--device=cpu"])
    for case in ("A_01", "B_01"):
        Path("synthetic", case, "tracks.npz").unlink()
    Path("synthetic/B_01/depth.h5").write_text("a stranger's")
    before = only(written(), "B_")
    assert main(["--device=cpu"]) == 1
    assert "B_01/depth.h5: exists and is not this world's; --overwrite" in capsys.readouterr().err
    assert written() == before | only(expected, "A_01")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_whole_cases_and_resumes(expected, number, overwrite):
    earlier = earlier_results("B_01") if overwrite else {}
    arguments = ["--device=cpu", "--jobs=1", *["--overwrite"] * overwrite]
    result = subprocess.run(
        [sys.executable, "-c", STOPPED, str(int(number)), *arguments], capture_output=True, text=True
    )
    left = written()
    if number == signal.SIGKILL:
        assert only(left, ".B_01.partial")
        left = only(left, *CASES)
    else:
        assert result.returncode == 130
        assert "run the same command again to resume" in result.stderr
        assert "Traceback" not in result.stderr
    assert left == only(expected, "A_01") | earlier
    assert main(arguments) == 0
    assert written() == earlier | expected


def test_a_run_killed_between_two_renames_is_completed_by_the_next(expected, monkeypatch):
    earlier = earlier_results("A_01")
    with monkeypatch.context() as patch:
        patch.setattr(output, "_complete_move", lambda out: None)
        main(["A_01", "--overwrite", "--device=cpu"])
    Path("synthetic/.A_01.ready/depth.h5").replace("synthetic/A_01/depth.h5")
    assert main(["--device=cpu"]) == 0
    assert written() == earlier | expected


@pytest.mark.parametrize("room", [0, 3000, 9000])
def test_a_full_disk_stops_the_run_and_loses_nothing(expected, monkeypatch, capsys, room):
    class Filling(io.FileIO):
        def write(self, data):
            if "B_01" in str(self.name) and self.tell() + len(data) > room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    earlier = earlier_results("B_01")
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_Sink", type("Sink", (writer._Sink, Filling), {}))
        assert main(["--overwrite", "--device=cpu", "--jobs=1"]) == 1
    assert ".h5: No space left on device. The disk is full" in capsys.readouterr().err
    assert written() == only(expected, "A_01") | earlier
    assert main(["--overwrite", "--device=cpu"]) == 0
    assert written() == earlier | expected


def test_a_write_that_the_system_refuses_does_not_crash_hdf5(expected):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    result = subprocess.run([sys.executable, SCRIPT, "--device=cpu"], capture_output=True, text=True, preexec_fn=limit)
    assert (result.returncode, result.stderr.count(".h5: File too large")) == (1, 3)
    assert "Traceback" not in result.stderr
    assert written() == {}


def test_a_second_run_keeps_out_of_a_case_that_is_being_written(expected):
    world, refusals = "data/synthetic/A_01/world", []

    def intrude(*arguments):
        with pytest.raises(OSError, match="another run is extracting this case") as refusal:
            extract_world(world, "synthetic/A_01")
        refusals.append(refusal)
        return ZBuffer()(*arguments)

    extract_world(world, "synthetic/A_01", rasteriser=intrude)
    assert refusals
    assert written() == only(expected, "A_01")


def test_ranks_divide_the_cases_whatever_is_finished(expected, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank, cases in (("0", ("A_01", "B_02")), ("1", CASES)):
        monkeypatch.setenv("RANK", rank)
        assert main(["--device=cpu"]) == 0
        assert written() == only(expected, *cases)


def test_under_torchrun_a_rank_with_a_faulty_world_does_not_cut_the_other_short(expected):
    pytest.importorskip("torch")
    Path("data/synthetic/B_01/world/camera.json").unlink()
    Path("late.py").write_text(
        "import os, runpy, time\n"
        "time.sleep(3 * (os.environ['RANK'] == '0'))\n"
        f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')\n"
    )
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    result = subprocess.run(
        [sys.executable, *launch, "late.py", "--device=cpu"], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert "[rank 0] 2 extracted" in result.stdout
    assert "[rank 1] error: B_01" in result.stderr
    assert written() == only(expected, "A_01", "B_02")

"""Several cases at once: the same files, and the same behaviour when something goes wrong."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from datasets4d.cli.extract import main
from datasets4d.extract import pipeline, workers
from tests.extract.worlds import contents, liquid_world

CASES = {"A": 3, "B": 200, "C": 5, "D": 4}  # their frames

# The command. In the middle of B, its worker signals the command alone, or the whole group as a terminal does.
STOPPED = """
import os, sys, time
from datasets4d.cli import extract as command
from datasets4d.extract.write import files
write, command_id = files.MapFiles.write, os.getpid()
def write_or_stop(self, sample, chunks):
    if sample == 10:
        (os.killpg if sys.argv[2] == "group" else os.kill)(command_id, int(sys.argv[1]))
    time.sleep(0.05 * (sample >= 10))
    write(self, sample, chunks)
files.MapFiles.write = write_or_stop
sys.exit(command.main(["--device=cpu", "--jobs=2"]))
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are processes only on Linux")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    for case, frames in CASES.items():
        pipeline.extract_world(liquid_world(root / "data/synthetic" / case / "world", frames), root / "expected" / case)
    return root


@pytest.fixture
def expected(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(checkout / "data")
    return contents(checkout / "expected")


def fail_in(case, monkeypatch, fail):
    write_camera = pipeline.write_camera

    def write_or_fail(folder, world):
        return fail() if folder.name == f".{case}.partial" else write_camera(folder, world)

    monkeypatch.setattr(pipeline, "write_camera", write_or_fail)


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_bytes_do_not_depend_on_the_jobs(expected, capsys, jobs):
    assert main(["--device=cpu", f"--jobs={jobs}"]) == 0
    assert contents(Path("synthetic")) == expected
    assert "4.0/4 cases" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "target"), [(signal.SIGINT, "group"), (signal.SIGTERM, "command"), (signal.SIGKILL, "command")]
)
def test_a_stopped_run_leaves_whole_cases_and_no_worker(expected, number, target):
    command = [sys.executable, "-c", STOPPED, str(int(number)), target]
    result = subprocess.run(command, capture_output=True, text=True, start_new_session=True)  # waits for every worker
    left = contents(Path("synthetic"))
    if number == signal.SIGKILL:
        left = {path: data for path, data in left.items() if not path.startswith(".")}
    else:
        assert result.returncode == 130
    assert "Traceback" not in result.stderr
    assert "B" not in left
    assert left.items() <= expected.items()
    assert main(["--device=cpu", "--jobs=2"]) == 0
    assert contents(Path("synthetic")) == expected


def test_a_worker_that_dies_costs_its_own_case(expected, monkeypatch, capsys):
    fail_in("A", monkeypatch, lambda: os.kill(os.getpid(), signal.SIGKILL))
    assert main(["--device=cpu", "--jobs=2"]) == 1
    said = capsys.readouterr()
    assert "error: A: its worker ended without a result" in said.err
    assert "3 extracted, 0 already finished, 1 failed" in said.out


def test_a_full_disk_stops_every_worker(expected, monkeypatch, capsys):
    def fill():
        raise OSError(errno.ENOSPC, "No space left on device", "camera.npz")

    fail_in("A", monkeypatch, fill)
    assert main(["--device=cpu", "--jobs=2"]) == 1
    assert "A: camera.npz: No space left on device. The disk is full" in capsys.readouterr().err
    assert contents(Path("synthetic")).items() <= expected.items()


@pytest.mark.parametrize(
    ("cases", "cores", "gibibytes", "count"), [(100, 16, 128, 8), (100, 16, 6, 3), (3, 16, 128, 3), (9, 1, 128, 1)]
)
def test_workers_are_bounded_by_cases_cores_and_memory(monkeypatch, cases, cores, gibibytes, count):
    monkeypatch.setattr(workers, "_memory_bytes", lambda: gibibytes << 30)
    assert workers.count_workers(cases, cores) == count

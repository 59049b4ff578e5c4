"""The whole extraction process, start-up included, against h5py merely writing the finished arrays."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py

from benchmarks.big_world import write_big_world

SCRIPT = Path(__file__).parents[1] / "scripts/extract_synthetic.py"
CORES = 2

# case: (description, repeats, scale)
WORLDS: dict[str, tuple[str, int, dict]] = {
    "small": ("24 frames of 320x180", 3, {"frames": 24, "triangles": 0.05, "particles": 0.05, "pixels": 1 / 16}),
    "big": ("120 frames of 720p, 200k triangles, 50k particles", 2, {}),
    "triangles": ("10x the triangles", 1, {"triangles": 10}),
    "particles": ("10x the particles", 1, {"particles": 10}),
    "long": ("600 frames, 300 of them sampled", 1, {"frames": 600}),
}
SIDE_BY_SIDE = 8  # copies of the big world
H5PY = "h5py writing the finished arrays"

# A child's peak memory starts from its parent's at the fork, so a bare interpreter stands between them.
_MEASURE = """
import os, resource, subprocess, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
start = time.perf_counter()
subprocess.run(sys.argv[2:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(work: Path) -> list[dict]:
    """One row per world, with the best time of its repeats. Worlds are generated once and kept under `work`."""
    data = work / "extraction"
    rows: dict[str, dict] = {}
    for case, (description, repeats, scale) in WORLDS.items():
        _generate(data, case, scale)
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            out = Path(scratch)
            if not rows:
                _extract(data, case, out, "--with=all")  # fills numba's cache
            runs = [(*_extract(data, case, out), _h5py_seconds(out / case)) for _ in range(repeats)]
        ours, peak, peer = zip(*runs)
        rows[case] = _row(description, min(ours), max(peak), H5PY, min(peer))
    return [*rows.values(), _with_all(work, data, rows["big"]), _side_by_side(work, rows["big"])]


def _row(work: str, seconds: float, peak_mb: float, peer: str, peer_seconds: float) -> dict:
    return {"work": f"extract {work}", "peer": peer, "ours_s": seconds, "peer_s": peer_seconds, "peak_mb": peak_mb}


def _with_all(work: Path, data: Path, plain: dict) -> dict:
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        seconds, peak = min(_extract(data, "big", Path(scratch), "--with=all") for _ in range(2))
    return _row("the 720p world `--with all`", seconds, peak, "the same without `--with`", plain["ours_s"])


def _side_by_side(work: Path, alone: dict) -> dict:
    seconds, peak = time_copies(work, SIDE_BY_SIDE)
    return _row(f"{SIDE_BY_SIDE} of the 720p worlds side by side", seconds, peak, H5PY, SIDE_BY_SIDE * alone["peer_s"])


def time_copies(work: Path, count: int, *, device: str = "cpu", cores: int = CORES) -> tuple[float, float]:
    """The seconds that copies of the big world take in one run, and the peak MiB of its largest process."""
    data = work / "extraction"
    _generate(data, "big", {})
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        copies = Path(scratch, "data")
        for number in range(count):
            shutil.copytree(data / "synthetic/big", copies / f"synthetic/copy_{number}", copy_function=os.link)
        return _extract(copies, "copy_*", Path(scratch, "out"), device=device, cores=cores)


def _generate(data: Path, case: str, scale: dict) -> None:
    world = data / "synthetic" / case / "world"
    if not world.exists():
        write_big_world(world.with_name("unfinished"), **scale)
        world.with_name("unfinished").rename(world)


def _extract(
    data: Path, case: str, out: Path, *options: str, device: str = "cpu", cores: int = CORES
) -> tuple[float, float]:
    """Seconds and peak resident MiB."""
    shutil.rmtree(out / case, ignore_errors=True)
    command = [sys.executable, SCRIPT, case, "--data", data, "--out", out, "--device", device, *options]
    measured = subprocess.check_output([sys.executable, "-c", _MEASURE, str(cores), *map(str, command)])
    seconds, peak = map(float, measured.split())
    return seconds, peak


def _h5py_seconds(case: Path) -> float:
    seconds = 0.0
    for name, keys in (("depth.h5", ["depth"]), ("flow.h5", ["flow", "valid"])):
        with h5py.File(case / name) as file:
            arrays = {key: file[key][()] for key in keys}
        start = time.perf_counter()
        with h5py.File(case / f"peer_{name}", "w") as file:
            for key, array in arrays.items():
                file.create_dataset(key, data=array, chunks=(1, *array.shape[1:]), shuffle=True, compression="lzf")
        seconds += time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    for row in run(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(tempfile.gettempdir()) / "bench"):
        ratio = row["ours_s"] / row["peer_s"]
        times = f"{row['ours_s']:.2f} s, {ratio:.2f}x the peer's {row['peer_s']:.2f} s"
        print(f"{row['work']}: {times}, {row['peak_mb']:.0f} MiB")

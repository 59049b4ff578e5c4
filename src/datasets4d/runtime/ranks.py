"""How many of a machine's cores are this rank's, under each launcher."""

import math
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

_MACHINE_RANKS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")  # torchrun's and Accelerate's, and Open MPI's


def cores_of_rank() -> int:
    """The cores that this process may run on, divided among the ranks that may run on them too."""
    allowed = int(min(os.process_cpu_count() or 1, _quota()))
    stated = next(filter(None, map(_number, _MACHINE_RANKS)), 0)
    if not stated and "SLURM_JOB_ID" in os.environ and (tasks := _slurm_tasks()) > 1:
        # A task that is bound to its own cores sees only those.
        return min(allowed, int(min(max(allowed, _number("SLURM_CPUS_ON_NODE")), _quota() * tasks)) // tasks)
    return allowed // (stated or _lightning_ranks())


@cache
def _quota() -> float:
    """The cores that a container's CPU limit pays for."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return math.inf


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _slurm_tasks() -> int:
    """The tasks that `srun` started on this node. A batch script is one process, whatever its job asked for."""
    counts = os.environ.get("SLURM_STEP_TASKS_PER_NODE")
    if counts is None and ("SLURM_STEP_ID" in os.environ or _number("SLURM_PROCID") or _number("SLURM_LOCALID")):
        counts = os.environ.get("SLURM_TASKS_PER_NODE") or os.environ.get("SLURM_NTASKS_PER_NODE")
        counts = counts or str(-(-_number("SLURM_NTASKS") // max(1, _number("SLURM_NNODES"))))
    node, tasks = _number("SLURM_NODEID"), "1"
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts or ""):  # noqa: B007  (as in "4(x2),3")
        node -= int(nodes or 1)
        if node < 0:
            break
    return int(tasks)


def _lightning_ranks() -> int:
    """Lightning states the ranks of all machines. Those of one are at most its GPUs."""
    if "LOCAL_RANK" not in os.environ:
        return 1
    ranks = min(_number("WORLD_SIZE"), _gpus() or math.inf)
    return int(max(ranks, _number("LOCAL_RANK") + 1))


def _gpus() -> int:
    """Without importing torch, or starting CUDA before a fork."""
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return len(visible.split(","))
    return _installed_gpus()


@cache
def _installed_gpus() -> int:
    return len(list(Path("/dev").glob("nvidia[0-9]*")))

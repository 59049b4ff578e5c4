"""What the estimates' card states."""

from datasets4d.sets.base import Task

REPO = "4DCodeBench/Dataset-Model-Estimation"
VIDEO_REPOS = {"real": "4DCodeBench/Dataset-Real-World", "synthetic": "4DCodeBench/Dataset-Synthetic"}
TASKS = {"real": Task.WORLD, "synthetic": Task.GEOMETRY}

TRANSPARENT = (
    "internet_01_purple_granular_sand",
    "internet_19_fabric_laundry_tumbles",
    "internet_22_viscous_honey_dripping",
    "phys101_01_solid_object_dropped",
    "wisa_80k_06_pouring_red_wine",
    "wisa_80k_46_wooden_pestle_crushing",
)
MOST_FRAMES = 300  # the benchmark thins a longer video to at most this many

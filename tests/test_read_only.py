import os
import shutil
from pathlib import Path

import datasets4d
from tests.samples import first, run_python


def test_a_read_only_install_with_no_writable_cache(sample, tmp_path):
    """A file in the place of each cache folder stops root too."""
    shutil.copytree(
        Path(datasets4d.__file__).parent, tmp_path / "datasets4d", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE", "HF_ASSETS_CACHE", "NUMBA_CACHE_DIR"), os.devnull
    )
    script = """
import sys, datasets4d
assert datasets4d.__file__.startswith(sys.argv[2])
print(datasets4d.load_dataset(sys.argv[1], "real", split="test")[0]["flow"][0].view("u2").sum())
"""
    printed = run_python("-c", script, sample, tmp_path, env=nowhere | {"PYTHONPATH": str(tmp_path)})
    assert int(printed) == first(sample, "real")["flow"][0].view("u2").sum()

import pytest

from tests.samples import run_python

HELPER = """
from datasets4d.runtime.jit import kernel
OFFSET = {offset}
@kernel
def scale(x):
    return {factor} * x
"""
MAIN = """
import helper
from datasets4d.runtime.jit import kernel
from helper import OFFSET
@kernel
def total(x):
    return helper.scale(x) + OFFSET
print(total(10), sum(total.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    """Gives the kernel's result, and whether it came from the cache."""
    (tmp_path / "main.py").write_text(MAIN)

    def run(factor=2, offset=1):
        (tmp_path / "helper.py").write_text(HELPER.format(factor=factor, offset=offset))
        env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return tuple(map(int, run_python(tmp_path / "main.py", env=env).split()))

    return run


def test_a_change_in_another_file_is_compiled_again(run):
    assert [run(), run(), run(factor=3), run(factor=3, offset=5)] == [(21, 0), (21, 1), (31, 0), (35, 0)]


def flip_bits(data):
    middle = len(data) // 2
    return data[:middle] + bytes(byte ^ 1 for byte in data[middle : middle + 64]) + data[middle + 64 :]


def test_a_damaged_cache_is_compiled_again_and_mended(run, tmp_path):
    run()
    for pattern, damage in (("*.nbi", lambda data: data[:40]), ("*.nbc", lambda _: b""), ("*.nbc", flip_bits)):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        assert run() == (21, 0)
    assert run() == (21, 1)

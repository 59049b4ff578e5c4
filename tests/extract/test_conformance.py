"""The extractor against the benchmark's own results."""

import h5py

from datasets4d.cli.extract import main
from tests.extract.relations import assert_consistent, read_case
from tests.extract.worlds import compare, contents


def test_folders_and_packed_worlds_agree_with_the_benchmark(shared, tmp_path):
    for form in ("data", "packed"):
        places = ["--data", str(shared / "conformance" / form), "--out", str(tmp_path / form)]
        assert main([*places, "--device=cpu", "--with=all"]) == 0
    for case in (tmp_path / "data").iterdir():
        assert_consistent(read_case(case))
    assert compare(shared, tmp_path / "data") == "8 of 8 cases agree"
    assert compare(shared, tmp_path / "packed", "liquid", "lifetimes") == "2 of 2 cases agree"
    assert contents(tmp_path / "packed").items() <= contents(tmp_path / "data").items()

    def layout(path):
        with h5py.File(path) as file:
            return {key: (d.shape, d.dtype, d.chunks, d.compression, d.shuffle) for key, d in file.items()}

    for name in ("long/depth.h5", "long/flow.h5"):
        assert layout(tmp_path / "data" / name) == layout(shared / "conformance/expected" / name)

"""HDF5 gives zeros for what was never written, and we give an error."""

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets4d import DataError
from datasets4d.cli import main
from tests.samples import assert_same, first, forget

FLOW = np.arange(1, 241, dtype="f2").reshape(5, 4, 6, 2)


def write(root, regions, file_options=None, **options):
    (root / "real/a").mkdir(parents=True, exist_ok=True)
    with h5py.File(root / "real/a/flow.h5", "w", **file_options or {}) as file:
        flow = file.create_dataset("flow", FLOW.shape, "f2", **options)
        for region in regions:
            flow[region] = FLOW[region]
        return flow[()]


def assert_only_written_frames_read(source, as_h5py_reads):
    flow = first(source, "real", columns="flow")["flow"]
    for t, frame in enumerate(as_h5py_reads):
        if frame.all():
            assert_same(flow[t], FLOW[t])
        else:
            with pytest.raises(DataError, match=rf"a/flow\.h5: frame {t} of 'flow' .* never written"):
                flow[t]


@settings(max_examples=60)
@given(
    st.sampled_from([(1, 4, 6, 2), (2, 4, 6, 2), (1, 3, 4, 2), (3, 4, 6, 1), (5, 4, 6, 2)]),
    st.sampled_from([{}, {"compression": "lzf", "shuffle": True}, {"compression": "gzip"}]),
    st.sampled_from([None, (None, 4, 6, 2), (5, None, 6, 2), (None, None, 6, 2)]),
    st.sampled_from([{}, {"libver": "latest"}, {"userblock_size": 512}]),
    st.sets(st.integers(0, 19), max_size=3),
)
def test_any_chunk_that_is_left_out(tmp_path, chunks, filters, maxshape, file_options, left_out):
    forget()
    with h5py.File.in_memory() as file:
        regions = list(file.create_dataset("flow", FLOW.shape, "f2", chunks=chunks).iter_chunks())
    regions = [region for number, region in enumerate(regions) if number not in left_out]
    stored = write(tmp_path, regions, file_options, chunks=chunks, maxshape=maxshape, **filters)
    assert_only_written_frames_read(tmp_path, stored)


@pytest.mark.parametrize("file_options", [{}, {"libver": "latest"}, {"userblock_size": 512}], ids=str)
def test_contiguous_storage_that_was_never_allocated(tmp_path, hub, file_options):
    stored = write(tmp_path, [], file_options)
    for source in (tmp_path, hub.publish(tmp_path)):
        assert_only_written_frames_read(source, stored)


def test_on_the_hub_in_a_package_and_in_check(tmp_path, hub, capsys):
    root, package = tmp_path / "source", tmp_path / "package"
    stored = write(root, [0, 2, 3, 4], chunks=(1, 4, 6, 2), compression="lzf", shuffle=True)
    with h5py.File(root / "real/a/flow.h5", "r+") as file:
        file["valid"], file["stride"] = np.ones(FLOW.shape[:3], bool), 1
    repo = hub.publish(root)
    assert main(["build", str(package), repo]) == 0
    for source in (root, repo, package):
        assert_only_written_frames_read(source, stored)
        assert main(["check", str(source), "--deep"]) == 1
        assert "frame 1 of 'flow' has a chunk that was never written" in capsys.readouterr().out


def test_a_setting_that_was_never_written(tmp_path):
    write(tmp_path, [...])
    with h5py.File(tmp_path / "real/a/flow.h5", "r+") as file:
        file.create_dataset("fps", (), "f8")
    with pytest.raises(DataError, match=r"flow\.h5: 'fps': .* never written"):
        first(tmp_path, "real", columns="flow")

"""What users stored with an earlier release must open whole. The files in `stored` are never regenerated."""

import pytest

import datasets4d
from tests.conftest import ROOT
from tests.samples import assert_same, assert_same_rows, first, stream

V1 = ROOT / "tests/stored/v1"
RENAMED = {"flow": "motion", "disparity": "near", "tracks": "xy", "tracks_visible": "seen", "points_intrinsics": "K"}


@pytest.fixture(autouse=True)
def repos(hub):
    """The two repos that the stored rows refer to."""
    hub.main["test/stored"], hub.commits["1" * 40] = "1" * 40, V1 / "source"
    hub.main["test/stored2"], hub.commits["2" * 40] = "2" * 40, V1 / "source2"


@pytest.mark.parametrize(
    ("config", "source", "package"),
    [("real", "source", "package"), ("dynpose", "source", "package"), ("dycheck", "source2", "package_dycheck")],
)
def test_format_1(config, source, package):
    want = list(stream(V1 / source, config))
    assert_same_rows(datasets4d.load_from_disk(V1 / f"saved_{config}"), want)
    assert_same_rows(stream(V1 / package, config), want)


def test_format_1_mapped():
    (row,), want = datasets4d.load_from_disk(V1 / "saved_mapped"), first(V1 / "source", "real")
    assert_same(row["flow"], want["flow"][:] * 2)
    assert_same(row["tracks"], want["tracks"][:] + 1)
    assert_same(row["copy"], want["flow"])


def test_format_1_renamed():
    (row,), want = datasets4d.load_from_disk(V1 / "saved_renamed"), first(V1 / "source", "real")
    for old, new in RENAMED.items():
        assert_same(row[new], want[old])


def test_format_1_of_two_configs():
    synthetic, dynpose = datasets4d.load_from_disk(V1 / "saved_mixed")
    assert_same(synthetic["depth"], first(V1 / "source2", "synthetic")["depth"])
    assert_same(dynpose["depth"], first(V1 / "source", "dynpose")["depth"])

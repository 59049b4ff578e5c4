"""What users stored with an earlier release must open whole. The files in `stored` are never regenerated."""

import pytest

import datasets4d
from tests.conftest import ROOT
from tests.samples import assert_same_rows, stream


@pytest.mark.parametrize("config", ["real", "dynpose"])
def test_format_1(hub, config):
    stored = ROOT / "tests/stored/v1"
    hub.main["test/stored"], hub.commits["1" * 40] = "1" * 40, stored / "source"
    want = list(stream(stored / "source", config))
    assert_same_rows(datasets4d.load_from_disk(stored / f"saved_{config}"), want)
    assert_same_rows(stream(stored / "package", config), want)

import pytest

from tests.samples import first, stored, write_case


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """One case with more chunks than a node of HDF5's index holds, and its flow."""
    root = tmp_path_factory.mktemp("large")
    write_case(root, "real", "a", 140, 96, 128)
    return root, stored(root, "real", "a", "flow")


@pytest.fixture
def flow(hub, large):
    array = first(hub.publish(large[0]), "real", columns="flow")["flow"]
    hub.reset()
    return array

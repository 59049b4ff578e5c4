import atexit
import os
import shutil
import sys
import tempfile
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from datasets4d.runtime import process
from tests.loopback import Hub, environment

ROOT = Path(__file__).resolve().parent.parent

# The clients read their endpoint when they are imported, so the Hub starts first and serves the whole run.
_hub, _home = Hub(), tempfile.mkdtemp()
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ.update(environment(_hub.url, _home))

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def needed(found, what):
    """What a user's machine may lack and CI may not."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(autouse=True)
def new_process_state():
    process.reset()


@pytest.fixture
def hub(monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)  # it would look up another host
    monkeypatch.setattr("datasets4d.io.http.WAITS", (0.01,) * 5)
    _hub.calm()
    _hub.reset()
    return _hub


@pytest.fixture
def double(monkeypatch):
    """A test double in place of nvdiffrast."""
    pytest.importorskip("torch")
    from tests.extract import nvdiffrast_double

    package = module_from_spec(ModuleSpec("nvdiffrast", None, is_package=True))
    package.torch = nvdiffrast_double
    monkeypatch.setitem(sys.modules, "nvdiffrast", package)
    monkeypatch.setitem(sys.modules, "nvdiffrast.torch", nvdiffrast_double)
    monkeypatch.setattr(nvdiffrast_double, "calls", [])
    return nvdiffrast_double


@pytest.fixture(scope="session")
def shared():
    needed((ROOT.parent / "shared/conformance").is_dir(), "the reference files in ../shared")
    return ROOT.parent / "shared"


@pytest.fixture(scope="session")
def ffmpeg():
    return needed(shutil.which("ffmpeg"), "the ffmpeg command")


@pytest.fixture(scope="session")
def datasets36():
    """The environment in which a subprocess imports datasets 3.6."""
    folder = needed(os.environ.get("DATASETS36"), "datasets 3.6 in the folder $DATASETS36, as `./run test` sets up")
    return os.environ | {"PYTHONPATH": folder}


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """All seven configs. Read it only; `editable` is a copy."""
    from datasets4d.cli.demo.geo4d import write_geo4d
    from tests.samples import write_estimates

    root = tmp_path_factory.mktemp("sample")
    write_estimates(root)
    write_geo4d(root, (36, 52))
    return root


@pytest.fixture
def editable(sample, tmp_path):
    return Path(shutil.copytree(sample, tmp_path / "source"))


@pytest.fixture(params=["disk", "hub"])
def source(request, sample, hub):
    """The sample, as a folder and as a repo that nothing is known of yet."""
    return sample if request.param == "disk" else hub.publish(sample)


@pytest.fixture(scope="session")
def package(sample, tmp_path_factory):
    """The hub package of the sample, built from a repo."""
    from datasets4d.cli import main

    _hub.calm()
    out = tmp_path_factory.mktemp("package")
    assert main(["build", str(out), _hub.publish(sample)]) == 0
    return out

"""Choosing a rasteriser."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datasets4d.extract.render.scene import Rasteriser

_GUIDES = {"nvdiffrast": "https://nvlabs.github.io/nvdiffrast/", "torch": "https://pytorch.org/get-started/"}


class DeviceError(RuntimeError):
    """CUDA cannot be used. The message says what is missing."""


def open_rasteriser(device: str, *, gpu: int = 0) -> tuple["Rasteriser", str]:
    """The rasteriser for `auto`, `cuda` or `cpu`, and words that say which it is."""
    from datasets4d.extract.render.zbuffer import ZBuffer

    if device not in ("auto", "cuda", "cpu"):
        raise ValueError(f"device is {device!r}; it must be 'auto', 'cuda' or 'cpu'")
    if device == "cpu":
        return ZBuffer(), "cpu"
    try:
        rasteriser = _open_cuda(gpu)
    except DeviceError as error:
        if device == "cuda":
            raise
        return ZBuffer(), f"cpu, since {error}"
    return rasteriser, f"{rasteriser.name} through nvdiffrast"


def _open_cuda(gpu: int) -> "Rasteriser":
    # Looked up before anything is imported: importing torch takes longer than extracting a small world.
    if missing := [f"{name} is not installed (see {guide})" for name, guide in _GUIDES.items() if not find_spec(name)]:
        raise DeviceError(" and ".join(missing))
    from datasets4d.extract.render.cuda import Nvdiffrast

    try:
        import torch

        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if gpu < count:
            return Nvdiffrast(torch.device("cuda", gpu))
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"nvdiffrast does not start ({error})") from error
    if count:
        raise DeviceError(f"local rank {gpu} has no GPU of its own: torch sees {count}")
    raise DeviceError(f"torch {torch.__version__} sees no CUDA GPU")

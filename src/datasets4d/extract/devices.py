"""Choosing a rasteriser."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from datasets4d.runtime.threads import cores

if TYPE_CHECKING:
    from datasets4d.extract.render.scene import Rasteriser

_GUIDES = {"nvdiffrast": "https://nvlabs.github.io/nvdiffrast/", "torch": "https://pytorch.org/get-started/"}
_FEW_CORES, _MANY_CORES = 2, 16  # the machines on which both devices were timed
_CASES_THAT_REPAY_CUDA = 4


class DeviceError(RuntimeError):
    """CUDA cannot be used. The message says what is missing."""


def open_rasteriser(device: str, *, gpu: int = 0, cases: int = 1) -> tuple[Rasteriser, str]:
    """Choose the device that renders worlds.

    Args:
        device: "cpu", "cuda", or "auto" for the one that was measured to be faster on this process's cores.
        gpu: The index of the CUDA device.
        cases: How many cases will be extracted, which "auto" takes into account.

    Returns:
        The rasteriser, and a description of it for a log.

    Example:
        >>> open_rasteriser("cpu")[1]
        'cpu'
    """
    from datasets4d.extract.render.zbuffer import ZBuffer

    if device not in ("auto", "cuda", "cpu"):
        raise ValueError(f"device is {device!r}; it must be 'auto', 'cuda' or 'cpu'")
    if device == "cpu":
        return ZBuffer(), "cpu"
    favours_cuda, reason = _measurements(cases, cores())
    if device == "auto" and not favours_cuda:
        return ZBuffer(), f"cpu, since {reason}"
    try:
        rasteriser = _open_cuda(gpu)
    except DeviceError as error:
        if device == "cuda":
            raise
        return ZBuffer(), f"cpu, since {error}"
    words = f"{rasteriser.name} through nvdiffrast"
    return rasteriser, f"{words}, since {reason}" if device == "auto" else words


def _measurements(cases: int, cores: int) -> tuple[bool, str]:
    """Whether the timings in docs/extraction.md favour CUDA, and why."""
    if cores >= _MANY_CORES:
        return False, f"it was measured to be faster than CUDA on {_MANY_CORES} cores"
    if cores != _FEW_CORES:
        return False, f"CUDA was measured on {_FEW_CORES} and {_MANY_CORES} cores only, and this run has {cores}"
    if cases < _CASES_THAT_REPAY_CUDA:
        return False, f"fewer than {_CASES_THAT_REPAY_CUDA} cases do not repay CUDA's start-up"
    return True, f"it was measured to be faster from {_CASES_THAT_REPAY_CUDA} cases on {_FEW_CORES} cores"


def _open_cuda(gpu: int) -> Rasteriser:
    # Looked up before anything is imported: importing torch takes longer than extracting a small world.
    if missing := [f"{name} is not installed (see {guide})" for name, guide in _GUIDES.items() if not find_spec(name)]:
        raise DeviceError(" and ".join(missing))
    try:
        import torch

        from datasets4d.extract.render.cuda.renderer import Nvdiffrast

        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if gpu < count:
            return Nvdiffrast(torch.device("cuda", gpu))
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"nvdiffrast does not start ({error})") from error
    if count:
        raise DeviceError(f"local rank {gpu} has no GPU of its own: torch sees {count}")
    raise DeviceError(f"torch {torch.__version__} sees no CUDA GPU")

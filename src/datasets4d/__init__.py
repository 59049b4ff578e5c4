"""Fast, lazy Hugging Face datasets for 4D vision.

Each name is imported on first use, so that the command line and the extractor start without `datasets`.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datasets4d import geometry as geometry
    from datasets4d import metrics as metrics
    from datasets4d.clips.batches import collate as collate
    from datasets4d.clips.distinct_views import views as views
    from datasets4d.clips.reversal import reverse as reverse
    from datasets4d.clips.splitting import split as split
    from datasets4d.clips.tracks import sample_tracks as sample_tracks
    from datasets4d.clips.transforms import RandomCrop as RandomCrop
    from datasets4d.clips.transforms import crop as crop
    from datasets4d.clips.transforms import flip as flip
    from datasets4d.clips.transforms import resize as resize
    from datasets4d.clips.windows import Clips as Clips
    from datasets4d.evaluation.report import report as report
    from datasets4d.evaluation.run.scoring import score as score
    from datasets4d.formats.keyframes import camera_path as camera_path
    from datasets4d.formats.lazy import LazyArray as LazyArray
    from datasets4d.formats.user_arrays import array as array
    from datasets4d.hf.loading import load_dataset as load_dataset
    from datasets4d.hf.loading import load_from_disk as load_from_disk
    from datasets4d.hf.schemas import features as features
    from datasets4d.runtime.errors import DataError as DataError
    from datasets4d.runtime.errors import HubError as HubError
    from datasets4d.viz.show import show as show

_HOMES = {
    "load_dataset": "hf.loading",
    "load_from_disk": "hf.loading",
    "features": "hf.schemas",
    "array": "formats.user_arrays",
    "LazyArray": "formats.lazy",
    "Clips": "clips.windows",
    "collate": "clips.batches",
    "resize": "clips.transforms",
    "crop": "clips.transforms",
    "flip": "clips.transforms",
    "reverse": "clips.reversal",
    "RandomCrop": "clips.transforms",
    "sample_tracks": "clips.tracks",
    "split": "clips.splitting",
    "views": "clips.distinct_views",
    "camera_path": "formats.keyframes",
    "score": "evaluation.run.scoring",
    "report": "evaluation.report",
    "show": "viz.show",
    "DataError": "runtime.errors",
    "HubError": "runtime.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("geometry", "metrics"):
        return import_module(f"datasets4d.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'datasets4d' has no attribute {name!r}")
    return getattr(import_module(f"datasets4d.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "geometry", "metrics"]


class _Package(ModuleType):
    """`datasets` pickles a mapped function to hash it, and would take an editable install's modules by value."""

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)


sys.modules[__name__].__class__ = _Package

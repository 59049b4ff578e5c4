"""Where the files of 4DCodeBench's cases lie, in each of the trees that hold them."""

from collections import defaultdict
from contextlib import suppress

from datasets4d.formats.hdf5 import HDF5
from datasets4d.io.source import Place, Source
from datasets4d.runtime.errors import DataError
from datasets4d.sets.estimates.columns import STORED

VIDEO, MASK, METADATA = "reference.mp4", "dynamic_mask.npz", "metadata.jsonl"
FILES = tuple(dict.fromkeys(file for file, _ in STORED.values()))


Cases = dict[str, dict[str, Place]]  # by case, then by the file's name in `FILES`


def _gather(source: Source, *patterns: str) -> Cases:
    """Each pattern has one `*` for the case, and perhaps a last one for the file."""
    cases: Cases = defaultdict(dict)
    for pattern in patterns:
        at = next(at for at, part in enumerate(pattern.split("/")) if "*" in part)
        for path, size in sorted(source.glob(pattern).items()):
            parts = path.split("/")
            case, file = (parts[at].removesuffix(".mp4"), VIDEO) if at == len(parts) - 1 else (parts[at], parts[-1])
            if file in FILES:
                cases[case].setdefault(file, Place(source, path, size))
    return dict(cases)


def find_cases(source: Source, config: str, *, guess: bool = True, joining: bool = False) -> Cases:
    """The cases of one config, `real` or `synthetic`, with their files.

    A folder of nothing but videos or features could be of either config: with `guess` it is taken to be of this one.
    Videos beside cases of both configs are no cases themselves, but are given for `joining` other sources' cases.
    """
    top = set(source.children())
    inner = (
        f"{parent}{config}/*/{folder}*"
        for parent in ("", "data/", "cases/")
        for folder in ("", "estimates/", "annotation/")
    )
    cases = _gather(source, *inner)
    known = {"real", "synthetic", "data", "cases", "videos", "annotations", "manifest.json"}
    if not top & known and not any(name.endswith("_eval") for name in top):
        flat = _gather(source, "*/*")  # the extractor's --out, or one config's own folder
        return flat if (_flat_config(source, flat) or (config if guess else None)) == config else {}
    own_config = "synthetic" if "worlds" in top else "real" if "annotations" in top else None
    assumed = own_config is None and (joining or (guess and not top & {"real", "synthetic"}))
    if cases or own_config == config or assumed:
        alone = not cases or joining or (own_config == config and not {"real", "synthetic"} <= top)
        for case, files in _gather(source, "videos/*.mp4", "annotations/*/*").items():
            if alone or case in cases:
                cases[case] = files | cases.get(case, {})
    return cases


def _flat_config(source: Source, cases: Cases) -> str | None:
    """What the folder's name says, or else the first depth file: it holds `disparity` or `depth`."""
    if source.name in ("real", "synthetic"):
        return source.name
    for files in cases.values():
        if "moge.npz" in files:
            return "real"
        if place := files.get("depth.h5"):
            with suppress(DataError), source.open(place.path, place.size) as file:  # its own row will report a fault
                return "real" if "disparity" in HDF5.describe(file).arrays else "synthetic"
    return None

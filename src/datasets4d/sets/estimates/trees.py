"""Where the files of 4DCodeBench's cases lie, in each of the trees that hold them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from datasets4d.formats.hdf5 import HDF5
from datasets4d.formats.world_columns import CAMERA as WORLD_CAMERA
from datasets4d.formats.world_columns import RENDER
from datasets4d.io.names import without_suffix
from datasets4d.io.source import Place, Source
from datasets4d.runtime.errors import DataError
from datasets4d.sets.estimates.columns import STORED

VIDEO, MASK, METADATA = "reference.mp4", "dynamic_mask.npz", "metadata.jsonl"
CAMERA = STORED["c2w"][0]
# What only some runs of the extractor write.
EXTRA_FILES = {STORED[name][0] for name in ("object_ids", "backward_flow", "flow_occluded", "scene_flow", "tracks_3d")}
FILES = tuple(dict.fromkeys(file for file, _ in STORED.values()))
WORLD_FILES = (RENDER, WORLD_CAMERA)  # they stand in for `VIDEO` and `CAMERA`; a packed world is the place of both


Cases = dict[str, dict[str, Place]]  # by case, then by the file's name in `FILES` or `WORLD_FILES`


class AmbiguousPlace(Place):
    """One of two files whose paths differ only in case. That is a fault only for the rows that need the file."""

    other: str


def _gather(source: Source, *patterns: str) -> Cases:
    """Each pattern has one `*` for the case, and perhaps a last one for the file."""
    cases: Cases = defaultdict(dict)
    for pattern in patterns:
        at = next(at for at, part in enumerate(pattern.split("/")) if "*" in part)
        for path, size in sorted(source.glob(pattern).items()):
            parts = path.split("/")
            is_video = at == len(parts) - 1
            case, file = (without_suffix(parts[at], ".mp4"), VIDEO) if is_video else (parts[at], parts[-1].lower())
            if file in FILES:
                _add(cases[case], file, Place(source, path, size))
    return dict(cases)


def _worlds(source: Source) -> Cases:
    """The video and the camera of each world. As in the extractor, a world's folder wins over its packed form."""
    cases: Cases = defaultdict(dict)
    for parent in ("", "data/"):
        for path, size in sorted(source.glob(f"{parent}synthetic/*/world/*").items()):
            *_, case, _, file = path.split("/")
            if file.lower() in WORLD_FILES:
                _add(cases[case], file.lower(), Place(source, path, size))
    for parent in ("", "data/"):
        for path, size in sorted(source.glob(f"{parent}worlds/*.h5").items()):
            case = without_suffix(path.rpartition("/")[2], ".h5")
            for file in WORLD_FILES:
                _add(cases[case], file, Place(source, path, size))
    return dict(cases)


def _add(files: dict[str, Place], file: str, place: Place) -> None:
    """The first place of a file wins, unless the two differ only in case."""
    first = files.setdefault(file, place)
    if first is not place and first.path.lower() == place.path.lower():
        ambiguous = files[file] = AmbiguousPlace(*place)
        ambiguous.other = first.path


def other_spellings(names: Iterable[str], cases: Collection[str]) -> dict[str, str]:
    """The case that each of these names stands for, where it is one case's name with other capitals."""
    strays = [name for name in names if name not in cases]
    by_lower_case = defaultdict(list)
    for case in cases if strays else ():
        by_lower_case[case.lower()].append(case)
    return {name: by_lower_case[name.lower()][0] for name in strays if len(by_lower_case[name.lower()]) == 1}


def named_as(found: Cases, cases: Collection[str]) -> Cases:
    """The same files, with each case spelled as it is in `cases`."""
    spellings = other_spellings(found, cases)
    named = {name: files for name, files in found.items() if name not in spellings}
    for name, case in spellings.items():
        for file, place in found[name].items():
            _add(named.setdefault(case, {}), file, place)
    return named


def find_cases(source: Source, config: str, *, guess: bool = True, joining: bool = False, worlds: bool = True) -> Cases:
    """The cases of one config, `real` or `synthetic`, with their files.

    A folder of nothing but videos or features could be of either config: with `guess` it is taken to be of this one.
    Videos beside cases of both configs are no cases themselves, but are given for `joining` other sources' cases.
    """
    cases = _find_files(source, config, guess, joining)
    if worlds and config == "synthetic":
        for case, files in named_as(_worlds(source), cases).items():
            cases[case] = files | cases.get(case, {})
    return cases


def _find_files(source: Source, config: str, guess: bool, joining: bool) -> Cases:
    top = {name.lower() for name in source.children()}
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
        for pattern in ("videos/*.mp4", "annotations/*/*"):
            for case, files in named_as(_gather(source, pattern), cases).items():
                if alone or case in cases:
                    cases[case] = files | cases.get(case, {})
    return cases


def _flat_config(source: Source, cases: Cases) -> str | None:
    """What the folder's name says, or else the first depth file: it holds `disparity` or `depth`."""
    if source.name.lower() in ("real", "synthetic"):
        return source.name.lower()
    for files in cases.values():
        if "moge.npz" in files:
            return "real"
        if place := files.get("depth.h5"):
            with suppress(DataError), source.open(place.path, place.size) as file:  # its own row will report a fault
                return "real" if "disparity" in map(str.lower, HDF5.describe(file).arrays) else "synthetic"
    return None

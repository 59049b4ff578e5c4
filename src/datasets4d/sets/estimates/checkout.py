"""Where 4DCodeBench's scorer reads a case's files."""

from collections import defaultdict

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.world_columns import PACKED_VIDEO, is_packed
from datasets4d.io.copying import Original
from datasets4d.io.source import Place, Source, inside
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.checkout import Checkout, Packed, Tree
from datasets4d.sets.estimates.case_files import require_one
from datasets4d.sets.estimates.catalog import EstimatesCatalog
from datasets4d.sets.estimates.columns import STORED_BY_CONFIG
from datasets4d.sets.estimates.facts import VIDEO_REPOS
from datasets4d.sets.estimates.trees import MASK, VIDEO, WORLD_CAMERA, Cases, find_cases, named_as

WORLD = "world"
_FEATURES = ("semantic_dinov3.npz", "semantic_tips.npz", "geophys_dinov3.npz")
_GEOMETRY = ("depth.h5", "flow.h5", "tracks.npz", "moge.npz")
_WORLD_FOLDERS = ("meshes", "dynamics")  # the scorer wants both, even for a world without materials

PATHS = {
    VIDEO: "cases/{config}/{case}/reference.mp4",
    MASK: "data/{config}/{case}/annotation/dynamic_mask.npz",
    WORLD: "data/{config}/{case}/world",
    **{file: f"data/{{config}}/{{case}}/estimates/{file}" for file in (*_GEOMETRY, *_FEATURES)},
}
NEEDED = {"real": (VIDEO, MASK, *_GEOMETRY, *_FEATURES), "synthetic": (VIDEO, WORLD, *_FEATURES)}


def benchmark_checkout(catalog: Catalog) -> Checkout:
    """The files of a catalog's cases. It may be of the authors' files or of a hub package."""
    config, checkout = catalog.config, Checkout()
    cases = _places(catalog)
    if WORLD in NEEDED[config]:
        _add_worlds(catalog, cases)
    lacking = defaultdict(list)
    for case, places in cases.items():
        if "/" in case or not case or inside(catalog.sources[0], case) != case:
            raise DataError(f"{catalog.sources[0]}: the case {case!r} cannot be the name of a folder")
        for file, path in PATHS.items():
            if file in places:
                checkout.contents[path.format(config=config, case=case)] = _content(file, places[file])
            elif file in NEEDED[config]:
                lacking[file].append(case)
    checkout.notes = [f"No source has the {file} of: {abbreviate(names)}" for file, names in lacking.items()]
    if lacking.keys() & {VIDEO, MASK, WORLD}:
        checkout.notes.append(
            f"The benchmark scores no case without its video. Its authors publish videos, masks and worlds apart: "
            f"see {VIDEO_REPOS[config]}, and name a copy with --extra"
        )
    return checkout


def _places(catalog: Catalog) -> Cases:
    """Each case's files by name. The authors' files are only listed, so one that we cannot read is still copied."""
    if isinstance(catalog, EstimatesCatalog):
        return {case: catalog.usable_places(case) for case in catalog.cases}
    cases: Cases = {case: {} for case in catalog.cases}
    for row in catalog.all_rows():
        for column, (file, _) in STORED_BY_CONFIG[catalog.config].items():
            if isinstance(array := row.get(column), LazyArray):
                for path, size in array.files.items():  # one, or none for values that the package holds itself
                    cases[row["case"]][file] = Place(array.source, path, size)
    return cases


def _add_worlds(catalog: Catalog, cases: Cases) -> None:
    """Look in every source of the cases' files: rows name a world only where they take something from it."""
    sources: list[Source] = [*catalog.sources, *(place.source for files in cases.values() for place in files.values())]
    if isinstance(catalog, EstimatesCatalog) and catalog.videos and catalog.videos.source and catalog.videos.reachable:
        sources.append(catalog.videos.source)
    for source in {source.uri: source for source in sources}.values():
        for case, files in named_as(find_cases(source, catalog.config, joining=True), cases).items():
            if case in cases and WORLD_CAMERA in files:
                cases[case].setdefault(WORLD, files[WORLD_CAMERA])


def _content(file: str, place: Place) -> Original | Tree | Packed:
    require_one(place)
    if file == VIDEO and is_packed(place.path):
        return Original(place, PACKED_VIDEO.video_in)
    if file != WORLD:
        return Original(place)
    if is_packed(place.path):
        from datasets4d.formats.world.unpacking import same_members, unpack_world

        return Packed(Original(place), unpack_world, same_members, _WORLD_FOLDERS)
    source, folder = place.source, place.path.rpartition("/")[0]  # the place is that of the world's camera
    files = {
        inside(source, path.removeprefix(f"{folder}/")): Original(Place(source, path, size))
        for path, size in source.list(folder).items()
    }
    return Tree(files, _WORLD_FOLDERS)

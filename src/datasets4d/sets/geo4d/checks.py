"""What geo4d's card says of cameras, pairs and whole sets."""

import re
from collections import Counter
from functools import cache

import numpy as np

from datasets4d.formats.cameras.conventions import C2W, OPENCV, OPENGL, W2C, Convention
from datasets4d.formats.keyframes import camera_path
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Row, arrays_in
from datasets4d.sets.findings import Findings
from datasets4d.sets.geo4d.case import Cases
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.columns import COLUMNS
from datasets4d.sets.geo4d.facts import FACTS, REPO, WITH_STANDARD_CONTROLS
from datasets4d.sets.geo4d.found import attempt
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.origins import origins

TOLERANCE = 1e-3
_OTHER_CONVENTIONS = (Convention(OPENGL, C2W), Convention(OPENCV, W2C), Convention(OPENGL, W2C))
_relative = cache(camera_path)


def check_cameras(config: str, row: Row, findings: Findings) -> None:
    """Rotations, focal lengths, and whether a standard control is the path that its name says."""
    poses = {}
    for side in ("", "target_", "control_"):
        c2w, intrinsics = row.get(f"{side}c2w"), row.get(f"{side}intrinsics")
        if c2w is None or intrinsics is None:
            continue
        with findings.collecting():
            poses[side] = np.asarray(c2w)
            for cause, wrong in _wrong_frames(poses[side], np.asarray(intrinsics)).items():
                if wrong.any():
                    where = _where(row, f"{side}c2w")
                    findings.faults.append(f"{where}: {cause} on {wrong.sum()} frames, first on {wrong.argmax()}")
    has_standard_control = config in WITH_STANDARD_CONTROLS and {"", "control_"} <= poses.keys()
    if has_standard_control and (fault := _path_fault(row.get("trajectory"), poses[""], poses["control_"])):
        findings.faults.append(f"{_where(row, 'control_c2w')}: {fault}")


def _where(row: Row, column: str) -> str:
    reference = row[column].reference
    return reference.name if reference.path else f"{row['case']}: {column}"


def _wrong_frames(c2w: np.ndarray, intrinsics: np.ndarray) -> dict[str, np.ndarray]:
    """For each way in which a camera can be wrong, the (T,) frames on which it is."""
    rotations = c2w[:, :3, :3]
    return {
        "the rotation is not orthonormal": np.abs(rotations @ rotations.mT - np.eye(3)).max((1, 2)) > TOLERANCE,
        "the rotation is mirrored": np.linalg.det(rotations) < 0,
        "the last row is not 0, 0, 0, 1": np.abs(c2w[:, 3] - (0, 0, 0, 1)).max(1) > TOLERANCE,
        "a focal length is not positive": intrinsics[:, [0, 1], [0, 1]].min(1) <= 0,
    }


def _path_fault(name: str | None, source: np.ndarray, control: np.ndarray) -> str | None:
    if name not in PATHS:
        return f"its trajectory {name!r} is none of {', '.join(PATHS)}"
    relative = _relative(name, len(source))

    allowed = TOLERANCE + 1e-6 * np.abs(source).max()
    error = np.abs(source @ relative - control).max()
    if error <= allowed:
        return None
    for convention in _OTHER_CONVENTIONS:
        if np.abs(convention.to_opencv_c2w(source) @ relative - convention.to_opencv_c2w(control)).max() <= allowed:
            axes = "in OpenGL axes (y up, z back)" if convention.axes == OPENGL else "in OpenCV axes"
            return (
                f"the control is {name} only {axes} with {convention.direction} matrices, and was not read so. If "
                f'the files are so, pass names={{"camera_convention": "{" ".join(map(str, convention))}"}}'
            )
    return f"the control is not source @ {name}: it is off by up to {error:.3g}"


def check_set(catalog: Geo4dCatalog, rows: list[Row], findings: Findings) -> None:
    """Pairs and counts, then where each column comes from, and what is there and unused, or expected and absent."""
    manifest, facts = catalog.manifest, FACTS[catalog.config]
    entries = manifest.entries
    _check_pairs(manifest, findings)
    if findings.is_full(manifest.source.is_repo(REPO), facts.cases):
        findings.count(manifest.name, "cases", len(entries), facts.cases)
        findings.count(manifest.name, "sources", len({entry.source for entry in entries.values()}), facts.sources)
        paired = sum(bool(entry.target) for entry in entries.values())
        findings.count(manifest.name, "cases with a target", paired, facts.paired)
    _check_sequences(catalog, rows, findings)
    findings.origins = origins(catalog)
    if catalog.config in WITH_STANDARD_CONTROLS:
        _summarise_axes(rows, findings)
    expected = [column.name for column in COLUMNS.values() if catalog.config in column.only or column.name == "caption"]
    if absent := [name for name in expected if all(row.get(name) is None for row in rows)]:
        findings.notes.append(f"no case has {', '.join(absent)}")


def _check_pairs(manifest: Manifest, findings: Findings) -> None:
    entries = manifest.entries
    used = Counter(entry.pair_id for entry in entries.values())
    with_target = {entry.pair_id for entry in entries.values() if entry.target}
    target_keys = manifest.names["target_path"] or ("target_path",)
    for pair_id, pair in manifest.pairs.items():
        if any(map(pair.get, target_keys)) and pair_id not in with_target:
            findings.faults.append(f"{manifest.name}: no case with a target has the pair {pair_id!r}")
    for case, entry in entries.items():
        if entry.target and manifest.pairs and (entry.pair_id not in manifest.pairs or used[entry.pair_id] > 1):
            findings.faults.append(
                f"{manifest.name}, case {case!r}: its pair {entry.pair_id!r} is not in the pairing, or not its own"
            )
        if entry.target == entry.source:
            findings.faults.append(f"{manifest.name}, case {case!r}: its target is its source")


def _summarise_axes(rows: list[Row], findings: Findings) -> None:
    """Say how many controls bear out the axes. `check_cameras` has reported those that do not."""
    names = []
    for row in rows:
        source, control = (attempt(np.asarray, row.get(name)) for name in ("c2w", "control_c2w"))
        are_poses = all(isinstance(own, np.ndarray) and own.ndim == 3 for own in (source, control))
        if are_poses and _path_fault(row.get("trajectory"), np.asarray(source), np.asarray(control)) is None:
            names.append(row["trajectory"])
    findings.notes.append(
        f"axes: {len(names):,} of {len(rows):,} controls are source @ their standard path in OpenCV's axes, "
        f"on {len(set(names))} of the {len(PATHS)} paths"
    )


def _check_sequences(catalog: Geo4dCatalog, rows: list[Row], findings: Findings) -> None:
    manifest, maker = catalog.manifest, Cases(catalog.layout, [])
    used = {array.reference.path for array in arrays_in(rows)} | manifest.files.opened
    views = dict.fromkeys(view for entry in manifest.entries.values() for view in maker.views(entry) if view)
    unused: Counter[str] = Counter()
    for view in views:
        with findings.collecting():
            unused.update(re.sub(r"\d+", "N", item.name) for item in view.sequence.items if item.path not in used)
            if view.mapping_item is None and FACTS[catalog.config].time_structure != "original":
                raise manifest.names.missing(view.name, "mapping_file", view.sequence.held(), "mapping file")
    if unused:
        listed = [f"{name} ({count})" for name, count in unused.most_common()]
        findings.notes.append(f"in sequences and used by no column: {abbreviate(listed, 20)}")
    if cut := [row["case"] for row in rows if any(array.reference.frames for array in arrays_in([row]))]:
        findings.notes.append(
            f"source and target differ in time ids, and were cut to the shared ones: {abbreviate(cut)}"
        )

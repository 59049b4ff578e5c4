"""What geo4d's card says of cameras, pairs and whole sets, and where the assumed names do not fit."""

import re
from collections import Counter
from functools import cache

import numpy as np

from datasets4d.formats.keyframes import camera_path
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.runtime.text import abbreviate
from datasets4d.sets.catalog import Row, arrays_in
from datasets4d.sets.findings import Findings
from datasets4d.sets.geo4d.catalog import Geo4dCatalog
from datasets4d.sets.geo4d.columns import COLUMNS
from datasets4d.sets.geo4d.facts import FACTS, REPO

TOLERANCE = 1e-3
_OPENGL = np.diag([1.0, -1, -1, 1])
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
    has_standard_control = config in ("dynpose", "spatialvid") and {"", "control_"} <= poses.keys()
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

    def error(path: np.ndarray) -> float:
        return float(np.abs(source @ path - control).max())

    allowed = TOLERANCE + 1e-6 * np.abs(source).max()
    if error(relative) <= allowed:
        return None
    if error(_OPENGL @ relative @ _OPENGL) <= allowed:
        return f"the control is {name} only in OpenGL axes (y up, z back), and the card states OpenCV's"
    return f"the control is not source @ {name}: it is off by up to {error(relative):.3g}"


def check_set(catalog: Geo4dCatalog, rows: list[Row], findings: Findings) -> None:
    """Pairs and counts, then notes on whatever is there and unused, or expected and absent."""
    manifest, facts = catalog.manifest, FACTS[catalog.config]
    entries = manifest.entries
    used = Counter(entry.pair_id for entry in entries.values())
    for pair_id, pair in manifest.pairs.items():
        if manifest.names.find("target_path", pair) and not any(
            e.target and e.pair_id == pair_id for e in entries.values()
        ):
            findings.faults.append(f"{manifest.name}: no case with a target has the pair {pair_id!r}")
    for case, entry in entries.items():
        if entry.target and manifest.pairs and (entry.pair_id not in manifest.pairs or used[entry.pair_id] > 1):
            findings.faults.append(
                f"{manifest.name}, case {case!r}: its pair {entry.pair_id!r} is not in the pairing, or not its own"
            )
        if entry.target == entry.source:
            findings.faults.append(f"{manifest.name}, case {case!r}: its target is its source")
    if findings.is_full(manifest.source.is_repo(REPO), facts.cases):
        findings.count(manifest.name, "cases", len(entries), facts.cases)
        findings.count(manifest.name, "sources", len({entry.source for entry in entries.values()}), facts.sources)
        findings.count(
            manifest.name, "cases with a target", sum(bool(e.target) for e in entries.values()), facts.paired
        )
    _check_sequences(catalog, rows, findings)
    expected = [column.name for column in COLUMNS.values() if catalog.config in column.only or column.name == "caption"]
    if absent := [name for name in expected if all(row.get(name) is None for row in rows)]:
        findings.notes.append(f"no case has {', '.join(absent)}")
    read = {name for names in manifest.names.values() for name in names}
    if keys := sorted({key for entry in entries.values() for key in entry.record} - read):
        findings.notes.append(f"case keys that reach only `metadata`: {abbreviate(keys, 40)}")
    extensions = manifest.names.find("extensions", manifest.document)
    if extensions and manifest.names.find("masks", extensions) is None:
        findings.notes.append(f"no mask is declared under the assumed names; the extensions are {extensions!r:.1000}")


def _check_sequences(catalog: Geo4dCatalog, rows: list[Row], findings: Findings) -> None:
    entries = catalog.manifest.entries.values()
    referred = {array.reference.path for array in arrays_in(rows)}
    unused: Counter[str] = Counter()
    for folder in dict.fromkeys(path for entry in entries for path in (entry.source, entry.target) if path is not None):
        with findings.collecting():
            sequence = catalog.sequence(folder)
            read = {sequence.find("mapping_file"), sequence.find("caption_file")}
            names = {*sequence.others, *sequence.png_folders} - read
            unused.update(re.sub(r"\d+", "N", name) for name in names if f"{folder}/{name}".rstrip("/") not in referred)
            if sequence.mapping is None and FACTS[catalog.config].time_structure != "original":
                raise catalog.manifest.names.missing(sequence.name, "mapping_file", set(sequence.others))
    if unused:
        listed = [f"{name} ({count})" for name, count in unused.most_common()]
        findings.notes.append(f"in sequences and used by no column: {abbreviate(listed, 20)}")
    if catalog.config == "dycheck":
        cut = [row["case"] for row in rows if any(array.reference.frames for array in arrays_in([row]))]
        if cut:
            findings.notes.append(
                f"source and target differ in time ids, and were cut to the shared ones: {abbreviate(cut)}"
            )

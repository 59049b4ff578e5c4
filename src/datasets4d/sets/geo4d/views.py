"""A source and perhaps a target on one timeline."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from datasets4d.formats.exr import EXR
from datasets4d.formats.inline import INLINE
from datasets4d.formats.npz import NPZ
from datasets4d.formats.reference import Reference
from datasets4d.kinds import Grid, Size
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import Row
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.sequence import SequenceFolder

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True)
_CAMERA_AND_ID = re.compile(r"[0-9]+_([0-9]+)\.png")


def camera_columns(prefix: str, file: Reference, count: int, hw: Size) -> Row:
    """The poses and intrinsics that a camera file holds."""
    grid = Grid(hw=hw)
    return {
        f"{prefix}c2w": file.replace(key="c2w", shape=[count, 4, 4], grid=grid),
        f"{prefix}intrinsics": file.replace(key="intrinsics", shape=[count, 3, 3], grid=grid),
    }


class Views:
    """What the cases that differ only in their control share. `columns` has those of the `wanted` ones."""

    def __init__(
        self, wanted: Iterable[str], source: SequenceFolder, target: SequenceFolder | None, count: int, hw: Size
    ) -> None:
        self.manifest, self.config, self.wanted = source.manifest, source.manifest.config, set(wanted)
        self.source, self.target, self.count, self.hw = source, target, count, hw
        self.stored = dict.fromkeys((source, target), count)  # the frames that each side's files hold
        self.frames: dict[SequenceFolder | None, list[int] | None] = dict.fromkeys((source, target))
        self.ids: list[int] = []  # those of the first pictures, for files without a mapping to agree with
        if target and self.config == "dycheck":
            self._match_by_time(source, target)
        self.columns: Row = {"num_frames": self.count, "height": hw[0], "width": hw[1]}
        for prefix, side in (("", source), ("target_", target)):
            if side:
                self.columns |= self._side(prefix, side)
        if self.config == "dynpose":
            self.columns |= self._vipe(source)

    def _times(self, side: SequenceFolder) -> list[int] | None:
        return side.times(self.config, required=FACTS[self.config].time_structure != "original")

    def _match_by_time(self, source: SequenceFolder, target: SequenceFolder) -> None:
        """Keep the time ids that both cameras have, so that equal indices are the same instant."""
        places = {}
        for side in (source, target):
            if source.mapping is None and target.mapping is None:
                return
            if (times := self._times(side)) is None:
                raise side.names.missing(side.name, "mapping_file", set(side.others))
            places[side] = {time: frame for frame, time in enumerate(times)}
            if len(places[side]) < len(times):
                raise DataError(f"{side.name}: its mapping file gives two frames one time id")
        common = [time for time in places[source] if time in places[target]]
        if not common:
            raise DataError(f"{target.name}: it shares no time id with its source, {source.name}")
        self.count = len(common)
        for side, place in places.items():
            frames, self.stored[side] = [place[time] for time in common], len(place)
            self.frames[side] = None if frames == list(range(len(place))) else frames

    def _cut(self, side: SequenceFolder) -> dict[str, Any]:
        """The reference fields that put a side's files on the timeline."""
        return {"frames": self.frames[side], "total": self.stored[side]} if self.frames[side] else {}

    def _require_ids(self, side: SequenceFolder, pictures: Reference) -> None:
        """Files are matched by position. Where DyCheck's names carry the time id, they must bear that out."""
        named = [_CAMERA_AND_ID.fullmatch(name) for name in pictures.names or ()]
        if self.config == "dycheck" and all(named):
            ids = [int(found[1]) for found in named if found]
            self.ids = self.ids or ids
            for name, have, want in zip(pictures.names or (), ids, self._times(side) or self.ids):
                if have != want:
                    raise DataError(f"{pictures.name}/{name}: by its place it should have the time id {want}")

    def _require(self, side: SequenceFolder, what: str, count: int) -> None:
        if count != self.stored[side]:
            raise DataError(f"{side.name}: {what} has {count} frames, and the sequence should have {self.stored[side]}")

    def _pixels(self, side: SequenceFolder, reference: Reference | None, *channels: int) -> Reference | None:
        if reference is None:
            return None
        if reference.names is not None:
            self._require(side, f"{reference.path}", len(reference.names or ()))
            self._require_ids(side, reference)
        return reference.replace(shape=[self.count, *self.hw, *channels], **self._cut(side))

    def _side(self, prefix: str, side: SequenceFolder) -> Row:
        frames, wanted = self.frames[side], self.wanted
        row: Row = {}
        if f"{prefix}video" in wanted:
            row[f"{prefix}video"] = self._pixels(side, side.pictures, 3)
        if wanted & {f"{prefix}c2w", f"{prefix}intrinsics"}:
            row |= camera_columns(prefix, side.camera.replace(**self._cut(side)), self.count, self.hw)
        if f"{prefix}time" in wanted:
            mapped = self._times(side)
            times = np.arange(self.stored[side]) if mapped is None else np.array(mapped, np.int64)
            self._require(side, "its mapping file", len(times))
            row[f"{prefix}time"] = INLINE.holding(times if frames is None else times[frames])
        masks = {f"{prefix}valid_mask": "valid"}
        masks |= {"covisible_mask": "covisible"} if prefix else {"dynamic_mask": "dynamic", "sky_mask": "sky"}
        for name in wanted.intersection(masks):
            mask = side.mask(masks[name])
            if mask is None and name == "dynamic_mask":
                mask = side.mask("background")
            if mask is None and masks[name] == "valid" and self.config == "dycheck" and side.pictures.names:
                mask = side.pictures.replace(dtype="bool", convert="alpha")
            row[name] = self._pixels(side, mask)
        return row

    def _vipe(self, side: SequenceFolder) -> Row:
        row: Row = {}
        if "depth" in self.wanted and (path := side.find("depth_file")):
            row["depth"] = side.reference(EXR, path, shape=[self.count, -1, -1])
        for name, file, key in (
            ("vipe_c2w", "vipe_pose_file", "vipe_data"),
            ("vipe_frames", "vipe_pose_file", "vipe_frames"),
            ("vipe_intrinsics", "vipe_intrinsics_file", "vipe_data"),
        ):
            if name in self.wanted and (path := side.find(file)):
                row[name] = side.reference(NPZ, path, key=side.names[key][0])
        return row

    def metadata(self, record: dict[str, Any], pair: Any) -> str:
        """The JSON object of one case's entry and pair, and of what the cases share."""
        members = _json_members({"case": record, "pair": pair}) + self._shared_metadata
        return "{" + ", ".join(members) + "}"

    @cached_property
    def _shared_metadata(self) -> list[str]:
        """It is long, so it is serialised once for all of the cases."""
        mappings = {"mapping": self.source.mapping, "target_mapping": self.target and self.target.mapping}
        return _json_members({"manifest": self.manifest.shared, **mappings})


def _json_members(values: dict[str, Any]) -> list[str]:
    """`"key": value` for each value that is not None."""
    return [f'"{key}": {_ENCODER.encode(value)}' for key, value in values.items() if value is not None]

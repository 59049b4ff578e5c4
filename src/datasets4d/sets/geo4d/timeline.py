"""A source and perhaps a target on one timeline: the array columns that their cases share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from datasets4d.formats.cameras import C2W, INTRINSICS
from datasets4d.formats.inline import INLINE
from datasets4d.formats.reference import Reference
from datasets4d.kinds import Size
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d import extras
from datasets4d.sets.geo4d.columns import COLUMNS
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.found import Found, Outcome, attempt
from datasets4d.sets.geo4d.mask_meanings import COVISIBLE, DYNAMIC, SKY, VALID
from datasets4d.sets.geo4d.runs import Run
from datasets4d.sets.geo4d.times import lists_frames
from datasets4d.sets.geo4d.view import View

SOURCE_MASKS = {"dynamic_mask": DYNAMIC, "sky_mask": SKY, "valid_mask": VALID}
TARGET_MASKS = {"target_valid_mask": VALID, "covisible_mask": COVISIBLE}


class Timeline:
    """`length` and `size` are the source's. `columns` has the outcome of each of the `wanted` ones."""

    def __init__(
        self,
        wanted: Iterable[str],
        source: View,
        target: View | None,
        length: Found | DataError,
        size: Found | DataError,
    ) -> None:
        self.config, self.source, self.target, self._length, self._size = source.config, source, target, length, size
        self._stored: dict[View, int] = {}  # the frames that a side's files hold, where the timeline has fewer
        self._frames: dict[View, list[int]] = {}  # which of those are on the timeline
        self._unmatched: DataError | None = None
        if target and self.config == "dycheck":
            self._unmatched = attempt(self._match_by_time, source, target)
        finders: dict[str, Callable[[], Outcome]] = {
            "num_frames": lambda: self._length,
            "height": lambda: self._side_of_picture(0),
            "width": lambda: self._side_of_picture(1),
            **self._finders("", source, SOURCE_MASKS),
            **(self._finders("target_", target, TARGET_MASKS) if target else {}),
        }
        if self.config == "dynpose":
            finders |= {name: partial(extras.vipe_array, source.sequence, name) for name in extras.VIPE}
            finders["depth"] = self._depth
        self.columns = {name: attempt(finders[name]) for name in wanted if name in finders}

    @property
    def count(self) -> int:
        """T. It is an error for every column that needs it if nothing tells it."""
        if isinstance(self._length, DataError):
            raise self._length
        return self._length.value

    @property
    def hw(self) -> Size | None:
        """The pictures' size, if it is known."""
        return None if isinstance(self._size, DataError) else self._size.value

    def _side_of_picture(self, axis: int) -> Outcome:
        return self._size if isinstance(self._size, DataError) else self._size.holding(self._size.value[axis])

    def _finders(self, prefix: str, view: View, masks: dict[str, str]) -> dict[str, Callable[[], Outcome]]:
        if view is self.target and self._unmatched:
            names = [f"{prefix}{name}" for name in ("video", C2W, INTRINSICS, "time")]
            return dict.fromkeys([*names, *masks], lambda: self._unmatched)
        return {
            f"{prefix}video": lambda: self._timed(view, self._pixels(view, view.pictures, 3)),
            f"{prefix}c2w": lambda: self._timed(view, self._camera(view, C2W)),
            f"{prefix}intrinsics": lambda: self._timed(view, self._camera(view, INTRINSICS)),
            f"{prefix}time": partial(self._times, view),
            **{name: partial(self._mask, view, name, what) for name, what in masks.items()},
        }

    def _timed(self, view: View, found: Found) -> Found:
        """A retimed pair is cut by its times, whichever columns are selected. No times at all mark them as unknown."""
        if FACTS[self.config].time_structure != "retimed" or self.target is None:
            return found
        times = attempt(lambda: view.times)
        return found.holding(found.value.with_times(times.value if isinstance(times, Found) else []))

    def _match_by_time(self, source: View, target: View) -> None:
        """Keep the time ids that both cameras have, so that equal indices are the same instant."""
        if source.time_ids is None and target.time_ids is None:
            return  # the card says that a pair is stored matched
        places = {}
        for view in (source, target):
            if (ids := view.time_ids) is None:
                raise view.names.missing(view.name, "mapping_file", view.sequence.held(), "mapping file")
            places[view] = {time: frame for frame, time in enumerate(ids.value)}
            if len(places[view]) < len(ids.value):
                raise DataError(f"{view.name}: {ids.file} gives two frames one time id")
            origin = ids._replace(rule="the time ids that both cameras have")
        common = [time for time in places[source] if time in places[target]]
        if not common:
            raise DataError(f"{target.name}: it shares no time id with its source, {source.name}")
        self._length = origin.holding(len(common))
        for view, place in places.items():
            frames = [place[time] for time in common]
            if frames != list(range(len(place))):
                self._frames[view], self._stored[view] = frames, len(place)

    def _cut(self, view: View) -> dict[str, Any]:
        """The reference fields that put a side's files on the timeline."""
        return {"frames": self._frames[view], "total": self._stored[view]} if view in self._frames else {}

    def _stored_count(self, view: View) -> int:
        return self._stored.get(view) or self.count

    def _pixels(self, view: View, found: Found, *channels: int) -> Found:
        if isinstance(self._size, DataError):
            raise self._size
        reference: Reference = found.value
        if run := view.sequence.run_of(reference):
            self._require_frames(view, run, reference.name)
        return found.holding(reference.replace(shape=[self.count, *self._size.value, *channels], **self._cut(view)))

    def _require_frames(self, view: View, run: Run, where: str) -> None:
        """A run's numbers must be those of frames, and a mask's must not contradict its pictures'."""
        times = attempt(lambda: view.time_ids)
        known = times.value if isinstance(times, Found) else None
        run.require_frames(where, self._stored_count(view), known, by_id=self.config == "dycheck")
        pictures = attempt(lambda: view.picture_item.run)
        # Two runs may differ in their numbers only if one counts the frames and the other has their times.
        by_time = known in (run.numbers, getattr(pictures, "numbers", None)) and known != list(range(len(run.numbers)))
        if isinstance(pictures, Run) and run.numbers != pictures.numbers and not (known and by_time):
            raise DataError(
                f"{where}: it has {run.names[0]} to {run.names[-1]}, and the pictures are "
                f"{pictures.names[0]} to {pictures.names[-1]}"
            )

    def _mask(self, view: View, name: str, what: str) -> Found | None:
        found = view.mask(what, expected=self.config in COLUMNS[name].only)
        return found and self._pixels(view, found)

    def _camera(self, view: View, key: str) -> Found:
        found = view.camera(key, self.count, self.hw)
        return found.holding(found.value.replace(**self._cut(view))) if view in self._frames else found

    def _times(self, view: View) -> Found | None:
        """Only a source that keeps its original timing can do without a mapping."""
        keeps_timing = FACTS[self.config].time_structure == "original" and view is self.source
        if keeps_timing and (view.mapping_item is None or not lists_frames(view.mapping)):
            return Found(INLINE.holding(np.arange(self.count)), "", "", "0 to T - 1: the set keeps the original timing")
        if view.times is None:
            return None
        times = np.array(view.times.value, np.int64)
        if len(times) != self._stored_count(view):
            raise DataError(
                f"{view.name}: its mapping file has {len(times)} frames, "
                f"and the sequence should have {self._stored_count(view)}"
            )
        return view.times.holding(INLINE.holding(times[self._frames.get(view, slice(None))]))

    def _depth(self) -> Found | None:
        intrinsics = attempt(self._camera, self.source, INTRINSICS)
        return extras.depth(
            self.source.sequence, self.count, intrinsics.value if isinstance(intrinsics, Found) else None
        )

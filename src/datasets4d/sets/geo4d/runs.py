"""Numbered PNG files: which of them belong together, and whether their numbers make them the frames of a sequence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from datasets4d.runtime.errors import DataError

_FIRST_NUMBER = re.compile(r"([^0-9]*)([0-9]{1,18})(.*)\.png", re.IGNORECASE | re.DOTALL)  # as in 00012_cam0.png
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9/]*)\.png", re.IGNORECASE | re.DOTALL)
# What file managers and browsers add to the name of a copy.
_COPY = re.compile(r"( ?\([0-9]+\)| [0-9]+|[ _-]+copy( ?\(?[0-9]+\)?)?)+(?=\.\w+$)|(?<=/)copy of ", re.IGNORECASE)
_CAMERA = re.compile("[0-9]+_")


class Run(NamedTuple):
    """The files of one folder whose names differ only in a number, in the order of that number."""

    folder: str
    prefix: str
    suffix: str
    names: list[str]
    numbers: list[int]

    @property
    def has_time_ids(self) -> bool:
        """Whether the files are named as DyCheck's are: `<camera>_<time id>`."""
        return bool(_CAMERA.fullmatch(self.prefix))

    @property
    def is_consecutive(self) -> bool:
        """Whether the numbers have no gap."""
        return all(after - before == 1 for before, after in pairwise(self.numbers))

    def require_frames(self, where: str, count: int | None, times: Sequence[int] | None, *, by_id: bool) -> None:
        """Refuse numbers that do not say which file is which frame. With `by_id`, DyCheck's names must be `times`."""
        if count is not None and len(self.names) != count:
            raise DataError(
                f"{where} has {len(self.names)} frames, and the sequence should have {count}{self._first_break()}"
            )
        are_ids = by_id and self.has_time_ids
        for name, number, time in zip(self.names, self.numbers, times if are_ids and times else ()):
            if number != time:
                raise DataError(f"{where}/{name}: by its place it should have the time id {time}")
        is_repeated = len(set(self.numbers)) < len(self.numbers)
        if is_repeated or not (self.is_consecutive or are_ids or self.numbers == list(times or ())):
            raise DataError(f"{where}: its files are not numbered as frames are{self._first_break()}")

    def _first_break(self) -> str:
        for (before, first), (after, second) in pairwise(zip(self.numbers, self.names)):
            if after - before != 1:
                return f". {first} is followed by {second}"
        return ""


def without_copies(paths: Iterable[str]) -> list[str]:
    """The paths, less each that is named as a copy of another."""
    listed = list(paths)
    present = set(listed)
    may_be_copies = [path for path in listed if " " in path or "(" in path or "opy" in path]
    copies = {path for path in may_be_copies if (first := _COPY.sub("", path)) != path and first in present}
    return [path for path in listed if path not in copies]


def split_runs(paths: Iterable[str]) -> tuple[list[Run], list[str]]:
    """The runs among the paths, and the other paths."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    others = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if name[-4:].lower() == ".png" and _LAST_NUMBER.fullmatch(name):
            by_folder[folder].append(name)
        else:
            others.append(path)
    runs = []
    for folder, names in sorted(by_folder.items()):
        by_last = _runs(folder, names, _LAST_NUMBER)
        by_first = by_last if len(by_last) == 1 else _runs(folder, names, _FIRST_NUMBER)
        runs += by_first if len(by_first) < len(by_last) else by_last
    return runs, others


def _runs(folder: str, names: list[str], numbered: re.Pattern[str]) -> list[Run]:
    groups: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        found = numbered.fullmatch(name)
        assert found is not None
        groups[found[1].lower(), found[3].lower()].append((int(found[2]), name))
    runs = []
    for (prefix, suffix), files in sorted(groups.items()):
        files.sort()
        runs.append(Run(folder, prefix, suffix, [name for _, name in files], [number for number, _ in files]))
    return runs

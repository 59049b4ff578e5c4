"""Which frame each of a run of numbered files is. A file's place among the others never decides it."""

import re
from collections.abc import Hashable, Mapping

from datasets4d.runtime.errors import DataError

_DIGITS = re.compile("[0-9]+")
_MOST_NUMBERS = 8  # in one name, counted from its end, that may be the frame's


def by_number(owner: object, contents: Mapping[str, Hashable]) -> dict[int, str]:
    """The files of the one numbered run, by number.

    `contents` has something that stands for each file's bytes, by its path. Files without a number are left out. So is
    a stray copy, which adds to a name of the run, as `00003 (1).exr` does, or repeats one of its files' bytes.
    """
    stems = {path: path.rpartition(".")[0].lower() for path in contents}
    stems = {path: stem for path, stem in stems.items() if _DIGITS.search(stem.rpartition("/")[2])}
    if not stems:
        return {}
    pattern = _pattern_of(list(stems.values()))
    run: dict[int, str] = {}
    others = []
    for path, stem in stems.items():
        if not (found := pattern.match(stem)):
            others.append(path)
        elif found.end() == len(stem) and (first := run.setdefault(int(found[1]), path)) != path:
            raise DataError(f"{owner}: {first} and {path} have the same number. Remove one of them")
    known = {contents[path] for path in run.values()}
    for path in others:
        if contents[path] not in known:
            raise DataError(f"{owner}: {run[min(run)]} and {path} are not of one numbered run. Remove what is no frame")
    return dict(sorted(run.items()))


def _pattern_of(stems: list[str]) -> re.Pattern[str]:
    """The form of the shortest name, since a copy's is longer, with a group for the number that most names vary."""
    shortest = min(stems, key=len)
    numbers = list(_DIGITS.finditer(shortest, shortest.rfind("/") + 1))[-_MOST_NUMBERS:]
    candidates = []
    for number in numbers:
        before, after = re.escape(shortest[: number.start()]), re.escape(shortest[number.end() :])
        pattern = re.compile(f"{before}([0-9]{{1,255}}){after}")
        matches = sum(pattern.fullmatch(stem) is not None for stem in stems)
        candidates.append(((matches, len(number[0]), number.start()), pattern))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def by_frame(owner: object, run: Mapping[int, str], count: int) -> dict[int, str]:
    """The same files by frame, for a case of `count` frames. Their numbers must show whether they start at 0 or 1."""
    if not run:
        raise DataError(f"{owner}: it holds no numbered frames, and its case has {count}")
    low, high = min(run), max(run)
    held = f"it holds {len(run)} numbered files, {run[low]} to {run[high]}, and its case has {count} frames"
    if high > count or (low, high) == (0, count):
        raise DataError(f"{owner}: {held}")
    if low > 0 and high < count:
        raise DataError(f"{owner}: {held}. With one end missing, the numbers could start at 0 or at 1")
    first = int(low > 0)
    return {number - first: path for number, path in run.items()}

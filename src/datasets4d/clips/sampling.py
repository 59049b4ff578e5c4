"""Which frames of a case each clip has."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from datasets4d.runtime.errors import unknown

Sample = Literal["windows", "uniform", "random"]
Tail = Literal["drop", "overlap"]
Short = Literal["skip", "keep", "pad", "error"]


@dataclass(frozen=True)
class Sampling:
    """`Clips` describes each field. `steps` are those to draw from, in rising order."""

    length: int | None
    hop: int | None
    steps: Sequence[int]
    sample: Sample
    tail: Tail
    short: Short

    def __post_init__(self) -> None:
        for name, value in (("length", self.length), ("hop", self.hop), ("step", min(self.steps, default=0))):
            if value is not None and operator.index(value) < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        choices = {"tail": (self.tail, Tail), "short": (self.short, Short), "sample": (self.sample, Sample)}
        for name, (choice, valid) in choices.items():
            if choice not in valid.__args__:  # type: ignore[attr-defined]
                raise unknown(f"{name} rule", choice, valid.__args__)  # type: ignore[attr-defined]
        if self.length is None and (self.sample != "windows" or self.short == "pad"):
            raise ValueError('sample="uniform", sample="random" and short="pad" need a length')
        if self.sample != "windows" and (self.hop is not None or self.tail != "drop"):
            raise ValueError(f'sample="{self.sample}" gives one clip for each case, so it takes neither hop nor tail')
        if self.sample == "uniform" and list(self.steps) != [1]:
            raise ValueError('sample="uniform" spreads the frames over the whole case, so it takes no step')

    @property
    def is_random(self) -> bool:
        """Whether a clip's frames are drawn."""
        return self.sample == "random" or len(self.steps) > 1

    @property
    def span(self) -> int:
        """The fewest frames that a case must have for a clip of the full length."""
        return ((self.length or 1) - 1) * self.steps[0] + 1

    def skips_frames(self, count: int) -> bool:
        """Whether a clip of a case of `count` frames may have two that are no neighbours."""
        if self.sample == "uniform":
            return 1 < (self.length or 0) < count
        return self.steps[-1] > 1 and self.length != 1

    def starts(self, count: int) -> Sequence[int]:
        """The first frame of each clip of a case, before any draw."""
        if self.length is None:
            return [0]
        if count < self.span:
            return [0] if self.short == "keep" or (self.short == "pad" and count) else []
        if self.sample != "windows":
            return [0]
        last = count - self.span
        starts = range(0, last + 1, self.hop or self.length)
        return [*starts, last] if self.tail == "overlap" and starts[-1] != last else starts

    def frames(self, count: int, start: int, generator: Callable[[], np.random.Generator]) -> Sequence[int]:
        """The frames of one clip, without padding. A step is drawn from those that fit the case."""
        if self.sample == "uniform" and count >= self.span:
            return np.linspace(0, count - 1, self.length or 0).round().astype(int).tolist()
        step, gaps = self.steps[0], (self.length or 1) - 1
        if self.is_random and count >= self.span:
            rng = generator()
            fitting = [own for own in self.steps if start + gaps * own < count]
            step = fitting[rng.integers(len(fitting))]
            start = int(rng.integers(count - gaps * step)) if self.sample == "random" else start
        return range(start, count, step)[: self.length]


def as_steps(step: int | Sequence[int]) -> Sequence[int]:
    """The steps of one number, a `range`, or a pair that has both of its ends."""
    if isinstance(step, range):
        return sorted(step)
    if not isinstance(step, Sequence):
        return [operator.index(step)]
    if len(step) != 2 or step[0] > step[1]:
        raise ValueError(f"step must be a number, a range, or the least and the most, not {step!r}")
    return range(step[0], step[1] + 1)

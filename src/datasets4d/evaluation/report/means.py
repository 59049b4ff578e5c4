"""Macro and micro means of each group, and their confidence intervals. K is the number of models times metrics."""

import zlib
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from datasets4d.evaluation.report.cases import SET, Cases, Layer

MEANS = ("macro", "micro")


@dataclass(frozen=True)
class Resampling:
    """How intervals are made. Without resamples there are none."""

    confidence: float
    resamples: int
    seed: int

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, such as 0.95, and is {self.confidence!r}")
        for name, value in (("resamples", self.resamples), ("seed", self.seed)):
            if not isinstance(value, int | np.integer) or value < 0:
                raise ValueError(f"{name} must be a whole number of at least 0, and is {value!r}")

    def draw(self, set_name: str, scenes: int) -> np.ndarray:
        """(scenes, resamples) uint8: how often each resample holds each scene.

        The seed depends on nothing else in the report, so all models get the same draws, and sets independent ones.
        """
        rng = np.random.default_rng([self.seed, zlib.crc32(repr(set_name).encode()), scenes])
        counts = np.empty((self.resamples, scenes), np.uint8)
        for block in np.array_split(counts, 1 + counts.size // 2**15):  # small enough to stay in the CPU's cache
            drawn = rng.integers(scenes, size=block.shape)
            drawn += scenes * np.arange(len(block))[:, None]
            block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
        return counts.T


def sum_by(groups: np.ndarray, values: np.ndarray, count: int, rows: np.ndarray | None = None) -> np.ndarray:
    """(count, K): each group's sum of its rows of `values`. By default `groups` has an entry for each row."""
    rows = np.arange(len(values)) if rows is None else rows
    return csr_array((np.ones(len(rows), np.int64), (groups, rows)), shape=(count, len(values))) @ values


def group_means(values: np.ndarray, cases: Cases, layer: Layer) -> np.ndarray:
    """(groups, 2, K): the macro and micro means of (cases, K) values, leaving out NaN. NaN where nothing is left."""
    group_count = len(layer.values)
    # A part is the cases of one group in one set. Extended precision keeps the order of rows out of the result.
    part_groups, _, sums, counts = _totals(values.astype(np.longdouble), layer, cases.sets)
    with np.errstate(invalid="ignore"):
        set_means = np.where(counts > 0, sums / counts, 0)
        macro = sum_by(part_groups, set_means, group_count) / sum_by(part_groups, counts > 0, group_count)
        micro = sum_by(part_groups, sums, group_count) / sum_by(part_groups, counts, group_count)
    return np.stack([macro, micro], axis=1).astype(float)


def _totals(values: np.ndarray, layer: Layer, division: np.ndarray) -> tuple[np.ndarray, ...]:
    """Cut each group into P parts by the cases' (N,) `division`.

    Returns each part's group (P,) in rising order, one of its cases (P,), and its sums and counts (P, K).
    """
    keys = layer.groups * len(division) + division[layer.cases]
    _, first, parts = np.unique(keys, return_index=True, return_inverse=True)
    is_scored = ~np.isnan(values)
    sums = sum_by(parts, np.where(is_scored, values, 0), len(first), layer.cases)
    counts = sum_by(parts, is_scored, len(first), layer.cases)
    return layer.groups[first], layer.cases[first], sums, counts


class Bootstrap:
    """Percentile intervals. Each set's scenes are drawn with replacement, and a scene brings all of its cases."""

    def __init__(self, values: np.ndarray, cases: Cases, resampling: Resampling) -> None:
        self._values, self._cases, self._resampling = values, cases, resampling
        self._draw = cache(resampling.draw)

    def intervals(self, layer: Layer) -> np.ndarray:
        """(groups, 2, K, 2): the low and high end for each mean. NaN where no set has two scenes with a score."""
        ends = np.full((len(layer.values), len(MEANS), self._values.shape[1], 2), np.nan)
        if self._resampling.resamples:
            groups, first_cases, sums, counts = _totals(self._values, layer, self._cases.scenes)
            bounds = np.searchsorted(groups, np.arange(len(layer.values) + 1)).tolist()
            for group, (start, stop) in enumerate(pairwise(bounds)):
                if stop - start > 1:
                    sets = self._cases.sets[first_cases[start:stop]]
                    ends[group] = self._group_ends(sets, sums[start:stop], counts[start:stop])
        return ends

    def _group_ends(self, sets: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(2, K, 2) from the set (S,), and the sums and counts (S, K), of each of a group's scenes."""
        shape = (sums.shape[1], self._resampling.resamples)
        total, total_count, total_of_means = np.zeros((3, *shape))
        set_count = np.zeros((shape[0], 1))
        varies = np.zeros(shape[0], bool)
        with np.errstate(invalid="ignore"):
            for number in np.unique(sets):
                set_name = self._cases.layers[SET].values[number]
                set_sums, set_counts = sums[sets == number], counts[sets == number]
                for columns, scene_counts in _columns_with_equal_counts(set_counts):
                    is_scored = scene_counts > 0
                    draws = self._draw(set_name, int(is_scored.sum())).astype(float)
                    drawn_sums = _weighted_sums(set_sums[is_scored][:, columns], draws)
                    drawn_count = scene_counts[is_scored] @ draws
                    total[columns] += drawn_sums
                    total_count[columns] += drawn_count
                    total_of_means[columns] += drawn_sums / drawn_count
                    set_count[columns] += 1
                    varies[columns] |= len(draws) > 1
            means = np.stack([total_of_means / set_count, total / total_count])  # (2, K, resamples)
        means.sort()
        tail = int((1 - self._resampling.confidence) / 2 * shape[1])
        # The ends are resamples' own means: between two infinite ones there is nothing to interpolate.
        return np.where(varies[:, None], means[..., [tail, -1 - tail]], np.nan)


def _columns_with_equal_counts(counts: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """The columns of (S, K) counts that are alike and not all zero, with their (S,) counts. One product serves them."""
    alike: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(counts.any(axis=0)).tolist():
        alike.setdefault(counts[:, column].tobytes(), []).append(column)
    return [(columns, counts[:, columns[0]]) for columns in alike.values()]


def _weighted_sums(sums: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(K, resamples) from (S, K) sums and (S, resamples) draws. An infinite sum counts only where it is drawn."""
    result = np.where(np.isinf(sums), 0, sums).T @ draws
    if np.isinf(sums).any():
        for infinity in (np.inf, -np.inf):
            result[(sums == infinity).T @ draws > 0] += infinity
    return result

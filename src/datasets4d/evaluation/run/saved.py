"""Scores that are saved as they are made, so that a run resumes.

They lie in the disk cache and not beside the outputs, whose folder may be read-only or someone else's.
"""

import json
from collections.abc import Callable, Mapping

from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.io import disk_cache

Outcomes = dict[str, Outcome]


def resume(
    key: str, versions: Mapping[str, str | None], compute: Callable[[list[str]], Outcomes], *, overwrite: bool
) -> Outcomes:
    """The outcome of each metric: the one saved under `key` if its version is the same, and else from `compute`.

    A metric whose version is None is never saved. Nor is an error, which may be the machine's: memory can run out.
    """
    saved = json.loads(disk_cache.read(key) or "{}")
    outcomes: Outcomes = {}
    for metric, version in versions.items():
        if not overwrite and metric in saved and saved[metric]["version"] == version:
            outcomes[metric] = _from_json(saved[metric]["outcome"])
    if stale := [metric for metric in versions if metric not in outcomes]:
        outcomes |= compute(stale)
        kept = {metric: entry for metric, entry in saved.items() if metric not in stale}
        for metric in stale:
            if versions[metric] is not None and _is_lasting(outcomes[metric]):
                kept[metric] = {"version": versions[metric], "outcome": outcomes[metric]}
        if kept != saved:
            disk_cache.write(key, json.dumps(kept, default=float).encode())
    return outcomes


def _is_lasting(outcome: Outcome) -> bool:
    return not isinstance(outcome, NoScore) or outcome.state not in (State.ERROR, State.NOT_GENERATED)


def _from_json(stored: float | list[str]) -> Outcome:
    return NoScore(State(stored[0]), stored[1]) if isinstance(stored, list) else stored

"""What scoring gives for one metric of one case, and how a table of scores keeps the reasons for its gaps."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

REASON = "reason"  # the one column of `score`'s table that is not a metric


class State(StrEnum):
    """Why there is no score."""

    NOT_APPLICABLE = "not_applicable"  # the case has nothing to compare with
    EXCLUDED = "excluded"  # the benchmark leaves the case out
    UNCOMPUTABLE = "uncomputable"  # the metric is not defined for this case
    NOT_GENERATED = "not_generated"  # the model gave no output
    NO_POSE = "no_pose"  # no cameras were estimated from the model's output
    ERROR = "error"  # the output is faulty, or scoring it failed


class NoScore(NamedTuple):
    """A metric's state, and its cause in words."""

    state: State
    cause: str


Outcome = float | NoScore


def write_reasons(outcomes: Mapping[str, Outcome]) -> str:
    """A case's `reason` cell: a line such as `psnr, ssim: not_generated: no file` for each distinct reason."""
    metrics_by_reason = defaultdict(list)
    for metric, outcome in outcomes.items():
        if isinstance(outcome, NoScore):
            metrics_by_reason[outcome].append(metric)
    lines = [
        f"{', '.join(metrics)}: {state}: {' '.join(cause.split())}"
        for (state, cause), metrics in metrics_by_reason.items()
    ]
    return "\n".join(lines)


def read_reasons(cell: str) -> dict[str, NoScore]:
    """Each metric's reason in a cell that `write_reasons` made."""
    reasons = {}
    for line in cell.splitlines():
        metrics, state, cause = line.split(": ", 2)
        for metric in metrics.split(", "):
            reasons[metric] = NoScore(State(state), cause)
    return reasons

"""What scoring gives for one metric of one case, and how a table of scores keeps the reasons for its gaps."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

from datasets4d.runtime.errors import HubError
from datasets4d.runtime.text import printable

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


def attempt[T](step: Callable[[], T], stage: str = "") -> T | NoScore:
    """What a step of scoring returns, or the error that it ends in, with `stage` before its cause."""
    try:
        return step()
    except HubError:  # a reference that cannot be fetched says nothing about the model
        raise
    except Exception as error:
        is_worded = isinstance(error, ValueError | OSError) and str(error)
        cause = str(error) if is_worded else f"{type(error).__name__}: {error}"
        return NoScore(State.ERROR, f"{stage}: {cause}" if stage else cause)


def write_reasons(outcomes: Mapping[str, Outcome]) -> str:
    """A case's `reason` cell: a line such as `psnr, ssim: not_generated: no file` for each distinct reason."""
    metrics_by_reason = defaultdict(list)
    for metric, outcome in outcomes.items():
        if isinstance(outcome, NoScore):
            metrics_by_reason[outcome].append(metric)
    lines = [
        f"{', '.join(metrics)}: {state}: {printable(' '.join(cause.split()))}"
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

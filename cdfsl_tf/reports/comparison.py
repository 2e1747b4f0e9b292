"""Paired differences between runs on the same tasks, and verdicts on a paper's claims."""

from collections.abc import Mapping, Sequence
from typing import Any

from cdfsl_tf import metrics

UNMEASURED_SEED_SPREAD = 0.03

Result = Mapping[str, Any]


def paired_difference(first: Result, second: Result, seen: bool) -> dict[str, float] | None:
    """`first` minus `second`, task by task, on the domains that both count as seen or unseen.

    None if there are no such domains, or the two were scored on different tasks.
    """
    if first["tasks_digest"] != second["tasks_digest"]:
        return None
    a, b = metrics.task_accuracies(first), metrics.task_accuracies(second)
    domains = [x for x in a if first["domains"][x]["seen"] == second["domains"][x]["seen"] == seen]
    return metrics.mean_and_interval([a[name] - b[name] for name in domains])


def seed_spread(*rows: Sequence[Result]) -> float:
    """The widest range of unseen accuracy among the seeds of any of these rows."""
    scores = [[result["unseen"]["accuracy"] for result in seeds] for seeds in rows]
    return max(max(x) - min(x) if len(x) > 1 else UNMEASURED_SEED_SPREAD for x in scores)


def verdict(difference: Mapping[str, float], spread: float) -> str:
    """On the claim that the gap is positive. It must exceed its interval and the seeds' spread."""
    if abs(difference["accuracy"]) <= max(difference["ci95"], spread):
        return "unresolved"
    return "held" if difference["accuracy"] > 0 else "failed"

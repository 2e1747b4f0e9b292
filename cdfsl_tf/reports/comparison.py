"""Paired differences between runs on the same tasks, and verdicts on a paper's claims."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from cdfsl_tf import metrics

UNMEASURED_SEED_SPREAD = 0.03
# Early validations are erratic: this is the range among DDML's seeds on rotated MNIST.
_UNMEASURED_CURVE_SPREAD = 0.05

Result = Mapping[str, Any]


def paired_difference(first: Result, second: Result, seen: bool) -> dict[str, float] | None:
    """`first` minus `second`, task by task, on the domains that both count as seen or unseen.

    None if there are no such domains, or the two were scored on different tasks or on a grid.
    """
    if first["tasks_digest"] != second["tasks_digest"] or first["grid"]:
        return None
    a, b = metrics.task_accuracies(first), metrics.task_accuracies(second)
    domains = [x for x in a if first["domains"][x]["seen"] == second["domains"][x]["seen"] == seen]
    return metrics.mean_and_interval([a[name] - b[name] for name in domains])


def difference(
    first: Sequence[Result], second: Sequence[Result], measure: str
) -> dict[str, float] | None:
    """The gap between two rows, each given as its seeds, in a claim's measure.

    On unseen domains the first seeds are paired task by task. A grid keeps no task scores, so
    its gap is between the means over seeds, with the wider interval of independent samples.
    """
    if measure == "unseen":
        return paired_difference(first[0], second[0], seen=False)
    a, b = ([_score(result, measure) for result in seeds] for seeds in (first, second))
    mean_a, mean_b = (statistics.mean(x["accuracy"] for x in seeds) for seeds in (a, b))
    return {"accuracy": mean_a - mean_b, "ci95": math.hypot(a[0]["ci95"], b[0]["ci95"])}


def seed_spread(*rows: Sequence[Result], measure: str = "unseen") -> float:
    """The widest range of the measure among the seeds of any of these rows."""
    scores = [[_score(result, measure)["accuracy"] for result in seeds] for seeds in rows]
    unmeasured = _UNMEASURED_CURVE_SPREAD if measure == "learning" else UNMEASURED_SEED_SPREAD
    return max(max(x) - min(x) if len(x) > 1 else unmeasured for x in scores)


def _score(result: Result, measure: str) -> Mapping[str, float]:
    if measure == "learning":
        return {"accuracy": statistics.mean(x["validation"] for x in result["curve"]), "ci95": 0}
    return result["unseen"] if measure == "unseen" else result["grid"][measure]


def verdict(difference: Mapping[str, float], spread: float) -> str:
    """On the claim that the gap is positive. It must exceed its interval and the seeds' spread."""
    if abs(difference["accuracy"]) <= max(difference["ci95"], spread):
        return "unresolved"
    return "held" if difference["accuracy"] > 0 else "failed"

"""From task scores to the accuracies and intervals of `metrics.json`, and its printed table."""

import base64
import json
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from cdfsl_tf.evaluation import Scores
from tfds_builders.errors import UserError

FORMAT_VERSION = 1


def mean_and_interval(domains: Sequence[np.ndarray]) -> dict[str, float] | None:
    """The mean over domains of their tasks' mean, and the half-width of its 95% interval.

    Domains are fixed and tasks are drawn, so only the spread within a domain adds variance.
    """
    if not domains:
        return None
    variance = sum(tasks.var(ddof=1) / len(tasks) for tasks in domains) / len(domains) ** 2
    quantile = special.stdtrit(sum(len(tasks) - 1 for tasks in domains), 0.975)
    return {
        "accuracy": round(float(np.mean([tasks.mean() for tasks in domains])), 5),
        "ci95": round(float(quantile * np.sqrt(variance)), 5),
    }


def summarise(scores: Scores, seen: Collection[str]) -> dict[str, Any]:
    """The entries of `metrics.json` that follow from the scores."""
    tasks = {name: counts / scores.queries for name, counts in scores.correct.items()}
    means = [float(accuracies.mean()) for accuracies in tasks.values()]
    counts = np.stack(list(scores.correct.values())).astype("<u4")
    return {
        "tasks_digest": scores.tasks_digest,
        "average": round(scores.average, 5),
        "worst": round(min(means), 5),
        "best": round(max(means), 5),
        "seen": mean_and_interval([x for name, x in tasks.items() if name in seen]),
        "unseen": mean_and_interval([x for name, x in tasks.items() if name not in seen]),
        "domains": {
            name: {**(mean_and_interval([x]) or {}), "seen": name in seen}
            for name, x in tasks.items()
        },
        "task_scores": base64.b64encode(zlib.compress(counts.tobytes(), 9)).decode(),
    }


def task_accuracies(metrics: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The accuracy of every task in a `metrics.json`, by domain."""
    counts = np.frombuffer(zlib.decompress(base64.b64decode(metrics["task_scores"])), "<u4")
    accuracies = counts.reshape(len(metrics["domains"]), -1) / (metrics["way"] * metrics["queries"])
    return dict(zip(metrics["domains"], accuracies, strict=True))


def read(path: Path) -> dict[str, Any]:
    """The contents of a result file."""
    try:
        result = json.loads(path.read_bytes())
        version, _ = result["format_version"], result["domains"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a result file, such as a run's metrics.json.") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}, from a later cdfsl-tf. Upgrade it.")
    return result


def kinds(metrics: Mapping[str, Any]) -> str:
    """The marks that a result must carry."""
    return ", ".join([x for x in ("transductive", "oracle") if metrics[x]] or ["inductive"])


def format_table(metrics: Mapping[str, Any]) -> str:
    """The per-domain table that the binaries print."""
    width = max(len("average"), *map(len, metrics["domains"]))

    def row(name: str, entry: Mapping[str, float], note: str = "") -> str:
        return f"{name:{width}}  {entry['accuracy']:.3f} ± {entry['ci95']:.3f}  {note}".rstrip()

    lines = [
        f"{metrics['method']} ({kinds(metrics)}) on {metrics['dataset']}, {metrics['split']} "
        f"split: {metrics['way']}-way {metrics['shot']}-shot, {metrics['eval_tasks']} tasks a "
        "domain, 95% intervals",
        "",
    ]
    for name, entry in sorted(metrics["domains"].items(), key=lambda item: not item[1]["seen"]):
        lines.append(row(name, entry, "seen" if entry["seen"] else "unseen"))
    lines.append("")
    lines += [row(name, metrics[name]) for name in ("seen", "unseen") if metrics[name]]
    lines += [f"{name:{width}}  {metrics[name]:.3f}" for name in ("average", "worst", "best")]
    return "\n".join(lines)

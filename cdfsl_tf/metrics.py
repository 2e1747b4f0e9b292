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

FORMAT_VERSION = 3
# What a file of an earlier format means by lacking these.
_ADDED_SINCE_1 = {
    **dict.fromkeys(("shapes", "eval_images", "eval_cells", "grid", "parameters")),
    "support": "auto",
    "pretrained": False,
    "together": False,
    "unbalanced": False,
}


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


def summarise(
    scores: Scores, seen: Collection[str], dimensions: Mapping[str, Sequence[str]] | None = None
) -> dict[str, Any]:
    """The entries of `metrics.json` that follow from the scores.

    Args:
        dimensions: the values of each, if the cells are a grid whose last dimension is the shape.
    """
    tasks, seen = scores.accuracies, set(seen)
    is_seen = {x: (x.rpartition("/")[0] if dimensions else x) in seen for x in tasks}
    means = [float(accuracies.mean()) for accuracies in tasks.values()]
    counts = np.concatenate(list(scores.correct.values())).astype("<u4").tobytes()
    return {
        "tasks_digest": scores.tasks_digest,
        "average": round(scores.average, 5),
        "worst": round(min(means), 5),
        "best": round(max(means), 5),
        "seen": mean_and_interval([x for name, x in tasks.items() if is_seen[name]]),
        "unseen": mean_and_interval([x for name, x in tasks.items() if not is_seen[name]]),
        "grid": _summarise_grid(scores, dimensions) if dimensions else None,
        "domains": {
            name: {**(mean_and_interval([x]) or {}), "seen": is_seen[name]}
            for name, x in tasks.items()
        },
        "task_scores": None if dimensions else base64.b64encode(zlib.compress(counts, 9)).decode(),
    }


def _summarise_grid(scores: Scores, dimensions: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    tasks = scores.accuracies
    along: dict[str, dict[str, list]] = {k: {x: [] for x in xs} for k, xs in dimensions.items()}
    for name, accuracies in tasks.items():
        for values, value in zip(along.values(), name.split("/"), strict=True):
            values[value].append(accuracies)
    return {
        "cells": len(tasks),
        "images": scores.images,
        "average": mean_and_interval(list(tasks.values())),
        "worst": mean_and_interval([min(tasks.values(), key=np.mean)]),
        "worst_by_chance": round(worst_by_chance(scores.average, scores.images, len(tasks)), 5),
        "dimensions": {
            name: {value: mean_and_interval(cells) for value, cells in values.items() if cells}
            for name, values in along.items()
        },
    }


def worst_by_chance(accuracy: float, images: int, cells: int) -> float:
    """The expected score of the worst of so many independent cells, all equally accurate."""
    return float(np.sum(special.bdtrc(np.arange(images), images, accuracy) ** cells) / images)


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
    return result if version == FORMAT_VERSION else {**_ADDED_SINCE_1, **result}


def kinds(metrics: Mapping[str, Any]) -> str:
    """The marks that a result must carry."""
    marks = [x for x in ("transductive", "oracle") if metrics[x]] or ["inductive"]
    marks += ["pretrained"] if metrics["pretrained"] else []
    marks += ["support from another domain"] if metrics["support"] == "other_domain" else []
    marks += ["unbalanced queries"] if metrics["unbalanced"] else []
    return ", ".join(marks)


def tasks_text(metrics: Mapping[str, Any]) -> str:
    """The shape and number of the tasks that were scored."""
    if grid := metrics["grid"]:
        return (
            f"{', '.join(metrics['shapes'])}; {grid['cells']:,} cells of {grid['images']:,} images"
        )
    return f"{metrics['way']}-way {metrics['shot']}-shot, {metrics['eval_tasks']} tasks a domain"


def format_table(metrics: Mapping[str, Any]) -> str:
    """The table that the binaries print: by domain or, for a grid, along each dimension."""
    entries = dict(sorted(metrics["domains"].items(), key=lambda item: not item[1]["seen"]))
    if grid := metrics["grid"]:
        along = grid["dimensions"]
        entries = {f"{name} {value}": x for name in along for value, x in along[name].items()}
    width = max(len("average"), *map(len, entries))

    def row(name: str, entry: Mapping[str, float], note: str = "") -> str:
        return f"{name:{width}}  {entry['accuracy']:.3f} ± {entry['ci95']:.3f}  {note}".rstrip()

    lines = [
        f"{metrics['method']} ({kinds(metrics)}) on {metrics['dataset']}, {metrics['split']} "
        f"split: {tasks_text(metrics)}, 95% intervals",
        "",
    ]
    for name, entry in entries.items():
        lines.append(row(name, entry, "" if grid else "seen" if entry["seen"] else "unseen"))
    lines.append("")
    lines += [row(name, metrics[name]) for name in ("seen", "unseen") if metrics[name]]
    lines += [f"{name:{width}}  {metrics[name]:.3f}" for name in ("average", "worst", "best")]
    if grid:
        lines.append(f"By sampling noise alone, the worst would be {grid['worst_by_chance']:.3f}.")
    return "\n".join(lines)

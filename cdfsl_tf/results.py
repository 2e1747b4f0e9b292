"""What a result file says about a run: its training, its tasks and its scores."""

import math
from pathlib import Path
from typing import Any

from cdfsl_tf import metrics, models, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data.image_set import DatasetInfo
from cdfsl_tf.data.rounds import SHAPE
from cdfsl_tf.evaluation import Scores
from cdfsl_tf.methods.base import Method

# What sizes the final score without `shapes`, and with.
TASK_SETTINGS = ("way", "shot", "queries", "eval_tasks")
GRID_SETTINGS = ("shapes", "eval_images", "eval_cells")


def result(
    folder: Path, config: Config, info: DatasetInfo, model: Method, scores: Scores
) -> dict[str, Any]:
    """A result file's contents, for the run in `folder` scored as `config` says."""
    record = workdir.read_record(folder)
    dimensions = {**info.dimensions, SHAPE: [f"{n}x{k}" for n, k in config.ways_and_shots]}
    return {
        "format_version": metrics.FORMAT_VERSION,
        **_training(folder),
        "embedder": _training(folder / "embedder") if record.embedder else None,
        "parameters": sum(math.prod(weight.shape) for weight in model.trainable_weights),
        "dataset": info.name,
        "transductive": model.transductive or config.transductive or on_queries(model, config),
        "oracle": record.oracle,
        "pretrained": record.pretrained,
        **_scoring(config),
        "hardware": runtime.hardware(),
        **metrics.summarise(scores, record.seen_domains, dimensions if config.shapes else None),
    }


def finished(folder: Path, config: Config) -> dict[str, Any] | None:
    """The stored result, if nothing is left to train, score or export."""
    if not all((folder / name).exists() for name in ("metrics.json", "saved_model")):
        return None
    stored = metrics.read(folder / "metrics.json")
    wanted = {"steps": config.steps, **_scoring(config)}
    return stored if all(stored[name] == x for name, x in wanted.items()) else None


def on_queries(model: Method, config: Config) -> bool:
    """Whether the final score adapts on each task's queries."""
    return model.adapts_unlabelled and config.support == "auto"


def _scoring(config: Config) -> dict[str, Any]:
    """What a result file says about the tasks that were scored."""
    used = GRID_SETTINGS if config.shapes else TASK_SETTINGS
    sizes = {x: getattr(config, x) if x in used else None for x in (*TASK_SETTINGS, *GRID_SETTINGS)}
    return {
        "split": config.eval_split,
        "quarter_turns": config.quarter_turns,
        "support": config.support,
        "together": config.transductive,
        "unbalanced": config.unbalanced,
        **sizes,
        "shapes": list(config.shapes) if config.shapes else None,
    }


def _training(folder: Path) -> dict[str, Any]:
    """What a result file says about one stage of training."""
    record, progress = workdir.read_record(folder), models.validated_checkpoint(folder).progress
    return {
        "method": record.config.method,
        "trained_on": record.dataset,
        "steps": progress.step,
        "best_step": progress.best_step,
        "skipped_steps": progress.skipped_steps,
        "seed": record.config.seed,
        "train_seconds": round(progress.seconds, 1),
        "precision": record.config.precision,
        "commit": progress.commit or runtime.commit(),
        "curve": progress.curve,
    }

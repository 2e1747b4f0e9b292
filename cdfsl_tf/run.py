"""Whole jobs: train, evaluate and export a run, or score a finished one again."""

import dataclasses
import os
import subprocess
from pathlib import Path
from typing import Any

from cdfsl_tf import files, metrics, models, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data.dataset import Dataset, split_domains
from cdfsl_tf.data.image_set import DatasetInfo
from cdfsl_tf.data.tasks import QuarterTurnSampler, TaskSampler, TaskShape
from cdfsl_tf.evaluation import Evaluator, Scores
from cdfsl_tf.export import export
from cdfsl_tf.methods import METHODS
from cdfsl_tf.methods.base import Method
from cdfsl_tf.settings import check_names
from cdfsl_tf.training.checkpoints import Progress
from cdfsl_tf.training.trainer import Objective, Trainer

RESCORING_SETTINGS = (
    *("dataset", "data_dir", "manual_dir", "domains"),
    *("way", "shot", "queries", "eval_tasks", "eval_split"),
)


def train(config: Config, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains in the work directory `folder`, or resumes there; then scores and exports.

    Returns:
        The contents of `metrics.json`.

    >>> train(Config(method="protonet", steps=500), "runs/protonet")["unseen"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(config.groups_per_step)
    config = models.with_defaults(config)
    dataset = Dataset(config.dataset, config.data_dir, config.manual_dir)
    domains = split_domains(dataset.info, config)
    with workdir.locked(folder):
        stored = workdir.started_record(folder)
        if stored and config.precision == "auto":
            config = dataclasses.replace(config, precision=stored.config.precision)
        record = workdir.continued(stored, make_record(config, dataset.info), folder)
        trainer = make_trainer(record, dataset, folder)
        # Made before training, so that a task that cannot be scored is refused at once.
        final = models.build(record)
        evaluator = _evaluator(final, dataset, config, domains.all)

        workdir.write_record(folder, record)
        trainer.run()
        final.assign_by_path(trainer.best_weights)
        export(final, folder / "saved_model")
        scores = evaluator(progress_bar=True)
        result = _result(record, config, dataset.info, final, trainer.progress, scores)
        files.write_json(folder / "metrics.json", result)
    return result


def evaluate(folder: str | os.PathLike[str], **changes: Any) -> dict[str, Any]:
    """Scores a trained run again, with `changes` to any of `RESCORING_SETTINGS`.

    A domain counts as seen if the run trained on one of that name. Nothing is written.

    >>> evaluate("runs/protonet", way=5, shot=5)["average"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(runtime.cores())
    check_names("setting", changes, RESCORING_SETTINGS)
    record = workdir.read_record(folder)
    config = dataclasses.replace(record.config, **changes)
    dataset = Dataset(config.dataset, config.data_dir, config.manual_dir)
    checkpoint = models.validated_checkpoint(folder)
    model = models.build(record)
    model.assign_by_path(checkpoint.best_weights)
    evaluator = _evaluator(model, dataset, config, config.domains or dataset.info.domain_names)
    scores = evaluator(progress_bar=True)
    return _result(record, config, dataset.info, model, checkpoint.progress, scores)


def make_record(config: Config, info: DatasetInfo) -> workdir.Record:
    """Resolves a config for its first launch."""
    precision = runtime.resolve_precision(config.precision)
    dataset_classes = METHODS[config.method].dataset_classes
    return workdir.Record(
        config=dataclasses.replace(config, precision=precision),
        dataset=info.name,
        image_shape=info.image_shape,
        seen_domains=split_domains(info, config).seen,
        classes=len(info.class_names) if dataset_classes else config.train_way or config.way,
        schedule_steps=config.steps,
    )


def make_trainer(record: workdir.Record, dataset: Dataset, folder: Path) -> Trainer:
    """The trainer of a run's method, on training classes in the seen domains."""
    config, domains = record.config, record.seen_domains
    strategy = runtime.make_strategy(config.strategy)
    with strategy.scope():
        model = models.build(record, config.precision)
    shape = TaskShape(
        config.train_way or config.way, config.shot, config.train_queries or config.queries
    )
    sampler = (QuarterTurnSampler if config.quarter_turns else TaskSampler)(
        dataset.split("train"), shape, domains, config.seed, model.dataset_classes
    )
    validation = dataclasses.replace(config, eval_split="validation")
    validator = _evaluator(model, dataset, validation, domains, config.validation_tasks)
    objective = Objective(model, sampler, lambda: validator().average)
    return Trainer(objective, config, record.schedule_steps, strategy, folder)


def _evaluator(
    model: Method, dataset: Dataset, config: Config, domains: tuple[str, ...], tasks: int = 0
) -> Evaluator:
    shape = TaskShape(config.way, config.shot, config.queries)
    images = dataset.split(config.eval_split)
    return Evaluator(model, images, shape, domains, tasks or config.eval_tasks)


def _result(
    record: workdir.Record,
    config: Config,
    info: DatasetInfo,
    model: Method,
    progress: Progress,
    scores: Scores,
) -> dict[str, Any]:
    """A result file's contents. `record` describes the training, and `config` the scoring."""
    return {
        "format_version": metrics.FORMAT_VERSION,
        "method": config.method,
        "dataset": info.name,
        "trained_on": record.dataset,
        "transductive": model.transductive,
        "oracle": False,
        "steps": progress.step,
        "best_step": progress.best_step,
        "skipped_steps": progress.skipped_steps,
        "seed": config.seed,
        "train_seconds": round(progress.seconds, 1),
        "split": config.eval_split,
        **{name: getattr(config, name) for name in ("way", "shot", "queries", "eval_tasks")},
        "precision": record.config.precision,
        "hardware": runtime.hardware(),
        "commit": _commit(),
        **metrics.summarise(scores, record.seen_domains),
        "curve": progress.curve,
    }


def _commit() -> str | None:
    """The git commit of this package, when it runs from a checkout."""
    root = Path(__file__).parent.parent
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

"""Whole jobs: train, evaluate and export a run, or score a finished one again."""

import dataclasses
import os
import subprocess
from pathlib import Path
from typing import Any, cast

import tensorflow as tf

from cdfsl_tf import files, metrics, models, objectives, planning, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data.dataset import Dataset, open_dataset, split_domains
from cdfsl_tf.data.image_set import DatasetInfo
from cdfsl_tf.data.tasks import TaskShape
from cdfsl_tf.evaluation import Evaluator, Scores
from cdfsl_tf.export import export
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.settings import check_names
from cdfsl_tf.training import checkpoints
from cdfsl_tf.training.trainer import Trainer

RESCORING_SETTINGS = (
    *("dataset", "data_dir", "manual_dir", "domains", "quarter_turns"),
    *("way", "shot", "queries", "eval_tasks", "eval_split"),
)


def train(config: Config, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains in the work directory `folder`, or resumes there; then scores and exports.

    Returns:
        The contents of `metrics.json`.

    >>> train(Config(method="protonet", steps=500), "runs/protonet")["unseen"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(planning.side_by_side(config))
    dataset = open_dataset(config)
    record = planning.plan(config, dataset.info, workdir.started_record(folder))
    strategy = runtime.make_strategy(config.strategy)
    # Whatever can be refused is refused here, before any training.
    final = models.build(record)
    objectives.check(record, dataset, final)
    evaluator = _evaluator(final, dataset, config, split_domains(dataset.info, config).all)

    with workdir.locked(folder):
        record = workdir.continued(workdir.started_record(folder), record, folder)
        workdir.write_record(folder, record)
        if finished := _finished_result(folder, config):
            return finished
        if record.embedder:
            workdir.write_record(folder / "embedder", record.embedder)
            if config.embedder_dir:  # A copy, so that the work directory stands alone.
                reused = models.validated_checkpoint(planning.embedder_folder(config.embedder_dir))
                checkpoints.save(folder / "embedder" / "checkpoints", reused)
            else:
                _train_embedder(record.embedder, dataset, strategy, folder / "embedder")
        trainer = make_trainer(record, dataset, strategy, folder)
        trainer.run(config.steps)
        final.assign_by_path(trainer.best_weights)
        export(final, folder / "saved_model")
        scores = evaluator(progress_bar=True)
        result = _result(folder, record.config, dataset.info, final, scores)
        files.write_json(folder / "metrics.json", result)
    return result


def pretrain(config: Config, folder: str | os.PathLike[str]) -> Path:
    """Trains, or resumes, the config's embedder alone. Returns `folder`, for `embedder_dir`."""
    folder = Path(folder).expanduser()
    stage = planning.stage_config(models.with_defaults(config))
    runtime.share_cores(stage.groups_per_step)
    dataset = open_dataset(config)
    with workdir.locked(folder):
        stored = workdir.started_record(folder)
        record = workdir.continued(stored, planning.plan(stage, dataset.info, stored), folder)
        workdir.write_record(folder, record)
        _train_embedder(record, dataset, runtime.make_strategy(config.strategy), folder)
    return folder


def evaluate(folder: str | os.PathLike[str], **changes: Any) -> dict[str, Any]:
    """Scores a trained run again, with `changes` to any of `RESCORING_SETTINGS`.

    A domain counts as seen if the run trained on one of that name. Nothing is written.

    >>> evaluate("runs/protonet", way=5, shot=5)["average"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(runtime.cores())
    check_names("setting", changes, RESCORING_SETTINGS)
    config = dataclasses.replace(workdir.read_record(folder).config, **changes)
    dataset, model = open_dataset(config), models.load(folder)
    evaluator = _evaluator(model, dataset, config, config.domains or dataset.info.domain_names)
    return _result(folder, config, dataset.info, model, evaluator(progress_bar=True))


def make_trainer(
    record: workdir.Record, dataset: Dataset, strategy: tf.distribute.Strategy, folder: Path
) -> Trainer:
    """The trainer of a run's method. Its embedder, if it has one, must be in `folder`."""
    with strategy.scope():
        model = models.build(record, record.config.precision)
    if frozen := model.blueprint.frozen:
        pretrained = models.validated_checkpoint(folder / "embedder").best_weights
        for weight in frozen.weights:
            weight.assign(pretrained[weight.path])
    objective = objectives.method_objective(record, dataset, model)
    stage = record.stage_folder(folder)
    return Trainer(objective, record.config, record.schedule_steps, strategy, stage)


def _finished_result(folder: Path, config: Config) -> dict[str, Any] | None:
    """The stored result, if nothing is left to train, score or export."""
    if not all((folder / name).exists() for name in ("metrics.json", "saved_model")):
        return None
    result = metrics.read(folder / "metrics.json")
    stored = result["steps"], result["split"], result["eval_tasks"]
    return result if stored == (config.steps, config.eval_split, config.eval_tasks) else None


def _train_embedder(
    record: workdir.Record, dataset: Dataset, strategy: tf.distribute.Strategy, folder: Path
) -> None:
    with strategy.scope():
        model = cast(Classifier, models.build(record, record.config.precision))
    objective = objectives.embedder_objective(record, dataset, model)
    trainer = Trainer(objective, record.config, record.schedule_steps, strategy, folder)
    trainer.run(record.config.steps)


def _evaluator(
    model: Method, dataset: Dataset, config: Config, domains: tuple[str, ...]
) -> Evaluator:
    shape = TaskShape(config.way, config.shot, config.queries)
    return Evaluator(model, dataset.split(config.eval_split), shape, domains, config.eval_tasks)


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
        "curve": progress.curve,
    }


def _result(
    folder: Path, config: Config, info: DatasetInfo, model: Method, scores: Scores
) -> dict[str, Any]:
    """A result file's contents, for the run in `folder` scored as `config` says."""
    record = workdir.read_record(folder)
    return {
        "format_version": metrics.FORMAT_VERSION,
        **_training(folder),
        "embedder": _training(folder / "embedder") if record.embedder else None,
        "dataset": info.name,
        "transductive": model.transductive,
        "oracle": record.oracle,
        "split": config.eval_split,
        "quarter_turns": config.quarter_turns,
        **{name: getattr(config, name) for name in ("way", "shot", "queries", "eval_tasks")},
        "hardware": runtime.hardware(),
        "commit": _commit(),
        **metrics.summarise(scores, record.seen_domains),
    }


def _commit() -> str | None:
    """The git commit of this package, when it runs from a checkout."""
    root = Path(__file__).parent.parent
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

"""Whole jobs: train, evaluate and export a run, or score a finished one again."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, cast

import tensorflow as tf

from cdfsl_tf import files, metrics, models, objectives, planning, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import Dataset, open_dataset
from cdfsl_tf.data.image_set import DatasetInfo
from cdfsl_tf.data.rounds import SHAPE
from cdfsl_tf.evaluation import Evaluator, Scores
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.networks import hub
from cdfsl_tf.prediction.export import export
from cdfsl_tf.prediction.served import Served
from cdfsl_tf.settings import check_names
from cdfsl_tf.training import checkpoints
from cdfsl_tf.training.trainer import Trainer

# What sizes the final score without `shapes`, and with.
TASK_SETTINGS = ("way", "shot", "queries", "eval_tasks")
GRID_SETTINGS = ("shapes", "eval_images", "eval_cells")
_SOURCE = ("dataset", "image_dir", "manifest")
RESCORING_SETTINGS = (
    *("dataset", "data_dir", "manual_dir", "domains", "quarter_turns", "eval_split", "support"),
    *("image_dir", "manifest", "levels"),
    *TASK_SETTINGS,
    *GRID_SETTINGS,
)


def train(config: Config, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains in the work directory `folder`, or resumes there; then scores and exports.

    Returns:
        The contents of `metrics.json`.

    >>> train(Config(method="protonet", steps=500), "runs/protonet")["unseen"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(planning.side_by_side(config))
    config, dataset = planning.prepare(config)
    record = planning.plan(config, dataset.info, workdir.started_record(folder))
    strategy = runtime.make_strategy(config.strategy)
    # Whatever can be refused is refused here, before any training.
    final = models.build(record)
    objectives.check(record, dataset, final)
    if record.pretrained and not workdir.started_record(folder):
        hub.check_installed()
    evaluator = _evaluator(final, dataset, config)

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
        export(Served.of(final, record.class_names), folder / "saved_model")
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
    if changes.keys() & TASK_SETTINGS:
        changes = {"shapes": None, **changes}
    record = workdir.read_record(folder)
    config = dataclasses.replace(record.config, **_with_source(record, changes))
    same_source = all(getattr(config, x) == getattr(record.config, x) for x in _SOURCE)
    dataset = open_dataset(config, record.dataset if same_source else None)
    model = models.load(folder)
    scores = _evaluator(model, dataset, config)(progress_bar=True)
    return _result(folder, config, dataset.info, model, scores)


def _with_source(record: workdir.Record, changes: dict[str, Any]) -> dict[str, Any]:
    """Another dataset replaces all that described the run's own, and is read at its size."""
    paths = {x: os.path.abspath(changes[x]) for x in ("image_dir", "manifest") if changes.get(x)}
    if paths:
        size, _, channels = record.image_shape
        own = {"dataset": "domain_folder", "image_size": size, "grey": channels == 1}
        return {"image_dir": None, "manifest": None, **own, **changes, **paths}
    if changes.get("dataset", "domain_folder") != "domain_folder":
        return {"image_dir": None, "manifest": None, "corruptions": "none", **changes}
    return changes


def make_trainer(
    record: workdir.Record, dataset: Dataset, strategy: tf.distribute.Strategy, folder: Path
) -> Trainer:
    """The trainer of a run's method. Its embedder, if it has one, must be in `folder`."""
    stage = record.stage_folder(folder)
    model = models.for_training(record, strategy, stage)
    if frozen := model.blueprint.frozen:
        pretrained = models.validated_checkpoint(folder / "embedder").best_weights
        for weight in frozen.weights:
            weight.assign(pretrained[weight.path])
    objective = objectives.method_objective(record, dataset, model)
    return Trainer(objective, record.config, record.schedule_steps, strategy, stage)


def _finished_result(folder: Path, config: Config) -> dict[str, Any] | None:
    """The stored result, if nothing is left to train, score or export."""
    if not all((folder / name).exists() for name in ("metrics.json", "saved_model")):
        return None
    result = metrics.read(folder / "metrics.json")
    wanted = {"steps": config.steps, **_scoring(config)}
    return result if all(result[name] == x for name, x in wanted.items()) else None


def _train_embedder(
    record: workdir.Record, dataset: Dataset, strategy: tf.distribute.Strategy, folder: Path
) -> None:
    model = cast(Classifier, models.for_training(record, strategy, folder))
    objective = objectives.embedder_objective(record, dataset, model)
    trainer = Trainer(objective, record.config, record.schedule_steps, strategy, folder)
    trainer.run(record.config.steps)


def _evaluator(model: Method, dataset: Dataset, config: Config) -> Evaluator:
    exam = exams.final(config, dataset.split(config.eval_split), model.dataset_classes)
    return Evaluator(model, exam, _on_queries(model, config))


def _on_queries(model: Method, config: Config) -> bool:
    return model.adapts_unlabelled and config.support == "auto"


def _scoring(config: Config) -> dict[str, Any]:
    """What a result file says about the tasks that were scored."""
    used = GRID_SETTINGS if config.shapes else TASK_SETTINGS
    sizes = {x: getattr(config, x) if x in used else None for x in (*TASK_SETTINGS, *GRID_SETTINGS)}
    return {
        "split": config.eval_split,
        "quarter_turns": config.quarter_turns,
        "support": config.support,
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


def _result(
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
        "transductive": model.transductive or _on_queries(model, config),
        "oracle": record.oracle,
        "pretrained": record.pretrained,
        **_scoring(config),
        "hardware": runtime.hardware(),
        **metrics.summarise(scores, record.seen_domains, dimensions if config.shapes else None),
    }

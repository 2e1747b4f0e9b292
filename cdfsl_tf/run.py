"""Whole jobs: train, evaluate and export a run, or score a finished one again."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any, cast

from cdfsl_tf import files, models, objectives, planning, results, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import Dataset, open_dataset
from cdfsl_tf.evaluation import Evaluator
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.prediction.export import export
from cdfsl_tf.prediction.served import Served
from cdfsl_tf.results import GRID_SETTINGS, TASK_SETTINGS
from cdfsl_tf.settings import check_names
from cdfsl_tf.team import ALONE, Team, make_team
from cdfsl_tf.training import checkpoints
from cdfsl_tf.training.trainer import Trainer
from tfds_builders.errors import UserError

_LOCATIONS = ("data_dir", "manual_dir", "image_dir", "manifest", "embedder_dir", "strategy")
_SOURCE = ("dataset", "image_dir", "manifest")
RESCORING_SETTINGS = (
    *("dataset", "data_dir", "manual_dir", "domains", "quarter_turns", "eval_split", "support"),
    *("image_dir", "manifest", "levels", "unbalanced", "transductive"),
    *TASK_SETTINGS,
    *GRID_SETTINGS,
)


def train(config: Config, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains in the work directory `folder`, or resumes there; then scores and exports.

    Among several workers, only the chief reads or writes the folder.

    Returns:
        The contents of `metrics.json`.

    >>> train(Config(method="protonet", steps=500), "runs/protonet")["unseen"]
    """
    folder = Path(folder).expanduser()
    runtime.share_cores(planning.side_by_side(config))
    team = make_team(config.strategy)
    config, dataset = planning.prepare(config)
    _check_agreement(team, config, dataset)
    stored = team.by_chief(workdir.started_record, folder)
    record = team.by_chief(planning.plan, config, dataset.info, stored)
    # Whatever can be refused is refused here, before any training.
    final = models.build(record)
    objectives.check(record, dataset, final)
    evaluator = _evaluator(final, dataset, config, team)

    with contextlib.ExitStack() as lock:
        record = team.by_chief(workdir.begin, folder, record, lock)
        if finished := team.by_chief(results.finished, folder, config):
            return finished
        if record.embedder:
            team.by_chief(workdir.write_record, folder / "embedder", record.embedder)
            if config.embedder_dir:
                team.by_chief(_copy_embedder, config.embedder_dir, folder / "embedder")
            else:
                _train_embedder(record.embedder, dataset, team, folder / "embedder")
        trainer = make_trainer(record, dataset, team, folder)
        trainer.run(config.steps)
        final.assign_by_path(trainer.best_weights)
        team.by_chief(_export, final, record, folder)
        scores = evaluator(progress_bar=team.is_chief)
        result = team.by_chief(results.result, folder, record.config, dataset.info, final, scores)
        team.by_chief(files.write_json, folder / "metrics.json", result)
    return result


def pretrain(config: Config, folder: str | os.PathLike[str]) -> Path:
    """Trains, or resumes, the config's embedder alone. Returns `folder`, for `embedder_dir`."""
    folder = Path(folder).expanduser()
    stage = planning.stage_config(models.with_defaults(config))
    runtime.share_cores(stage.groups_per_step)
    team, dataset = make_team(config.strategy), open_dataset(config)
    _check_agreement(team, config, dataset)
    stored = team.by_chief(workdir.started_record, folder)
    record = team.by_chief(planning.plan, stage, dataset.info, stored)
    with contextlib.ExitStack() as lock:
        _train_embedder(team.by_chief(workdir.begin, folder, record, lock), dataset, team, folder)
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
    return results.result(folder, config, dataset.info, model, scores)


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


def make_trainer(record: workdir.Record, dataset: Dataset, team: Team, folder: Path) -> Trainer:
    """The trainer of a run's method. Its embedder, if it has one, must be in `folder`."""
    stage = record.stage_folder(folder)
    model = models.for_training(record, team, stage)
    if frozen := model.blueprint.frozen:
        pretrained = team.by_chief(models.validated_checkpoint, folder / "embedder").best_weights
        for weight in frozen.weights:
            weight.assign(pretrained[weight.path])
    objective = objectives.method_objective(record, dataset, model, team)
    return Trainer(objective, record.config, record.schedule_steps, team, stage)


def _check_agreement(team: Team, config: Config, dataset: Dataset) -> None:
    own = {name: x for name, x in vars(config).items() if name not in _LOCATIONS}
    first, *others = team.gather(own | {"dataset": dataset.info.name})
    if names := [name for name in first if any(x[name] != first[name] for x in others)]:
        raise UserError(
            f"The workers differ in {', '.join(names)}. Give all the same flags and data."
        )


def _export(model: Method, record: workdir.Record, folder: Path) -> None:
    export(Served.of(model, record.class_names, record.light_ink), folder / "saved_model")


def _copy_embedder(embedder_dir: str, folder: Path) -> None:
    """So that the work directory stands alone."""
    reused = models.validated_checkpoint(planning.embedder_folder(embedder_dir))
    checkpoints.save(folder / "checkpoints", reused)


def _train_embedder(record: workdir.Record, dataset: Dataset, team: Team, folder: Path) -> None:
    model = cast(Classifier, models.for_training(record, team, folder))
    objective = objectives.embedder_objective(record, dataset, model, team)
    Trainer(objective, record.config, record.schedule_steps, team, folder).run(record.config.steps)


def _evaluator(model: Method, dataset: Dataset, config: Config, team: Team = ALONE) -> Evaluator:
    exam = exams.final(config, dataset.split(config.eval_split), model.dataset_classes)
    return Evaluator(model, exam, results.on_queries(model, config), team, config.transductive)

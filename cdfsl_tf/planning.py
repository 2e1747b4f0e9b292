"""From a config, with its defaults and `auto`s, to the fully resolved record of a run."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from cdfsl_tf import models, runtime, workdir
from cdfsl_tf.config import Config
from cdfsl_tf.data.dataset import Dataset, open_dataset, split_domains
from cdfsl_tf.data.image_set import DatasetInfo
from cdfsl_tf.data.rounds import SHAPE
from cdfsl_tf.methods import METHODS
from cdfsl_tf.networks import hub
from cdfsl_tf.settings import check_names
from cdfsl_tf.workdir import Record
from tfds_builders.errors import UserError

# Pre-training is a run of its own, whose settings on the left come from those on the right.
_STAGE_SETTINGS = {
    "method": "embedder",
    "backbone": "pretrain_backbone",
    "steps": "pretrain_steps",
    "tasks_per_step": "pretrain_batch",
    "weight_decay": "pretrain_weight_decay",
    "learning_rate": "pretrain_learning_rate",
}
_SHARED_SETTINGS = (
    *("dataset", "fold", "domains", "unseen_domains", "quarter_turns", "seed", "precision"),
    *("way", "shot", "queries", "validations", "validation_tasks", "train_share"),
)


def prepare(config: Config) -> tuple[Config, Dataset]:
    """The config's dataset, and the config with what depends on that settled."""
    check_names("method", [config.method], METHODS)
    own_classes = config.dataset == "domain_folder" and METHODS[config.method].dataset_classes
    if own_classes and config.split_by == "auto":
        config = dataclasses.replace(config, split_by="image")
    dataset = open_dataset(config)
    return _shrunk(config, dataset) if config.shrink_tasks else config, dataset


def _shrunk(config: Config, dataset: Dataset) -> Config:
    def most(*splits: str) -> tuple[int, int]:
        """The largest way and number of queries that every domain of these splits can fill."""
        sizes = np.concatenate([dataset.split(name).cells.sizes for name in splits])
        classes = np.count_nonzero(sizes, 1)
        way, images = classes[classes > 0].min(), sizes[sizes > 0].min()
        return max(2, int(way)), max(1, int(images) - config.shot)

    (way, queries), (train_way, train_queries) = most("validation", "test"), most("train")
    train_way = min(train_way, config.train_way or config.way)
    return dataclasses.replace(
        config,
        way=min(way, train_way, config.way),
        queries=min(queries, config.queries),
        train_way=train_way,
        train_queries=min(train_queries, config.train_queries or config.queries),
    )


def plan(config: Config, info: DatasetInfo, stored: Record | None = None) -> Record:
    """The record of a run on this dataset. `auto` keeps the precision of a `stored` run."""
    precision = stored.config.precision if stored and config.precision == "auto" else None
    # Absolute, so that the run can be scored again from any folder.
    paths: dict[str, Any] = {
        name: str(Path(path).expanduser().absolute())
        for name in ("data_dir", "image_dir", "manifest")
        if (path := getattr(config, name))
    }
    precision = precision or runtime.resolve_precision(config.precision)
    config = dataclasses.replace(config, precision=precision, **paths)
    if config.embedder_dir:
        return _plan_on_reused_embedder(config, info, embedder_folder(config.embedder_dir))
    config = models.with_defaults(config)
    record = _record(config, info, plan(stage_config(config), info) if config.embedder else None)
    if config.initial_weights and not stored:
        _check_leak(workdir.read_record(Path(config.initial_weights)), record, "initial_weights")
    elif record.pretrained and not stored:
        hub.check_installed()
    return record


def side_by_side(config: Config) -> int:
    """How many single-threaded jobs the run should divide the cores among.

    A head on a reused embedder is all XLA, which runs on the shared threads and needs them all.
    """
    method = METHODS.get(config.method)
    head_only = config.embedder_dir and method and method.frozen_replaces_backbone
    return 1 if head_only else config.groups_per_step


def stage_config(config: Config) -> Config:
    """The config of a run's pre-training. Its tasks are single images."""
    return Config(
        **{name: getattr(config, name) for name in _SHARED_SETTINGS},
        **{name: getattr(config, source) for name, source in _STAGE_SETTINGS.items()},
        tasks_per_group=config.pretrain_batch // config.pretrain_groups,
        oracle="none" if config.oracle == "none" else "all",
        options=models.options_of(METHODS[str(config.embedder)], config),
    )


def embedder_folder(embedder_dir: str) -> Path:
    """The pre-trained stage in a work directory, or the stage's own folder."""
    folder = Path(embedder_dir).expanduser()
    return folder / "embedder" if workdir.read_record(folder).embedder else folder


def _record(config: Config, info: DatasetInfo, embedder: Record | None) -> Record:
    domains, dataset_classes = split_domains(info, config), METHODS[config.method].dataset_classes
    trained = domains.all if config.oracle == "all" else domains.seen
    used = np.isin(info.domain_names, trained)
    dimensions = [name for name, values in info.coordinates.items() if np.ptp(values[used])]
    dimensions += [SHAPE] * (len(config.for_training().shapes or ()) > 1)
    return Record(
        config=config,
        dataset=info.name,
        image_shape=info.image_shape,
        seen_domains=domains.seen,
        trained_domains=trained,
        classes=len(info.class_names) if dataset_classes else config.train_way or config.way,
        domains=len(info.domain_names),
        schedule_steps=config.steps,
        embedder=embedder,
        class_names=info.class_names if dataset_classes else (),
        grid=tuple(map(len, info.dimensions.values())),
        dimensions=tuple(dimensions),
    )


def _plan_on_reused_embedder(config: Config, info: DatasetInfo, folder: Path) -> Record:
    """The stored stage's settings take the place of the config's own for pre-training."""
    stage = workdir.read_record(folder)
    if config.embedder not in (None, stage.config.method):
        raise UserError(
            f"{folder} holds a {stage.config.method}, not a {config.embedder}. "
            "Change --embedder or --embedder_dir."
        )
    if stage.image_shape != info.image_shape:
        raise UserError(
            f"{folder} reads images of shape {stage.image_shape}, not {info.image_shape}. "
            "Change --embedder_dir."
        )
    if models.validated_checkpoint(folder).progress.step < stage.config.steps:
        raise UserError(f"The pre-training in {folder} is unfinished. Resume that run first.")
    config = dataclasses.replace(
        config,
        **{name: getattr(stage.config, source) for source, name in _STAGE_SETTINGS.items()},
        options={**config.options, **stage.config.options},
    )
    record = _record(models.with_defaults(config), info, stage)
    _check_leak(stage, record, "embedder_dir")
    return record


def _check_leak(earlier: Record, record: Record, flag: str) -> None:
    leaked = [name for name in earlier.trained_domains if name not in record.seen_domains]
    if leaked and record.config.oracle == "none":
        raise UserError(
            f"The run in --{flag} was trained on {leaked[0]!r}, which this run does not count as "
            f"seen. Pass --oracle={'embedder' if record.embedder else 'all'}, or use another."
        )

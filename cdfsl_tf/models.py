"""Building a run's model from its settings, and loading a trained one."""

import dataclasses
import os
from pathlib import Path

import keras
import numpy as np

from cdfsl_tf import workdir
from cdfsl_tf.config import Config
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods import METHODS
from cdfsl_tf.methods.base import Method
from cdfsl_tf.networks.backbones import BACKBONES
from cdfsl_tf.settings import check_names
from cdfsl_tf.training import checkpoints
from tfds_builders.errors import UserError


def option_names(config: Config) -> list[str]:
    """The keys that `config.options` may have."""
    check_names("method", [config.method], METHODS)
    return [field.name for field in dataclasses.fields(METHODS[config.method].Options)]


def with_defaults(config: Config) -> Config:
    """Fills in the method's defaults, so that a stored run outlives changes to them."""
    check_names(f"option of {config.method}", config.options, option_names(config))
    method = METHODS[config.method]
    backbone = config.backbone or method.default_backbone
    check_names("backbone", [backbone], BACKBONES)
    options = dataclasses.asdict(method.Options(**config.options))
    return dataclasses.replace(config, backbone=backbone, options=options)


def build(record: workdir.Record, precision: str = "float32") -> Method:
    """The run's model, with its initial weights."""
    config, method = record.config, METHODS[record.config.method]
    rng = np.random.default_rng(config.seed)
    blueprint = Blueprint(record.image_shape, record.classes, str(config.backbone), rng)
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        return method(blueprint, method.Options(**config.options))
    finally:
        keras.config.set_dtype_policy(previous)


def load(folder: str | os.PathLike[str]) -> Method:
    """The model of a work directory, in float32, with the weights that validated best."""
    record = workdir.read_record(Path(folder))
    model = build(record)
    model.assign_by_path(validated_checkpoint(Path(folder)).best_weights)
    return model


def validated_checkpoint(folder: Path) -> checkpoints.Checkpoint:
    checkpoint = checkpoints.load(folder / "checkpoints")
    if checkpoint is None or not checkpoint.best_weights:
        raise UserError(f"{folder} has not reached its first validation. Resume its training.")
    return checkpoint

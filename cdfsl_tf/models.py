"""Building a run's model from its settings, and loading a trained one."""

import dataclasses
import os
from pathlib import Path
from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf import workdir
from cdfsl_tf.config import Config
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods import EMBEDDERS, METHODS
from cdfsl_tf.methods.base import Method, State
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.networks.backbones import BACKBONES
from cdfsl_tf.networks.resnet import ResNet
from cdfsl_tf.networks.transformer import Transformer
from cdfsl_tf.settings import check_names
from cdfsl_tf.team import Team
from cdfsl_tf.training import checkpoints
from tfds_builders.errors import UserError

# It has no batch norm, FiLM or context channels.
_WITH_DINOV2 = ("classifier", "consensus", "cosine", "erm", "protonet", "upright")


def option_names(config: Config) -> list[str]:
    """The keys that `config.options` may have."""
    return [field.name for owner in _owners(config) for field in dataclasses.fields(owner.Options)]


def _owners(config: Config) -> list[type[Method]]:
    check_names("method", [config.method], METHODS)
    if config.embedder is None:
        return [METHODS[config.method]]
    check_names("embedder", [config.embedder], EMBEDDERS)
    heads = [name for name, method in METHODS.items() if not method.dataset_classes]
    check_names("method for a frozen embedder", [config.method], heads)
    check_names(f"latent of {config.embedder}", config.latents, EMBEDDERS[config.embedder].LATENTS)
    return [METHODS[config.method], EMBEDDERS[config.embedder]]


def options_of(method: type[Method], config: Config) -> dict[str, Any]:
    """The method's share of `config.options`, checked, with its defaults filled in."""
    names = [field.name for field in dataclasses.fields(method.Options)]
    given = {name: config.options[name] for name in names if name in config.options}
    return dataclasses.asdict(method.Options(**given))


def with_defaults(config: Config) -> Config:
    """Fills in the method's defaults, so that a stored run outlives changes to them."""
    check_names(f"option of {config.method}", config.options, option_names(config))
    method, *embedder = _owners(config)
    options = {k: x for owner in (method, *embedder) for k, x in options_of(owner, config).items()}
    backbones = {"backbone": config.backbone or method.default_backbone}
    if embedder:
        backbones["pretrain_backbone"] = config.pretrain_backbone or embedder[0].default_backbone
        if method.frozen_replaces_backbone:
            if config.backbone:
                raise UserError(
                    "The frozen embedder takes the place of --backbone. Use --pretrain_backbone."
                )
            del backbones["backbone"]
    check_names("backbone", backbones.values(), BACKBONES)
    if "dinov2" in backbones.values():
        users = filter(None, (config.method, config.embedder))
        check_names("method for the backbone dinov2", users, _WITH_DINOV2)
    changes: dict[str, Any] = {"options": options, **backbones}
    return dataclasses.replace(config, **changes)


def build(record: workdir.Record, precision: str = "float32") -> Method:
    """The run's model with its initial weights, those of a frozen embedder included."""
    config, method, frozen = record.config, METHODS[record.config.method], None
    if record.embedder:
        frozen = cast(Classifier, build(record.embedder)).encoder(config.latents)
        frozen.trainable = False
    rng = np.random.default_rng(config.seed)
    blueprint = Blueprint(
        record.image_shape,
        record.classes,
        record.domains,
        config.backbone,
        rng,
        frozen,
        record.dimensions,
        record.grid,
    )
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        return method(blueprint, method.Options(**options_of(method, config)))
    finally:
        keras.config.set_dtype_policy(previous)


def for_training(record: workdir.Record, team: Team, stage: Path) -> Method:
    """The model to train in the folder `stage`. At the start, it gets any pretrained weights."""
    with team.strategy.scope():
        model = build(record, record.config.precision)
    if team.by_chief(checkpoints.existing, stage / "checkpoints"):
        return model
    if earlier := record.config.initial_weights:
        model.assign_by_path(team.by_chief(validated_checkpoint, Path(earlier)).best_weights)
        return model
    for layer in model._flatten_layers():
        if isinstance(layer, ResNet | Transformer) and layer.trainable:
            layer.load_pretrained()
    return model


def load(folder: str | os.PathLike[str]) -> Method:
    """The model of a work directory, in float32, with the weights that validated best."""
    model = build(workdir.read_record(Path(folder)))
    model.assign_by_path(validated_checkpoint(Path(folder)).best_weights)
    return for_inference(model)


def for_inference(model: Method) -> Method:
    """Makes eager calls of `classify` run as one graph, which is several times faster."""
    classify = model.classify
    graph = tf.function(classify, autograph=False)

    def call(state: State, images: tf.Tensor) -> tf.Tensor:
        if not tf.executing_eagerly():
            return classify(state, images)
        state, images = tf.nest.map_structure(tf.convert_to_tensor, (state, images))
        any_number = tf.TensorSpec([None, *images.shape[1:]], images.dtype)
        return graph.get_concrete_function(state, any_number)(state, images)

    model.classify = call  # type: ignore[method-assign]
    return model


def validated_checkpoint(folder: Path) -> checkpoints.Checkpoint:
    stage = workdir.read_record(folder).stage_folder(folder)
    checkpoint = checkpoints.load(stage / "checkpoints")
    if checkpoint is None or not checkpoint.best_weights:
        raise UserError(f"{folder} has not reached its first validation. Resume its training.")
    return checkpoint

"""What the trainer needs from a model."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.backbones import BACKBONES
from cdfsl_tf.networks.block import Context
from cdfsl_tf.networks.convnet import ConvNet
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings
from tfds_builders.errors import UserError


class Loss(NamedTuple):
    """The scalar to minimise, and the accuracy on the same batch."""

    value: tf.Tensor
    accuracy: tf.Tensor


def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> Loss:
    """The mean cross-entropy of `logits` `[..., classes]` for integer `labels` `[...]`."""
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    correct = tf.argmax(logits, -1, tf.int32) == labels
    return Loss(tf.reduce_mean(losses), tf.reduce_mean(tf.cast(correct, tf.float32)))


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """What a model is built for.

    Attributes:
        classes: how many it tells apart in training.
        domains: how many the dataset has.
        rng: the source of its initial weights.
        frozen: a pre-trained network from images to vectors, if the run has one.
        dimensions: the names of the domain dimensions along which its training tasks differ.
        grid: how many values each of the dataset's dimensions has.
    """

    image_shape: tuple[int, ...]
    classes: int
    domains: int
    backbone: str | None
    rng: np.random.Generator
    frozen: keras.layers.Layer | None = None
    dimensions: tuple[str, ...] = ()
    grid: tuple[int, ...] = ()

    def make_backbone(
        self, name: str = "backbone", momentum: float = 0.9, context_channels: int = 0
    ) -> ConvNet:
        """A new, built backbone, which reads a `Context` if that is given channels."""
        backbone, context = BACKBONES[str(self.backbone)](self.rng, momentum, name), None
        if context_channels:
            backbone.accept_context(context_channels, self.rng)
            context = Context(tf.zeros([1, *self.image_shape[:2], context_channels]))
        backbone(self.blank_image(), context=context)
        return backbone

    def output_size(self, network: keras.layers.Layer) -> int:
        """The length of the network's vectors. Finding it out builds the network."""
        return network(self.blank_image()).shape[-1]

    def blank_image(self) -> tf.Tensor:
        """A batch of one, to build networks on."""
        return tf.zeros([1, *self.image_shape], tf.uint8)


class Learner(keras.Model):
    """A model with a training loss. It creates all its weights in `__init__`."""

    Options: ClassVar[type[Settings]] = Settings
    default_backbone: ClassVar[str] = "conv4"

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(name=type(self).__name__.lower(), dtype="float32")
        self.blueprint, self.options = blueprint, options

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        """The mean loss of one group of the batch.

        Args:
            batch: nested tensors whose first axis runs over the group's tasks.
            noise: the only source of randomness, so that a step can be repeated anywhere.
            progress: the share of the schedule that is done.
        """
        raise NotImplementedError

    def clip_gradient(self, gradient: tf.Tensor) -> tf.Tensor:
        """Applied to each weight's gradient, after averaging over the whole batch."""
        return gradient

    @property
    def running_moments(self) -> list[keras.Variable]:
        """The weights that training changes without a gradient."""
        frozen = set(map(id, self.blueprint.frozen.weights)) if self.blueprint.frozen else set()
        return [weight for weight in self.non_trainable_weights if id(weight) not in frozen]

    def weights_by_path(self) -> dict[str, np.ndarray]:
        return {weight.path: weight.numpy() for weight in self.weights}

    def assign_by_path(self, values: Mapping[str, np.ndarray]) -> None:
        shapes = {path: value.shape for path, value in values.items()}
        if shapes != {weight.path: tuple(weight.shape) for weight in self.weights}:
            raise UserError("The stored weights belong to another model than the settings give.")
        for weight in self.weights:
            weight.assign(values[weight.path])

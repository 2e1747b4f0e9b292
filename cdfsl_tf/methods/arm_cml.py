"""Adaptive risk minimisation with a context network, ARM-CML (Zhang, Marklund et al., 2021)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cdfsl_tf.data.rounds import joined, membership
from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss
from cdfsl_tf.methods.base import State, Support
from cdfsl_tf.methods.erm import Erm, query_loss
from cdfsl_tf.networks.block import Context
from cdfsl_tf.networks.context import ContextNet
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting


class Contextual(Erm):
    """A predictor that reads each image ⊕ a map made from the support set. The map is the state."""

    adapts_unlabelled = True

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options, context_channels=options.context_channels)

    @property
    def embedder(self) -> keras.layers.Layer | None:
        return None

    def representations(self, support: Support) -> dict[str, tf.Tensor]:
        """The maps `[1, H, W, channels]` that it makes of a support set, the last `context`."""
        raise NotImplementedError

    def adapt(self, support: Support) -> State:
        return {"context": self.representations(support)["context"]}

    def features(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.backbone(images, context=Context(state["context"]))

    def loss_given(self, batch: Sequence[Tasks], maps: tf.Tensor) -> Loss:
        """The training loss, given a map for each of the batch's tasks."""
        queries = [tasks.query for tasks in batch]
        context = Context(maps, membership(queries))
        features = self.backbone(joined(queries), training=True, context=context)
        return query_loss(batch, self.head(features))


@dataclasses.dataclass(frozen=True)
class ArmCmlOptions(Settings):
    context_channels: int = setting(12, "Channels of the context map.", low=1, high=256)


class WithOwnMap(keras.layers.Layer):
    """An image's pixels ⊕ its own map, which serves in every set that holds the image."""

    def __init__(self, net: ContextNet) -> None:
        super().__init__(name="with_own_map", dtype="float32")
        self.net = net

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return tf.concat([tf.cast(images, tf.float32), self.net.each(images)], -1)


class ArmCml(Contextual):
    """The map is the mean of one network's outputs over the unlabelled support set."""

    Options = ArmCmlOptions

    def __init__(self, blueprint: Blueprint, options: ArmCmlOptions) -> None:
        super().__init__(blueprint, options)
        self.context_net = ContextNet(2, options.context_channels, blueprint.rng, "context_net")
        self.adapt(Support(blueprint.blank_image()))
        self.with_own_map = WithOwnMap(self.context_net)

    @property
    def embedder(self) -> keras.layers.Layer:
        return self.with_own_map

    def representations(self, support: Support) -> dict[str, tf.Tensor]:
        if support.images.dtype == tf.uint8:
            return {"context": self.context_net(support.images)}
        own_maps = support.images[..., self.blueprint.image_shape[-1] :]
        return {"context": tf.reduce_mean(own_maps, 0, keepdims=True)}

    def features(self, state: State, images: tf.Tensor) -> tf.Tensor:
        if images.dtype != tf.uint8:
            images = tf.cast(images[..., : self.blueprint.image_shape[-1]], tf.uint8)
        return super().features(state, images)

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        sets = [tasks.query for tasks in batch]
        maps = self.context_net(joined(sets), membership(sets), training=True)
        return self.loss_given(batch, maps)

"""LEO on a backbone that is modulated by the task's domain embedding (De Angeli's FiLM row)."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks, TaskSampler
from cdfsl_tf.learner import Blueprint, Loss
from cdfsl_tf.methods.base import Method, State, Support
from cdfsl_tf.methods.leo import Leo
from cdfsl_tf.noise import TaskNoise
from tfds_builders.errors import UserError


class Modulated(keras.layers.Layer):
    """A backbone with FiLM (Perez et al., 2018) in each block, from a linear map of a context.

    The maps start at zero, so it starts as the plain backbone.
    """

    def __init__(self, blueprint: Blueprint, context_size: int) -> None:
        super().__init__(name="modulated", dtype="float32")
        self.network, self.context_size = blueprint.make_backbone(), context_size
        self.maps = [
            keras.layers.Dense(
                2 * block.filters, kernel_initializer="zeros", dtype="float32", name=f"film{i}"
            )
            for i, block in enumerate(self.network.blocks)
        ]

    def call(
        self, images: tf.Tensor, context: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        """`context` has a row for each task, whose images follow one another."""
        context = tf.zeros([1, self.context_size]) if context is None else context
        films = [tf.split(linear(context), 2, -1) for linear in self.maps]
        return self.network(images, training=training, films=films)


class FilmLeo(Leo):
    """The context is the frozen embedder's mean over the support set, usually of DIVA's z_d."""

    frozen_replaces_backbone = False
    # An image's embedding depends on its task here, so tasks are solved one by one.
    task_logits = Method.task_logits

    def make_backbone(self) -> keras.layers.Layer:
        if self.blueprint.frozen is None:
            raise UserError("--method=film needs a context: add --embedder=diva --latents=z_d.")
        self.frozen = self.blueprint.frozen
        return Modulated(self.blueprint, self.blueprint.output_size(self.frozen))

    @property
    def embedder(self) -> None:
        return None

    def adapt(self, support: Support) -> State:
        context = tf.reduce_mean(self.frozen(support.images, training=False), 0, keepdims=True)
        embeddings = self.backbone(support.images, context)
        return {**self.fit_head(embeddings, support.labels), "context": context}

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.head_logits(state, self.backbone(images, state["context"]))

    def batches(self, *samplers: TaskSampler) -> Callable[[np.ndarray], Any]:
        (sampler,) = samplers
        embeddings = np.asarray(sampler.images.embeddings)

        def draw(indices: np.ndarray) -> tuple[Tasks, np.ndarray]:
            rows = sampler.rows(indices)
            return rows.gather(sampler.images.pixels), embeddings[rows.support].mean(1)

        return draw

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        tasks, contexts = batch
        images = tf.concat([tasks.support, tasks.query], 1)
        count, size, *image_shape = images.shape
        embeddings = self.backbone(tf.reshape(images, [-1, *image_shape]), contexts, training=True)
        return self.embedded_loss(tasks, tf.reshape(embeddings, [count, size, -1]), noise)

"""Empirical risk minimisation: the predictor g alone, on which ARM, MBB and DDML build."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.data.rounds import Rounds, joined
from cdfsl_tf.data.tasks import Tasks, TaskSampler
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.base import Method, State, Support
from cdfsl_tf.methods.together import with_shares
from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.noise import TaskNoise


class Erm(Method):
    """A backbone and a linear head over the dataset's classes. It ignores the support set.

    A training batch is a list with the tasks of each shape, and the loss is a mean over images.
    """

    default_backbone = "arm_predictor"
    needs_labels = False
    dataset_classes = True
    classifies_together = True

    def __init__(self, blueprint: Blueprint, options: Any, **backbone: Any) -> None:
        super().__init__(blueprint, options)
        self.backbone = blueprint.make_backbone(**backbone)
        self.feature_size = blueprint.output_size(self.backbone)
        self.head = dense(blueprint.classes, blueprint.rng, "head")
        self.head(tf.zeros([1, self.feature_size]))

    @property
    def embedder(self) -> keras.layers.Layer | None:
        return self.backbone

    def batches(self, *samplers: TaskSampler) -> Callable[[np.ndarray], Any]:
        return Rounds(samplers)

    def adapt(self, support: Support) -> State:
        return {"nothing": tf.zeros([0])}  # A SavedModel's signature must return something.

    def features(self, state: State, images: tf.Tensor) -> tf.Tensor:
        """What the head reads."""
        return self.embed(images)

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.head(self.features(state, images))

    def classify_together(self, support: Support, images: tf.Tensor) -> tf.Tensor:
        return with_shares(self.classify(self.adapt(support), images))

    def task_logits_together(self, tasks: Tasks, classes: int) -> tf.Tensor:
        return with_shares(self.task_logits(tasks, classes))

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        images = joined([tasks.query for tasks in batch])
        return query_loss(batch, self.head(self.embed(images, training=True)))


def query_loss(batch: Sequence[Tasks], logits: tf.Tensor) -> Loss:
    """The cross-entropy of the batch's queries, whose `logits` are in the order of `joined`."""
    return cross_entropy(joined([tasks.query_labels for tasks in batch]), logits)

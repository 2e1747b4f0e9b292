"""Consensus: the images of a set vote on their domain, and each is then read in that domain."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from cdfsl_tf.data.rounds import joined
from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.base import State, Support
from cdfsl_tf.methods.erm import Erm, query_loss
from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class ConsensusOptions(Settings):
    domain_weight: float = setting(0.3, "Of each domain dimension's loss.", low=0, high=100)


class Consensus(Erm):
    """ERM's p(y | x), and for each domain dimension m a further head p(z_m | x, y).

    A set shares its domain, so Bayes' rule gives a belief about each z_m from all its images,
    with their classes summed out. That belief is the state. `adapt` and `classify` accept a
    leading axis of tasks.
    """

    Options = ConsensusOptions
    adapts_unlabelled = True

    def __init__(self, blueprint: Blueprint, options: ConsensusOptions) -> None:
        super().__init__(blueprint, options)
        self.domain_head = dense(blueprint.classes * sum(blueprint.grid), blueprint.rng, "domain")
        self.domain_head(tf.zeros([1, self.feature_size]))

    def coordinates(self, features: tf.Tensor) -> Sequence[tf.Tensor]:
        """log p(z_m | x, y) for each m, as `[..., classes, values]`."""
        grid, logits = self.blueprint.grid, self.domain_head(features)
        shape = tf.concat([tf.shape(logits)[:-1], [self.blueprint.classes, sum(grid)]], 0)
        return [tf.nn.log_softmax(x) for x in tf.split(tf.reshape(logits, shape), grid, -1)]

    def adapt(self, support: Support) -> State:
        features = self.embed(support.images)
        classes = tf.nn.log_softmax(self.head(features))[..., None]
        votes = [tf.reduce_logsumexp(classes + z, -2) for z in self.coordinates(features)]
        return {f"z{m}": tf.nn.log_softmax(tf.reduce_sum(x, -2)) for m, x in enumerate(votes)}

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        """The logits of p(y | x) Π_m Σ_z belief_m(z) p(z | x, y)."""
        features = self.embed(images)
        logits = self.head(features)
        for m, z in enumerate(self.coordinates(features)):
            logits += tf.reduce_logsumexp(state[f"z{m}"][..., None, None, :] + z, -1)
        return logits

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        return self.classify(self.adapt(Support(tasks.support)), tasks.query)

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        features = self.backbone(joined([tasks.query for tasks in batch]), training=True)
        loss, grid = query_loss(batch, self.head(features)), self.blueprint.grid
        labels = joined([x.query_labels for x in batch])
        domains = joined([tf.repeat(x.domain[:, None], x.query.shape[1], 1) for x in batch])
        cells = np.indices(grid, np.int32).reshape(len(grid), -1)
        further = [
            cross_entropy(tf.gather(values, domains), tf.gather(z, labels, batch_dims=1)).value
            for values, z in zip(cells, self.coordinates(features), strict=True)
        ]
        return loss._replace(value=loss.value + self.options.domain_weight * tf.add_n(further))

"""Methods that refit the predictor to each task: ARM-BN, ARM-LL, and MAML with a global head."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from cdfsl_tf.data.rounds import each_task
from cdfsl_tf.learner import Blueprint, Loss
from cdfsl_tf.methods import inner_loop
from cdfsl_tf.methods.base import State, Support, support_of
from cdfsl_tf.methods.erm import Erm, query_loss
from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting


class ArmBn(Erm):
    """Batch norm takes its moments from the support set (Zhang, Marklund et al., 2021)."""

    adapts_unlabelled = True
    embedder = None

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options, momentum=0)

    def fit(self, support: Support) -> State:
        """The weights that the support set changes, besides the moments."""
        return {}

    def adapt(self, support: Support) -> State:
        state = self.fit(support)
        return state | self.forward(state, support.images, own_moments=True)[1]

    def features(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return inner_loop.under(self, state, lambda: self.backbone(images))[0]

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.forward(state, images, own_moments=False)[0]

    def forward(
        self, state: State, images: tf.Tensor, own_moments: bool
    ) -> tuple[tf.Tensor, State]:
        """The logits under the weights in `state`, and the batch-norm moments that were used."""
        return inner_loop.under(
            self, state, lambda: self.head(self.backbone(images, training=own_moments))
        )

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        # The queries are the support set, so one pass finds the moments and the logits.
        logits = [
            self.forward(self.fit(Support(task.query)), task.query, own_moments=True)[0]
            for task in each_task(batch)
        ]
        return query_loss(batch, tf.concat(logits, 0))


@dataclasses.dataclass(frozen=True)
class ArmLlOptions(Settings):
    inner_rate: float = setting(0.1, "Size of the step on the learned loss.", low=0, high=100)


class ArmLl(ArmBn):
    """One gradient step on a learned loss, the norm of a small net's scores of the logits."""

    Options = ArmLlOptions

    def __init__(self, blueprint: Blueprint, options: ArmLlOptions) -> None:
        super().__init__(blueprint, options)
        layers = [dense(32, blueprint.rng, f"hidden{i}", activation="relu") for i in range(3)]
        self.scorer = keras.Sequential([*layers, dense(1, blueprint.rng, "score")], name="scorer")
        self.scorer(tf.zeros([1, blueprint.classes]))

    def fit(self, support: Support) -> State:
        def learned_loss(state: State) -> tf.Tensor:
            scores = self.scorer(self.forward(state, support.images, own_moments=True)[0])
            return tf.sqrt(tf.reduce_sum(tf.square(scores)) + 1e-12)  # A norm has no slope at 0.

        state = inner_loop.state_of(self.backbone.trainable_weights + self.head.trainable_weights)
        return inner_loop.descend(learned_loss, state, self.options.inner_rate, 1, False)


@dataclasses.dataclass(frozen=True)
class GlobalMamlOptions(Settings):
    inner_steps: int = setting(5, "Gradient steps on the support set.", low=0, high=100)
    inner_rate: float = setting(0.01, "Their step size (α).", low=0, high=100)
    first_order: bool = setting(False, "Treat the inner gradients as constants.")


class GlobalMaml(ArmBn):
    """MAML (Finn et al., 2017) whose head keeps the dataset's classes from task to task."""

    Options = GlobalMamlOptions
    needs_labels = True
    adapts_unlabelled = False

    def fit(self, support: Support) -> State:
        def support_loss(state: State) -> tf.Tensor:
            logits = self.forward(state, support.images, own_moments=True)[0]
            return -tf.reduce_mean(tf.reduce_sum(support.labels * tf.nn.log_softmax(logits), 1))

        options, state = self.options, inner_loop.kernels_of(self.backbone, self.head)
        return inner_loop.descend(
            support_loss, state, options.inner_rate, options.inner_steps, options.first_order
        )

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        logits = [
            self.classify(self.adapt(support_of(task, self.blueprint.classes)), task.query)
            for task in each_task(batch)
        ]
        return query_loss(batch, tf.concat(logits, 0))

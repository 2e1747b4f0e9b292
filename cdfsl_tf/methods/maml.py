"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017)."""

import dataclasses

import keras
import tensorflow as tf

from cdfsl_tf.data.rounds import each_task
from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods import inner_loop
from cdfsl_tf.methods.base import Method, State, Support, class_means, support_of
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class MamlOptions(Settings):
    inner_steps: int = setting(5, "Gradient steps on the support set.", low=0, high=100)
    inner_rate: float = setting(0.1, "Their step size (α).", low=0, high=100)
    first_order: bool = setting(False, "Treat the inner gradients as constants.")
    query_moments: bool = setting(
        False, "Batch-normalise queries by their own moments, as published. This is transductive."
    )


class Maml(Method):
    """Adapts the kernels and a linear head by gradient descent on the support set.

    Batch norm's scale and offset are not adapted. By default queries are normalised with the
    support set's moments, which become part of the state. On a frozen embedder only the head is
    left to adapt.
    """

    Options = MamlOptions
    default_backbone = "conv4_strided"

    def __init__(self, blueprint: Blueprint, options: MamlOptions) -> None:
        super().__init__(blueprint, options)
        self.transductive, self.max_way = options.query_moments, blueprint.classes
        self.frozen = blueprint.frozen
        if self.frozen is None:
            self.backbone = blueprint.make_backbone(momentum=0)
        else:
            self.backbone = keras.layers.Identity(dtype="float32")
        size = blueprint.output_size(self.frozen or self.backbone)
        # A task's labels are arbitrary, so a random head would only be noise to unlearn.
        self.kernel = self.add_weight((size, blueprint.classes), "zeros", name="kernel")
        self.bias = self.add_weight((blueprint.classes,), "zeros", name="bias")

    def adapt(self, support: Support) -> State:
        inputs, way = self.embed(support.images), tf.shape(support.labels)[1]
        state = inner_loop.kernels_of(self.backbone)
        state |= {"kernel": self.kernel.value[:, :way], "bias": self.bias.value[:way]}

        def support_loss(state: State) -> tf.Tensor:
            logits, _ = self._forward(state, inputs, own_moments=True)
            losses = -tf.reduce_sum(support.labels * tf.nn.log_softmax(logits), 1, True)
            return tf.reduce_sum(class_means(support.labels, losses))

        options = self.options
        state = inner_loop.descend(
            support_loss, state, options.inner_rate, options.inner_steps, options.first_order
        )
        if self.transductive:
            return state
        return state | self._forward(state, inputs, own_moments=True)[1]

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self._forward(state, self.embed(images), own_moments=self.transductive)[0]

    def training_loss(self, batch: Tasks, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        logits = [
            self.classify(self.adapt(support_of(task, self.blueprint.classes)), task.query)
            for task in each_task([batch])
        ]
        return cross_entropy(batch.query_labels, tf.stack(logits))

    def _forward(
        self, state: State, inputs: tf.Tensor, own_moments: bool
    ) -> tuple[tf.Tensor, State]:
        """The logits under the weights in `state`, and the batch-norm moments that were used."""
        features, moments = inner_loop.under(
            self, state, lambda: self.backbone(inputs, training=own_moments)
        )
        return features @ state["kernel"] + state["bias"], moments

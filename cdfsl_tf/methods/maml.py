"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017)."""

import dataclasses

import keras
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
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
        state = {
            _key(weight): tf.convert_to_tensor(weight.value)
            for weight in self.backbone.trainable_weights
            if weight.name not in ("gamma", "beta")
        }
        state |= {"kernel": self.kernel.value[:, :way], "bias": self.bias.value[:way]}

        for _ in range(self.options.inner_steps):
            with tf.GradientTape() as tape:
                tape.watch(state)
                logits, _ = self._forward(state, inputs, own_moments=True)
                losses = -tf.reduce_sum(support.labels * tf.nn.log_softmax(logits), 1, True)
                loss = tf.reduce_sum(class_means(support.labels, losses))
            gradients = tape.gradient(loss, state)
            if self.options.first_order:
                gradients = tf.nest.map_structure(tf.stop_gradient, gradients)
            state = {key: state[key] - self.options.inner_rate * gradients[key] for key in state}

        if self.transductive:
            return state
        return state | self._forward(state, inputs, own_moments=True)[1]

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self._forward(state, self.embed(images), own_moments=self.transductive)[0]

    def training_loss(self, batch: Tasks, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        logits = []
        for fields in zip(*map(tf.unstack, batch), strict=True):
            task = Tasks(*fields)
            state = self.adapt(support_of(task, self.blueprint.classes))
            logits.append(self.classify(state, task.query))
        return cross_entropy(batch.query_labels, tf.stack(logits))

    def _forward(
        self, state: State, inputs: tf.Tensor, own_moments: bool
    ) -> tuple[tf.Tensor, State]:
        """The logits under the weights in `state`, and the batch-norm moments that were used."""
        values = [(w, state.get(_key(w), w.value)) for w in self.backbone.weights]
        with keras.StatelessScope(values):
            features = self.backbone(inputs, training=own_moments)
            moments = {_key(w): w.value for w in self.backbone.non_trainable_weights}
        return features @ state["kernel"] + state["bias"], moments


def _key(weight: keras.Variable) -> str:
    """A weight's name in the state. A SavedModel's inputs cannot contain slashes."""
    return weight.path.replace("/", "_")

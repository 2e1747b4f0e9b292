"""Methods that embed each image alone and then solve the task among the embeddings."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.base import Method, State, Support, support_of
from cdfsl_tf.noise import TaskNoise


class EmbeddingMethod(Method):
    """An embedder and a head. A subclass writes the head, with `...` for any leading task axes."""

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options)
        self.backbone = self.make_backbone()
        self.embedding_size = blueprint.output_size(self.backbone)

    def make_backbone(self) -> keras.layers.Layer:
        return self.blueprint.frozen or self.blueprint.make_backbone()

    @property
    def embedder(self) -> keras.layers.Layer | None:
        return self.backbone

    def fit_head(self, embeddings: tf.Tensor, labels: tf.Tensor) -> State:
        """The state for support `embeddings` `[..., S, D]` with one-hot `labels` `[..., S, N]`."""
        raise NotImplementedError

    def head_logits(self, state: State, embeddings: tf.Tensor) -> tf.Tensor:
        """Logits `[..., Q, N]` for query `embeddings` `[..., Q, D]`."""
        raise NotImplementedError

    def head_loss(self, tasks: Tasks, noise: TaskNoise) -> Loss:
        """The training loss of embedded tasks."""
        return cross_entropy(tasks.query_labels, self.task_logits(tasks, self.blueprint.classes))

    def adapt(self, support: Support) -> State:
        return self.fit_head(self.embed(support.images), support.labels)

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.head_logits(state, self.embed(images))

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        return self.classify(self.adapt(support_of(tasks, classes)), tasks.query)

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        images = tf.concat([batch.support, batch.query], 1)
        return self.embedded_loss(batch, self.embed(images, training=True), noise)

    def embedded_loss(self, tasks: Tasks, embeddings: tf.Tensor, noise: TaskNoise) -> Loss:
        """`head_loss`, compiled, for the `[T, S + Q, D]` embeddings of the tasks' images."""
        sizes = [tasks.support.shape[1], tasks.query.shape[1]]
        in_backbone = set(map(id, self.backbone.weights))
        head = [weight for weight in self.trainable_weights if id(weight) not in in_backbone]

        def loss(values: list[tf.Tensor], embeddings: tf.Tensor = embeddings) -> Loss:
            support, query = tf.split(embeddings, sizes, 1)
            with keras.StatelessScope(list(zip(head, values, strict=True))):
                return self.head_loss(tasks._replace(support=support, query=query), noise)

        values = [tf.convert_to_tensor(weight.value) for weight in head]
        return _with_xla(loss, [values, embeddings] if self.backbone.trainable else [values])


def _with_xla(function: Callable[..., Loss], arguments: list[Any]) -> Loss:
    """`function(*arguments)`, compiled together with its gradient as one XLA program.

    A head is hundreds of tiny operations, which XLA fuses. The backbone stays outside, because
    XLA's CPU convolutions are slower than oneDNN's.
    """

    @tf.function(jit_compile=True, autograph=False)
    def loss_and_gradients(inputs: list[tf.Tensor]) -> tuple[Loss, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = function(*tf.nest.pack_sequence_as(arguments, inputs))
        return loss, tape.gradient(loss.value, inputs, unconnected_gradients="zero")

    inputs = tf.nest.flatten(arguments)
    if not inputs:
        return function(*arguments)
    loss, gradients = loss_and_gradients([tf.stop_gradient(x) for x in inputs])

    @tf.custom_gradient
    def attach(value: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return tf.identity(value), lambda upstream: [None, *(upstream * g for g in gradients)]

    return loss._replace(value=attach(loss.value, *inputs))

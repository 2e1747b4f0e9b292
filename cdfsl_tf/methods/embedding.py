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

    embedder: keras.layers.Layer

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options)
        self.embedder, self.embedding_size = blueprint.make_backbone()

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
        return self.fit_head(self._embed(support.images), support.labels)

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.head_logits(state, self._embed(images))

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        return self.classify(self.adapt(support_of(tasks, classes)), tasks.query)

    def training_loss(self, batch: Tasks, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        sizes = [batch.support.shape[1], batch.query.shape[1]]
        embeddings = self._embed(tf.concat([batch.support, batch.query], 1), training=True)
        in_embedder = {id(weight) for weight in self.embedder.weights}
        head = [weight for weight in self.trainable_weights if id(weight) not in in_embedder]

        def loss(embeddings: tf.Tensor, *values: tf.Tensor) -> Loss:
            support, query = tf.split(embeddings, sizes, 1)
            with keras.StatelessScope(list(zip(head, values, strict=True))):
                return self.head_loss(batch._replace(support=support, query=query), noise)

        return _with_xla(loss, [embeddings, *(tf.convert_to_tensor(w.value) for w in head)])

    def _embed(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """`[..., H, W, C]` → `[..., D]`. Inputs that are not uint8 are embeddings already."""
        if inputs.dtype != tf.uint8:
            return inputs
        images = tf.reshape(inputs, [-1, *inputs.shape[-3:]])
        embeddings = self.embedder(images, training=training)
        return tf.reshape(embeddings, tf.concat([tf.shape(inputs)[:-3], [self.embedding_size]], 0))


def _with_xla(function: Callable[..., Loss], inputs: list[tf.Tensor]) -> Loss:
    """`function(*inputs)`, compiled together with its gradient as one XLA program.

    A head is hundreds of tiny operations, which XLA fuses. The embedder stays outside, because
    XLA's CPU convolutions are slower than oneDNN's.
    """

    @tf.function(jit_compile=True, autograph=False)
    def loss_and_gradients(inputs: list[tf.Tensor]) -> tuple[Loss, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = function(*inputs)
        return loss, tape.gradient(loss.value, inputs, unconnected_gradients="zero")

    loss, gradients = loss_and_gradients([tf.stop_gradient(x) for x in inputs])

    @tf.custom_gradient
    def attach(value: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return tf.identity(value), lambda upstream: [None, *(upstream * g for g in gradients)]

    return loss._replace(value=attach(loss.value, *inputs))

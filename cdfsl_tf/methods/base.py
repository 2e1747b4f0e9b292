"""The interface of a method: adapt to a support set, then classify."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Learner

State = dict[str, tf.Tensor]


class Support(NamedTuple):
    """uint8 `images` `[S, H, W, C]` and, if the method uses them, one-hot `labels` `[S, N]`."""

    images: Any
    labels: Any = None


class Method(Learner):
    """A classifier that adapts.

    Attributes:
        needs_labels: whether `adapt` reads the support labels.
        dataset_classes: whether the logits cover the dataset's classes instead of the task's.
        transductive: whether a query's answer may depend on the other queries.
        max_way: the most classes that a task may have, if there is a limit.
        embedder: the part that treats each image alone and ignores the task, if there is one.
            Such a method also accepts the embedder's output wherever it accepts images.
    """

    needs_labels = True
    dataset_classes = False
    transductive = False
    max_way: int | None = None
    embedder: keras.layers.Layer | None = None

    def adapt(self, support: Support) -> State:
        """All that `classify` needs from the support set. It changes no variable."""
        raise NotImplementedError

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        """Logits `[Q, N]` for uint8 images `[Q, H, W, C]`."""
        raise NotImplementedError

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        """Logits `[T, Q, classes]` for the queries of each task."""

        def logits(task: Tasks) -> tf.Tensor:
            return self.classify(self.adapt(support_of(task, classes)), task.query)

        return tf.map_fn(logits, tasks, fn_output_signature=tf.float32, parallel_iterations=1)


def support_of(tasks: Tasks, classes: int) -> Support:
    return Support(tasks.support, tf.one_hot(tasks.support_labels, classes))


def class_means(labels: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The mean `[..., N, D]` of `values` `[..., S, D]` in each class of one-hot `labels`."""
    return tf.matmul(labels / tf.reduce_sum(labels, -2, keepdims=True), values, transpose_a=True)

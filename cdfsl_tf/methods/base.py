"""The interface of a method: adapt to a support set, then classify."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks, TaskSampler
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
        adapts_unlabelled: whether `adapt` learns from images alone. Such a method is scored with
            the queries as its support set by default, which is transductive.
        dataset_classes: whether the logits cover the dataset's classes instead of the task's.
        transductive: whether a query's answer may depend on the others, given the state.
        classifies_together: whether it has `classify_together`.
        max_way: the most classes that a task may have, if there is a limit.
        frozen_replaces_backbone: whether a frozen embedder takes the place of its backbone.
    """

    needs_labels = True
    adapts_unlabelled = False
    dataset_classes = False
    transductive = False
    classifies_together = False
    max_way: int | None = None
    frozen_replaces_backbone = True

    @property
    def embedder(self) -> keras.layers.Layer | None:
        """The first part of the method, if that treats each image alone and ignores the task.

        `task_logits` then accepts its output in place of images, so each is embedded only once.
        """
        return self.blueprint.frozen

    def needs_pixels(self, supports: Iterable[Support]) -> bool:
        """Whether embeddings will not do for tasks with these batches of support sets."""
        return False

    def batches(self, *samplers: TaskSampler) -> Callable[[np.ndarray], Any]:
        """The function from task indices to what `training_loss` reads.

        There is a sampler for each task shape. Only `dataset_classes` methods get several.
        """
        (sampler,) = samplers
        return sampler

    def embed(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """The embedder's `[..., D]` for images `[..., H, W, C]`; embeddings pass through."""
        inputs = tf.convert_to_tensor(inputs)
        if self.embedder is None or inputs.dtype != tf.uint8:
            return inputs
        images = tf.reshape(inputs, [-1, *inputs.shape[-3:]])
        vectors = self.embedder(images, training=training and self.embedder.trainable)
        return tf.reshape(vectors, tf.concat([tf.shape(inputs)[:-3], vectors.shape[-1:]], 0))

    def adapt(self, support: Support) -> State:
        """All that `classify` needs from the support set. It changes no variable."""
        raise NotImplementedError

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        """Logits `[Q, N]` for uint8 images `[Q, H, W, C]`."""
        raise NotImplementedError

    def classify_together(self, support: Support, images: tf.Tensor) -> tf.Tensor:
        """`classify` after `adapt`, where the images also inform each other: transductive."""
        raise NotImplementedError

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        """Logits `[T, Q, classes]` for the queries of each task."""

        def logits(task: Tasks) -> tf.Tensor:
            return self.classify(self.adapt(support_of(task, classes)), task.query)

        return tf.map_fn(logits, tasks, fn_output_signature=tf.float32, parallel_iterations=1)

    def task_logits_together(self, tasks: Tasks, classes: int) -> tf.Tensor:
        """The same for `classify_together`, which by default accepts a leading axis of tasks."""
        return self.classify_together(support_of(tasks, classes), tasks.query)


def support_of(tasks: Tasks, classes: int) -> Support:
    return Support(tasks.support, tf.one_hot(tasks.support_labels, classes))


def class_means(labels: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The mean `[..., N, D]` of `values` `[..., S, D]` in each class of one-hot `labels`."""
    return tf.matmul(labels / tf.reduce_sum(labels, -2, keepdims=True), values, transpose_a=True)

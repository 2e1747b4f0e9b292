"""The nearest class by angle, with embeddings trained on every pair of a task's images."""

import dataclasses

import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Loss
from cdfsl_tf.methods.base import State, Support, class_means
from cdfsl_tf.methods.embedding import EmbeddingMethod
from cdfsl_tf.methods.together import refined
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class CosineOptions(Settings):
    sharpness: float = setting(16.0, "The logit of a cosine of 1.", low=0.01, high=80)


class Cosine(EmbeddingMethod):
    """A class's logit is the scaled cosine between the query and the class's mean direction.

    Training makes no difference between support and queries. Each image must be nearer to every
    other of its class than to all the rest, which gives many more comparisons for each image.
    """

    Options = CosineOptions
    classifies_together = True

    def fit_head(self, embeddings: tf.Tensor, labels: tf.Tensor) -> State:
        means = class_means(labels, tf.math.l2_normalize(embeddings, -1))
        return {"directions": tf.math.l2_normalize(means, -1)}

    def head_logits(self, state: State, embeddings: tf.Tensor) -> tf.Tensor:
        queries = self.options.sharpness * tf.math.l2_normalize(embeddings, -1)
        return tf.matmul(queries, state["directions"], transpose_b=True)

    def classify_together(self, support: Support, images: tf.Tensor) -> tf.Tensor:
        known, queries = (tf.math.l2_normalize(self.embed(x), -1) for x in (support.images, images))
        return refined(support.labels, known, queries, self.options.sharpness)

    def head_loss(self, tasks: Tasks, noise: TaskNoise) -> Loss:
        embeddings = tf.concat([tasks.support, tasks.query], 1)
        labels = tf.concat([tasks.support_labels, tasks.query_labels], 1)
        logits = self.head_logits({"directions": tf.math.l2_normalize(embeddings, -1)}, embeddings)
        alike = labels[:, :, None] == labels[:, None, :]
        pairs = tf.cast(alike, tf.float32) - tf.eye(labels.shape[1])
        rivals = tf.where(alike, -1e4, logits)
        losses = tf.nn.softplus(tf.reduce_logsumexp(rivals, -1, True) - logits)
        wins = tf.cast(logits > tf.reduce_max(rivals, -1, True), tf.float32)
        return Loss(*(tf.reduce_sum(pairs * x) / tf.reduce_sum(pairs) for x in (losses, wins)))

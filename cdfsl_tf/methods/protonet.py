"""Prototypical networks (Snell, Swersky and Zemel, 2017)."""

import tensorflow as tf

from cdfsl_tf.methods.base import State, class_means
from cdfsl_tf.methods.embedding import EmbeddingMethod


class ProtoNet(EmbeddingMethod):
    """A class's logit is minus the squared distance to the mean of its support embeddings."""

    def fit_head(self, embeddings: tf.Tensor, labels: tf.Tensor) -> State:
        return {"prototypes": class_means(labels, embeddings)}

    def head_logits(self, state: State, embeddings: tf.Tensor) -> tf.Tensor:
        prototypes = state["prototypes"]
        # Expanded, so that no [Q, N, D] tensor is made.
        return (
            2 * tf.matmul(embeddings, prototypes, transpose_b=True)
            - tf.reduce_sum(tf.square(embeddings), -1)[..., :, None]
            - tf.reduce_sum(tf.square(prototypes), -1)[..., None, :]
        )

"""Transductive inference: a task's queries refine the directions of its classes."""

import tensorflow as tf

_ROUNDS = 20
# How many queries a labelled example is worth.
_EXAMPLE = 2.0
# The classes' counts look even if their variance is below about this multiple of their mean.
_EVEN = 1.65


def refined(labels: tf.Tensor, known: tf.Tensor, queries: tf.Tensor, sharpness: float) -> tf.Tensor:
    """Logits `[..., Q, N]`, from unit vectors `[..., S, D]` with one-hot labels and `[..., Q, D]`.

    This is soft k-means in which each query is judged by all the others, and never by itself.
    """
    examples = _EXAMPLE * tf.matmul(labels, known, transpose_a=True)
    logits = sharpness * tf.matmul(queries, tf.math.l2_normalize(examples, -1), transpose_b=True)
    beliefs = tf.nn.softmax(logits)
    for _ in range(_ROUNDS):
        sums = examples + tf.matmul(beliefs, queries, transpose_a=True)
        products = tf.matmul(queries, sums, transpose_b=True)
        # The squared length of each class's sum without the query's own part.
        squares = tf.reduce_sum(sums**2, -1)[..., None, :] - beliefs * (2 * products - beliefs)
        cosines = (products - beliefs) * tf.math.rsqrt(tf.maximum(squares, 1e-12))
        logits = sharpness * cosines - crowding(beliefs)
        beliefs = (beliefs + tf.nn.softmax(logits)) / 2
    return logits


def crowding(beliefs: tf.Tensor) -> tf.Tensor:
    """A penalty on classes that hold many of the other queries; zero if the classes look uneven."""
    counts = tf.reduce_sum(beliefs, -2, True)
    mean, variance = tf.nn.moments(counts, [-1], keepdims=True)
    evenness = tf.nn.relu(tf.math.log(_EVEN / (variance / mean + 0.1)))
    return 1.5 * evenness * tf.math.log(_EXAMPLE + counts - beliefs)

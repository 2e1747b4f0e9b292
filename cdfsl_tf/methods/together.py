"""Transductive inference: a task's queries inform each other."""

import tensorflow as tf

_ROUNDS = 20
# How many queries a labelled example is worth.
_EXAMPLE = 2.0
# The classes' counts look even if their variance is below about this multiple of their mean.
_EVEN = 1.65
_SHARE_ROUNDS = 8
# Unclear images are mistaken for the same few classes, so repeats need this much more evidence.
_DOUBT = 4.0
_PULLS = (0.0, 0.5, 2.0, 8.0, 32.0, 128.0)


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


def with_shares(logits: tf.Tensor) -> tf.Tensor:
    """Logits `[..., Q, classes]`, each query's read again under the classes of all the others.

    Suppose that a class of which there are n others is 1 + c n times as likely: c > 0 favours
    repeats, c = 0 is independence, and c < 0 an even spread. Each c gives its own answers, and
    counts as far as it predicts each query from the others.
    """
    queries, classes = tf.unstack(tf.cast(tf.shape(logits)[-2:], tf.float32))
    even = -0.95 / tf.math.ceil(queries / classes)
    pulls = tf.concat([[even], _PULLS], 0)[:, None, None]
    alone = tf.nn.softmax(logits)[..., None, :, :]

    def joint(beliefs: tf.Tensor) -> tf.Tensor:
        weights = tf.maximum(1 + pulls * (tf.reduce_sum(beliefs, -2, True) - beliefs), 0.02)
        return alone * _normalised(weights)

    # Predicting each query from all the others counts every pair twice.
    evidence = tf.reduce_sum(tf.math.log(tf.reduce_sum(joint(alone), -1, True)), -2, True) / 2
    evidence, beliefs = evidence - _DOUBT * tf.cast(pulls > 0, tf.float32), alone
    for _ in range(_SHARE_ROUNDS):
        beliefs = (beliefs + _normalised(joint(beliefs))) / 2
    mixed = tf.reduce_sum(tf.nn.softmax(evidence, -3) * _normalised(joint(beliefs)), -3)
    return tf.math.log(tf.maximum(mixed, 1e-30))


def _normalised(x: tf.Tensor) -> tf.Tensor:
    return x / tf.reduce_sum(x, -1, True)

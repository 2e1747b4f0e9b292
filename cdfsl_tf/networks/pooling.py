"""2×2 max-pooling with a fast second derivative.

TensorFlow's `MaxPoolGradGrad` has no oneDNN kernel and takes a sixth of a MAML step. It reads
one position in each window, which a mask and an average pool do several times faster.
"""

from collections.abc import Callable

import tensorflow as tf


@tf.custom_gradient
def max_pool(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """The maximum of each 2×2 window of `[n, H, W, C]`. An odd last row or column is dropped."""
    pooled = tf.nn.max_pool2d(x, 2, 2, "VALID")
    return pooled, lambda gradient: _max_pool_gradient(x, pooled, gradient)


@tf.custom_gradient
def _max_pool_gradient(
    x: tf.Tensor, pooled: tf.Tensor, gradient: tf.Tensor
) -> tuple[tf.Tensor, Callable]:
    def to_maxima(values: tf.Tensor) -> tf.Tensor:
        window = [1, 2, 2, 1]
        return tf.raw_ops.MaxPoolGrad(
            orig_input=x,
            orig_output=pooled,
            grad=values,
            ksize=window,
            strides=window,
            padding="VALID",
        )

    def from_maxima(values: tf.Tensor) -> tuple[None, None, tf.Tensor]:
        mask = to_maxima(tf.fill(tf.shape(pooled), tf.constant(4, pooled.dtype)))
        return None, None, tf.nn.avg_pool2d(values * mask, 2, 2, "VALID")

    return to_maxima(gradient), from_maxima

"""Max-pooling with a fast second derivative.

TensorFlow's `MaxPoolGradGrad` has no oneDNN kernel and takes a sixth of a MAML step. It reads
one position in each window, which a mask and an average pool do several times faster.
"""

from collections.abc import Callable

import tensorflow as tf


def max_pool(x: tf.Tensor, height: int = 2, width: int = 2) -> tf.Tensor:
    """The maximum of each window that tiles `[n, H, W, C]`. Left-over rows and columns are lost."""
    window = [1, height, width, 1]
    tiling = {"ksize": window, "strides": window, "padding": "VALID"}
    # Only training, whose graphs have fixed shapes, needs the faster derivative. In a SavedModel,
    # a custom gradient would draw a warning on loading.
    if x.shape[0] is None or tf.executing_eagerly():
        return tf.nn.max_pool2d(x, **tiling)

    @tf.custom_gradient
    def forward(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        pooled = tf.nn.max_pool2d(x, **tiling)
        return pooled, lambda gradient: backward(x, pooled, gradient)

    @tf.custom_gradient
    def backward(
        x: tf.Tensor, pooled: tf.Tensor, gradient: tf.Tensor
    ) -> tuple[tf.Tensor, Callable]:
        def to_maxima(values: tf.Tensor) -> tf.Tensor:
            return tf.raw_ops.MaxPoolGrad(orig_input=x, orig_output=pooled, grad=values, **tiling)

        def from_maxima(values: tf.Tensor) -> tuple[None, None, tf.Tensor]:
            mask = to_maxima(tf.fill(tf.shape(pooled), tf.constant(height * width, pooled.dtype)))
            return None, None, tf.nn.avg_pool2d(values * mask, **tiling)

        return to_maxima(gradient), from_maxima

    return forward(x)

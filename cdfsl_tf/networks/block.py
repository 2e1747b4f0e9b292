"""Convolution, batch norm, ReLU and pooling as one layer, arranged to touch little memory."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.pooling import max_pool

EPSILON = 1e-5

# FiLM's Δγ and β, each `[n, filters]` or `[1, filters]`: h ← (1 + Δγ) ⊙ h + β before the ReLU.
Film = Sequence[tf.Tensor]


def glorot(rng: np.random.Generator) -> keras.Initializer:
    """A Glorot-uniform initialiser seeded from `rng`."""
    return keras.initializers.GlorotUniform(seed=int(rng.integers(2**31)))


class ConvBlock(keras.layers.Layer):
    """conv → batch norm → ReLU → 2×2 max-pool, on `[n, H, W, C]`.

    It computes what the stock layers do, in a cheaper order. Pooling comes before the ReLU, with
    which it commutes. When the moments are known before the convolution, batch norm is folded
    into the kernel and never sees the full-size activations. They are known at inference, and in
    a first layer, where the covariance of the small input patches gives them.

    Args:
        momentum: of the stored moments. At 0 they are the last batch's own, and gradients flow
            through them, so that a method can treat them as part of its adapted state.
    """

    def __init__(
        self,
        filters: int,
        size: int,
        rng: np.random.Generator,
        *,
        stride: int = 1,
        padding: str = "SAME",
        pool: bool = True,
        momentum: float = 0.9,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.filters, self.size, self.stride, self.padding = filters, size, stride, padding
        self.pool, self.momentum = pool, momentum
        self._initializer = glorot(rng)

    def build(self, shape: tuple[int, ...]) -> None:
        def vector(name: str, initializer: str, trainable: bool) -> keras.Variable:
            return self.add_weight(
                (self.filters,), initializer, trainable=trainable, autocast=False, name=name
            )

        kernel_shape = (self.size, self.size, shape[-1], self.filters)
        self.kernel = self.add_weight(
            kernel_shape, self._initializer, autocast=False, name="kernel"
        )
        self.gamma, self.beta = vector("gamma", "ones", True), vector("beta", "zeros", True)
        self.mean, self.variance = vector("mean", "zeros", False), vector("variance", "ones", False)

    def call(self, x: tf.Tensor, training: bool = False, film: Film | None = None) -> tf.Tensor:
        if not training:
            return self._folded(x, self.mean.value, self.variance.value, film)
        if math.prod(self.kernel.shape[:3]) < self.filters:
            mean, variance = self._moments_from_patches(x)
            y = self._folded(x, mean, variance, film)
        else:
            y, mean, variance = self._fused(x, film)
        self.mean.assign(self.momentum * self.mean.value + (1 - self.momentum) * mean)
        self.variance.assign(self.momentum * self.variance.value + (1 - self.momentum) * variance)
        return y

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(x, tf.cast(kernel, x.dtype), self.stride, self.padding)

    def _pooled(self, y: tf.Tensor) -> tf.Tensor:
        return max_pool(y) if self.pool else y

    def _activate(self, y: tf.Tensor, film: Film | None) -> tf.Tensor:
        """From batch norm's output to the block's."""
        if film is not None:
            delta, shift = (tf.cast(part, y.dtype)[:, None, None, :] for part in film)
            y = (1 + delta) * y + shift
        return tf.nn.relu(self._pooled(y))

    def _folded(
        self, x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, film: Film | None
    ) -> tf.Tensor:
        scale = self.gamma.value * tf.math.rsqrt(variance + EPSILON)
        y = self._convolve(x, self.kernel.value * scale)
        bias = tf.cast(self.beta.value - mean * scale, y.dtype)
        if film is not None:
            return self._activate(tf.nn.bias_add(y, bias), film)
        return tf.nn.relu(tf.nn.bias_add(self._pooled(y), bias))

    def _fused(self, x: tf.Tensor, film: Film | None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        y = self._convolve(x, self.kernel.value)
        normalised, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            y, self.gamma.value, self.beta.value, epsilon=EPSILON
        )
        if self.momentum == 0:  # The fused op's moments have no gradient.
            mean, variance = tf.nn.moments(tf.cast(y, tf.float32), [0, 1, 2])
        else:  # Its variance has Bessel's correction, which normalising does not use.
            variance *= 1 - self.filters / tf.cast(tf.size(y), tf.float32)
        return self._activate(normalised, film), mean, variance

    def _moments_from_patches(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A filter w over patches of mean m and covariance C has mean w·m and variance wᵀCw."""
        kernel = tf.reshape(self.kernel.value, [-1, self.filters])
        size = kernel.shape[0]
        picker = tf.reshape(tf.eye(size), [*self.kernel.shape[:3], size])
        patches = tf.reshape(self._convolve(tf.cast(x, tf.float32), picker), [-1, size])
        mean = tf.reduce_mean(patches, 0, keepdims=True)
        patches -= mean
        count = tf.cast(tf.shape(patches)[0], tf.float32)
        covariance = tf.matmul(patches, patches, transpose_a=True) / count
        variance = tf.reduce_sum(kernel * (covariance @ kernel), 0)
        return (mean @ kernel)[0], tf.maximum(variance, 0)

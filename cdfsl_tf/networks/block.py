"""Convolution, batch norm, ReLU and pooling as one layer, arranged to touch little memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks import convolution
from cdfsl_tf.networks.pooling import max_pool

EPSILON = 1e-5

# FiLM's Δγ and β: h ← (1 + Δγ) ⊙ h + β before the ReLU. Each is `[T, filters]`, for a batch that
# holds T tasks of equal size, one after another.
Film = Sequence[tf.Tensor]


class Context(NamedTuple):
    """Further input channels: `maps` `[T, H, W, C]`, one for all the images of each task.

    `members` is one-hot `[n, T]`, each image's task. With one task it may be left out.
    """

    maps: Any
    members: Any = None


def glorot(rng: np.random.Generator) -> keras.Initializer:
    """A Glorot-uniform initialiser seeded from `rng`."""
    return keras.initializers.GlorotUniform(seed=int(rng.integers(2**31)))


class ConvBlock(keras.layers.Layer):
    """conv → batch norm → ReLU → 2×2 max-pool, on `[n, H, W, C]`.

    It computes what the stock layers do, more cheaply. Batch norm is one fused operation in
    training, and is folded into the kernel at inference. Pooling comes before the ReLU, with which
    it commutes.

    Args:
        padding: `SAME`, `VALID`, or the number of zeros on each side.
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
        padding: str | int = "SAME",
        pool: bool = True,
        relu: bool = True,
        momentum: float = 0.9,
        name: str,
    ) -> None:
        super().__init__(name=name)
        self.filters, self.size, self.stride, self.padding = filters, size, stride, padding
        self.pool, self.relu, self.momentum = pool, relu, momentum
        self._initializer, self.context_channels = glorot(rng), 0
        self.margin = convolution.margin(padding, size)

    def accept_context(self, channels: int, initializer: keras.Initializer) -> None:
        """Makes room for a `Context`. Call it before the block is built."""
        self.context_channels, self._context_initializer = channels, initializer

    def build(self, shape: tuple[int, ...]) -> None:
        def vector(name: str, initializer: str, trainable: bool) -> keras.Variable:
            return self.add_weight(
                (self.filters,), initializer, trainable=trainable, autocast=False, name=name
            )

        def kernel(name: str, channels: int, initializer: keras.Initializer) -> keras.Variable:
            sizes = (self.size, self.size, channels, self.filters)
            return self.add_weight(sizes, initializer, autocast=False, name=name)

        self.kernel = kernel("kernel", shape[-1], self._initializer)
        if channels := self.context_channels:
            self.context_kernel = kernel("context_kernel", channels, self._context_initializer)
        self.gamma, self.beta = vector("gamma", "ones", True), vector("beta", "zeros", True)
        self.mean, self.variance = vector("mean", "zeros", False), vector("variance", "ones", False)

    def call(
        self,
        x: tf.Tensor,
        training: bool = False,
        film: Film | None = None,
        context: Context | None = None,
    ) -> tf.Tensor:
        if training:
            y = self._normalise(self._linear(x, context))
        else:
            scale, bias = self.affine(self.mean.value, self.variance.value)
            y = tf.nn.bias_add(self._linear(x, context, scale), tf.cast(bias, x.dtype))
        y = _modulate(y, film) if film else y
        y = max_pool(y) if self.pool else y
        return tf.nn.relu(y) if self.relu else y

    def affine(self, mean: tf.Tensor, variance: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The scale and bias that batch norm amounts to with these moments."""
        scale = self.gamma.value * tf.math.rsqrt(variance + EPSILON)
        return scale, self.beta.value - mean * scale

    def track(self, mean: tf.Tensor, variance: tf.Tensor) -> None:
        """Moves the stored moments towards a batch's."""
        self.mean.assign(self.momentum * self.mean.value + (1 - self.momentum) * mean)
        self.variance.assign(self.momentum * self.variance.value + (1 - self.momentum) * variance)

    def _linear(
        self, x: tf.Tensor, context: Context | None, scale: tf.Tensor | None = None
    ) -> tf.Tensor:
        """The convolution of x ⊕ context. The context's share is computed once for each task."""

        def convolve(inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
            scaled = kernel.value if scale is None else kernel.value * scale
            return self._convolve(tf.cast(inputs, x.dtype), scaled, training=scale is None)

        y = convolve(x, self.kernel)
        if context is None:
            return y
        share = convolve(context.maps, self.context_kernel)
        if context.members is not None:
            share = tf.tensordot(tf.cast(context.members, x.dtype), share, 1)
        return y + share

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor, training: bool) -> tf.Tensor:
        kernel = tf.cast(kernel, x.dtype)
        return convolution.convolve(x, kernel, self.stride, self.padding, training)

    def _normalise(self, y: tf.Tensor) -> tf.Tensor:
        normalised, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            y, self.gamma.value, self.beta.value, epsilon=EPSILON
        )
        if self.momentum == 0:  # The fused op's moments have no gradient.
            mean, variance = tf.nn.moments(tf.cast(y, tf.float32), [0, 1, 2])
        else:  # Its variance has Bessel's correction, which normalising does not use.
            variance *= 1 - self.filters / tf.cast(tf.size(y), tf.float32)
        self.track(mean, variance)
        return normalised


def _modulate(y: tf.Tensor, film: Film) -> tf.Tensor:
    delta, shift = (tf.cast(part, y.dtype)[:, None] for part in film)
    by_task = tf.reshape(y, [delta.shape[0], -1, y.shape[-1]])
    return tf.reshape((1 + delta) * by_task + shift, [-1, *y.shape[1:]])


def shifted(kernel: tf.Tensor) -> list[tf.Tensor]:
    """A k×k kernel in each corner of a (k + 1)×(k + 1) one."""
    return [
        tf.pad(kernel, [[i, 1 - i], [j, 1 - j], [0, 0], [0, 0]]) for i in (0, 1) for j in (0, 1)
    ]

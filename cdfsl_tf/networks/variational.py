"""DIVA's parts: Gaussian encoders, conditional priors and the decoder."""

import math

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.networks.block import EPSILON, ConvBlock, shifted

LATENT_SIZE = 64


class Gaussian(keras.layers.Layer):
    """`body`, then linear heads for a diagonal Gaussian. Returns its mean and deviation."""

    def __init__(self, body: keras.Layer, rng: np.random.Generator, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self.body = body
        self.mean = dense(LATENT_SIZE, rng, "mean")
        self.deviation = dense(LATENT_SIZE, rng, "deviation")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        hidden = self.body(inputs, training=training)
        return self.mean(hidden), tf.nn.softplus(self.deviation(hidden)) + 1e-7


class Means(keras.layers.Layer):
    """The means of several `Gaussian` encoders, side by side."""

    def __init__(self, encoders: list[Gaussian]) -> None:
        super().__init__(name="means", dtype="float32")
        self.encoders = encoders

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.concat([encoder(images, training=training)[0] for encoder in self.encoders], -1)


class DenseBlock(keras.layers.Layer):
    """Linear → batch norm → ReLU."""

    def __init__(self, units: int, rng: np.random.Generator) -> None:
        super().__init__(name="hidden", dtype="float32")
        self.linear = dense(units, rng, "linear", bias=False)
        self.norm = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=EPSILON, dtype="float32", name="norm"
        )

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.relu(self.norm(self.linear(x), training=training))


class UpBlock(ConvBlock):
    """Nearest 2× upsampling → transposed convolution → batch norm → ReLU.

    Upsampling repeats each value over a 2×2 square, so the first two steps equal one stride-2
    transposed convolution whose kernel is summed over those four shifts. That is a third of
    the arithmetic.
    """

    def __init__(self, filters: int, size: int, rng: np.random.Generator, name: str) -> None:
        super().__init__(filters, size, rng, pool=False, name=name)

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor, training: bool) -> tf.Tensor:
        wide = tf.transpose(tf.add_n(shifted(kernel)), [0, 1, 3, 2])
        sides = [2 * side + self.size - 1 for side in x.shape[1:3]]
        shape = [tf.shape(x)[0], *sides, kernel.shape[-1]]
        return tf.nn.conv2d_transpose(x, tf.cast(wide, x.dtype), shape, 2, "VALID")


class Decoder(keras.layers.Layer):
    """Latents `[n, D]` → float32 logits `[n, H, W, C, levels]`."""

    def __init__(
        self,
        image_shape: tuple[int, ...],
        filters: tuple[int, int],
        levels: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(name="decoder", autocast=False)
        self.image_shape, self.levels = image_shape, levels
        # The two blocks turn a side of s into 4s + 12.
        self.seed_shape = (*(max(1, math.ceil((side - 12) / 4)) for side in image_shape[:2]), 64)
        self.hidden = DenseBlock(math.prod(self.seed_shape), rng)
        self.blocks = [UpBlock(count, 5, rng, f"block{i}") for i, count in enumerate(filters)]
        self.logits = dense(image_shape[2] * levels, rng, "logits")

    def call(self, latents: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = tf.reshape(self.hidden(latents, training=training), [-1, *self.seed_shape])
        for block in self.blocks:
            x = block(x, training=training)
        height, width, _ = self.image_shape
        logits = self.logits(tf.reshape(x[:, :height, :width], [-1, x.shape[-1]]))
        return tf.reshape(logits, [-1, *self.image_shape, self.levels])

"""The frame of every backbone: from uint8 images, through blocks, to float32 feature vectors."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.block import Context, Film, glorot
from cdfsl_tf.networks.chunks import in_chunks, is_fixed


class ConvNet(keras.layers.Layer):
    """uint8 `[n, H, W, C]` → blocks → flattened, or averaged over space → float32 `[n, D]`.

    Args:
        top: a last layer, applied to the vectors.
    """

    def __init__(
        self,
        blocks: Sequence[keras.Layer],
        name: str,
        average: bool = False,
        top: keras.Layer | None = None,
    ) -> None:
        super().__init__(name=name)
        self.blocks, self.average, self.top = list(blocks), average, top

    def accept_context(self, channels: int, rng: np.random.Generator) -> None:
        """Gives the first block further input channels. Call it before the network is built."""
        self.blocks[0].accept_context(channels, glorot(rng))

    def scaled(self, images: tf.Tensor) -> tf.Tensor:
        """What the first block reads."""
        return tf.cast(images, tf.float32) / 255

    def call(
        self,
        images: tf.Tensor,
        training: bool = False,
        films: Sequence[Film] = (),
        context: Context | None = None,
    ) -> tf.Tensor:
        """`films` has an entry for each block. At inference, all the images are of one task."""

        def forward(images: tf.Tensor) -> tf.Tensor:
            x = self.scaled(images)
            for i, block in enumerate(self.blocks):
                inputs = {"context": context} if context and i == 0 else {}
                x = block(x, training=training, film=films[i] if films else None, **inputs)
            x = tf.cast(x, tf.float32)
            x = tf.reduce_mean(x, [1, 2]) if self.average else x
            x = tf.reshape(x, [-1, math.prod(x.shape[1:])])
            return self.top(x) if self.top else x

        if training or is_fixed(images):
            return forward(images)
        total = tf.shape(images)[0]
        # oneDNN cannot convolve an empty batch.
        images = tf.pad(images, [[0, tf.maximum(0, 1 - total)], [0, 0], [0, 0], [0, 0]])
        return in_chunks(lambda part: forward(images[part]), images)[:total]

"""The adaptation network of ARM-CML and DDML: from a set of images to one map of their size."""

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.block import Context, ConvBlock, glorot
from cdfsl_tf.networks.chunks import in_chunks, is_fixed
from cdfsl_tf.networks.convolution import conv2d


class ContextNet(keras.layers.Layer):
    """`depth` × [conv5(64), batch norm, ReLU], conv5(`channels`), then the mean over the set.

    The last convolution is linear, so it comes after the mean and runs once for each set.

    Args:
        context_channels: of a map that joins every image of a set.
    """

    def __init__(
        self,
        depth: int,
        channels: int,
        rng: np.random.Generator,
        name: str,
        context_channels: int = 0,
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.blocks = [ConvBlock(64, 5, rng, pool=False, name=f"block{i}") for i in range(depth)]
        if context_channels:
            self.blocks[0].accept_context(context_channels, glorot(rng))
        self.last = keras.layers.Conv2D(
            channels, 5, padding="same", kernel_initializer=glorot(rng), name="last"
        )
        self.last.convolution_op = lambda x, kernel: conv2d(x, kernel, 1, "SAME")

    def call(
        self,
        images: tf.Tensor,
        members: tf.Tensor | None = None,
        maps: tf.Tensor | None = None,
        vectors: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        """float32 `[T, H, W, channels]` for T sets.

        Args:
            images: uint8 `[n, H, W, C]`.
            members: one-hot `[n, T]`, each image's set. Without it, all form one set.
            maps: `[T, H, W, context_channels]`.
            vectors: `[n, D]`, tiled over each image as further channels.
        """
        context = None if maps is None else Context(maps, members)

        def sums(part: slice) -> tf.Tensor:
            x = self._hidden(
                images[part], None if vectors is None else vectors[part], context, training
            )
            sets = tf.ones([tf.shape(x)[0], 1]) if members is None else members
            flat = tf.reshape(x, [-1, x.shape[1:].num_elements()])
            total = tf.matmul(tf.cast(sets, x.dtype), flat, transpose_a=True)
            return tf.cast(tf.reshape(total, [sets.shape[1], *x.shape[1:]]), tf.float32)

        if members is not None:
            means = sums(slice(None)) / tf.reduce_sum(members, 0)[:, None, None, None]
        else:
            parts = sums(slice(None)) if is_fixed(images) else in_chunks(sums, images)
            means = tf.reduce_sum(parts, 0, True) / tf.cast(tf.shape(images)[0], tf.float32)
        return tf.cast(self.last(means), tf.float32)

    def each(self, images: tf.Tensor) -> tf.Tensor:
        """The map of each image by itself, at inference. A set's map is the mean of these."""
        return tf.cast(self.last(self._hidden(images)), tf.float32)

    def _hidden(
        self,
        images: tf.Tensor,
        vectors: tf.Tensor | None = None,
        context: Context | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        x = tf.cast(images, tf.float32) / 255
        if vectors is not None:
            x = tf.concat([x, vectors[:, None, None] + tf.zeros_like(x[..., :1])], -1)
        x = self.blocks[0](x, training=training, context=context)
        for block in self.blocks[1:]:
            x = block(x, training=training)
        return x

"""Networks from uint8 images to float32 feature vectors."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.block import ConvBlock


class ConvNet(keras.layers.Layer):
    """uint8 `[n, H, W, C]` → blocks → flattened or averaged over space → float32 `[n, D]`."""

    def __init__(self, blocks: Sequence[ConvBlock], average: bool = False, name: str = "backbone"):
        super().__init__(name=name)
        self.blocks, self.average = list(blocks), average

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = tf.cast(images, tf.float32) / 255
        for block in self.blocks:
            x = block(x, training=training)
        x = tf.cast(x, tf.float32)
        if self.average:
            return tf.reduce_mean(x, [1, 2])
        return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def conv4(rng: np.random.Generator, momentum: float) -> ConvNet:
    """Four pooled 3×3 blocks of 64 filters (Vinyals et al., 2016). D is 64 at 28×28."""
    return ConvNet([ConvBlock(64, 3, rng, momentum=momentum, name=f"block{i}") for i in range(4)])


def conv4_strided(rng: np.random.Generator, momentum: float) -> ConvNet:
    """MAML's Omniglot network (Finn et al., 2017): strides instead of pooling, then a mean."""
    blocks = [
        ConvBlock(64, 3, rng, stride=2, pool=False, momentum=momentum, name=f"block{i}")
        for i in range(4)
    ]
    return ConvNet(blocks, average=True)


BACKBONES: dict[str, Callable[[np.random.Generator, float], keras.layers.Layer]] = {
    "conv4": conv4,
    "conv4_strided": conv4_strided,
}

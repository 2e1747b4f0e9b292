"""Networks from uint8 images to float32 feature vectors."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks.block import ConvBlock, Film, glorot
from cdfsl_tf.networks.first_block import FirstBlock


def dense(units: int, rng: np.random.Generator, name: str, bias: bool = True) -> keras.Layer:
    """A seeded linear layer in float32."""
    return keras.layers.Dense(
        units, use_bias=bias, kernel_initializer=glorot(rng), dtype="float32", name=name
    )


def images_per_chunk(image_shape: Sequence[int]) -> int:
    """As many images as keep a network's activations in the processor's cache."""
    return max(1, 2**15 // (image_shape[0] * image_shape[1]))


class ConvNet(keras.layers.Layer):
    """uint8 `[n, H, W, C]` → blocks → flattened, or averaged over space → float32 `[n, D]`.

    Args:
        top: a last layer, applied to the vectors.
    """

    def __init__(
        self,
        blocks: Sequence[ConvBlock],
        name: str,
        average: bool = False,
        top: keras.Layer | None = None,
    ) -> None:
        super().__init__(name=name)
        self.blocks, self.average, self.top = list(blocks), average, top

    def call(
        self, images: tf.Tensor, training: bool = False, films: Sequence[Film] = ()
    ) -> tf.Tensor:
        """`films` has an entry for each block; at inference, one row serves all the images."""
        if training or (images.shape[0] is not None and not tf.executing_eagerly()):
            return self._forward(images, training, films)
        # A batch of any size is worked through in chunks, so that memory stays bounded.
        size, total = images_per_chunk(images.shape[1:]), tf.shape(images)[0]
        # oneDNN cannot convolve an empty batch.
        images = tf.pad(images, [[0, tf.maximum(0, 1 - total)], [0, 0], [0, 0], [0, 0]])
        count = -(-tf.shape(images)[0] // size)

        def add_chunk(i: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            return i + 1, done.write(
                i, self._forward(images[i * size : (i + 1) * size], False, films)
            )

        chunks = tf.TensorArray(tf.float32, count, infer_shape=False)
        _, chunks = tf.while_loop(lambda i, _: i < count, add_chunk, (0, chunks))
        return tf.ensure_shape(chunks.concat()[:total], [None, self._size])

    def _forward(self, images: tf.Tensor, training: bool, films: Sequence[Film]) -> tf.Tensor:
        x = tf.cast(images, tf.float32) / 255
        for i, block in enumerate(self.blocks):
            x = block(x, training=training, film=films[i] if films else None)
        x = tf.cast(x, tf.float32)
        x = tf.reduce_mean(x, [1, 2]) if self.average else tf.reshape(x, [-1, np.prod(x.shape[1:])])
        x = self.top(x) if self.top else x
        self._size = x.shape[-1]
        return x


def conv4(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """Four pooled 3×3 blocks of 64 filters (Vinyals et al., 2016). D is 64 at 28×28."""
    kinds = (FirstBlock, ConvBlock, ConvBlock, ConvBlock)
    blocks = [kind(64, 3, rng, momentum=momentum, name=f"block{i}") for i, kind in enumerate(kinds)]
    return ConvNet(blocks, name)


def conv4_strided(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """MAML's Omniglot network (Finn et al., 2017): strides instead of pooling, then a mean."""
    blocks = [
        ConvBlock(64, 3, rng, stride=2, pool=False, momentum=momentum, name=f"block{i}")
        for i in range(4)
    ]
    return ConvNet(blocks, name, average=True)


def diva_conv(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """The two unpadded 5×5 blocks of a DIVA encoder (Ilse et al., 2020). D is 1,024 at 28×28."""
    blocks = [
        FirstBlock(32, 5, rng, padding="VALID", momentum=momentum, name="block0"),
        ConvBlock(64, 5, rng, padding="VALID", momentum=momentum, name="block1"),
    ]
    return ConvNet(blocks, name)


def diva_encoder(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """The network that gives the mean of DIVA's z_y. D is 64."""
    return ConvNet(diva_conv(rng, momentum, name).blocks, name, top=dense(64, rng, "top"))


BACKBONES: dict[str, Callable[[np.random.Generator, float, str], ConvNet]] = {
    "conv4": conv4,
    "conv4_strided": conv4_strided,
    "diva_conv": diva_conv,
    "diva_encoder": diva_encoder,
}

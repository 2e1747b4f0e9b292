"""DINOv2-small (Oquab et al., 2023) as a frozen embedder."""

import keras
import tensorflow as tf

from cdfsl_tf.networks import hub
from cdfsl_tf.networks.chunks import in_chunks
from cdfsl_tf.networks.convolution import conv2d

REPOSITORY = "facebook/dinov2-small"
IMAGE_SHAPE = (224, 224, 3)


class Dinov2(keras.layers.Layer):
    """uint8 `[n, 224, 224, 3]` → the class token, float32 `[n, 384]`."""

    def __init__(self) -> None:
        super().__init__(name="dinov2")
        self.network = hub.backbone(REPOSITORY, image_shape=IMAGE_SHAPE)
        first = self.network.get_layer("embeddings").patch_embeddings.projection
        first.convolution_op = lambda x, kernel: conv2d(x, kernel, first.strides, "VALID")
        self.trainable = False

    def call(self, images: tf.Tensor) -> tf.Tensor:
        def class_tokens(part: slice) -> tf.Tensor:
            x = hub.standardised(tf.cast(images[part], tf.float32) / 255)
            return self.network({"images": x}, training=False)[:, 0]

        return in_chunks(class_tokens, images)

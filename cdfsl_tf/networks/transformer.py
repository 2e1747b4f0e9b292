"""DINOv2-small (Oquab et al., 2023) as a backbone to fine-tune on small photographs.

As with the ResNets, only the start of training needs keras-hub or a network.
"""

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks import hub
from cdfsl_tf.networks.block import Film, glorot
from cdfsl_tf.networks.convnet import ConvNet
from cdfsl_tf.networks.dinov2 import REPOSITORY

_WIDTH, _HEADS, _DEPTH, _PATCH, _GRID = 384, 6, 12, 14, 8
_SIDE = _GRID * _PATCH
_ATTENTION = ("query", "key", "value", "output")
# Its weights learn at this share of the rate, so that a new head can learn without ruining them.
_RATE_SHARE = 0.001
# On its vectors, so that a new head's random logits start small.
_GAIN = 0.15
# The spread of a typical photograph's values, and the least that is raised to it.
_CONTRAST, _LEAST_CONTRAST = 0.22, 0.005


def levelled(x: tf.Tensor) -> tf.Tensor:
    """Images from 0 to 1, the faint ones with their contrast raised. Black margins stay out."""
    inside = tf.cast(tf.reduce_max(x, -1, True) > 0, tf.float32)
    weights = tf.math.divide_no_nan(inside, tf.reduce_sum(inside, [1, 2], True))
    detail = inside * (x - tf.reduce_sum(weights * x, [1, 2], True))
    spread = tf.sqrt(tf.reduce_mean(tf.reduce_sum(weights * detail**2, [1, 2], True), -1, True))
    return x + detail * tf.nn.relu(_CONTRAST / tf.maximum(spread, _LEAST_CONTRAST) - 1)


class Patches(keras.layers.Layer):
    """Images from 0 to 1 → the class token and a token for each patch. Grey becomes RGB."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(name="patches", autocast=False)
        self.projection = keras.layers.Dense(_WIDTH, kernel_initializer=glorot(rng), name="dense")
        self.places = self.add_weight((1 + _GRID**2, _WIDTH), glorot(rng), name="places")

    def call(self, x: tf.Tensor, training: bool = False, film: Film | None = None) -> tf.Tensor:
        x = hub.standardised(tf.image.resize(levelled(x), (_SIDE, _SIDE), "bicubic"))
        x = tf.reshape(tf.nn.space_to_depth(x, _PATCH), [-1, _GRID**2, 3 * _PATCH**2])
        x = tf.pad(self.projection(x), [[0, 0], [1, 0], [0, 0]])
        return x + tf.cast(self.places, x.dtype)


class Encoder(keras.layers.Layer):
    """Attention and then a perceptron, each normalised before and scaled after.

    The `last` one computes the class token alone, and normalises it.
    """

    def __init__(self, rng: np.random.Generator, last: bool, name: str) -> None:
        super().__init__(name=name)
        sizes = dict.fromkeys((*_ATTENTION, "fc2"), _WIDTH)
        self.dense = {
            name: keras.layers.Dense(size, kernel_initializer=glorot(rng), name=name)
            for name, size in (sizes | {"fc1": 4 * _WIDTH}).items()
        }
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-6, name=f"norm{i}") for i in range(2 + last)
        ]
        self.scales = self.add_weight((2, _WIDTH), "ones", name="scales")
        self.last = last

    def call(self, x: tf.Tensor, training: bool = False, film: Film | None = None) -> tf.Tensor:
        def heads(name: str, y: tf.Tensor) -> tf.Tensor:
            y = tf.reshape(self.dense[name](y), [-1, y.shape[1], _HEADS, _WIDTH // _HEADS])
            return tf.transpose(y, [0, 2, 1, 3])

        y, kept = self.norms[0](x), 1 if self.last else x.shape[1]
        query = heads("query", y[:, :kept]) * (_WIDTH // _HEADS) ** -0.5
        y = tf.nn.softmax(tf.matmul(query, heads("key", y), transpose_b=True)) @ heads("value", y)
        y = tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [-1, kept, _WIDTH])
        x = x[:, :kept] + self.scales[0] * self.dense["output"](y)
        x += self.scales[1] * self.dense["fc2"](tf.nn.gelu(self.dense["fc1"](self.norms[1](x))))
        return _GAIN * self.norms[2](x) if self.last else x


class Transformer(ConvNet):
    """It reads any image as 8×8 patches. D is 384."""

    def __init__(self, rng: np.random.Generator, momentum: float, name: str) -> None:
        encoders = [Encoder(rng, i == _DEPTH - 1, f"encoder{i}") for i in range(_DEPTH)]
        super().__init__([Patches(rng), *encoders], name)

    def build(self, shape: tuple[int, ...]) -> None:
        super().call(tf.zeros([1, *shape[1:]], tf.uint8), training=True)
        for weight in self.weights:
            weight.rate_share = _RATE_SHARE

    def load_pretrained(self) -> None:
        source = hub.backbone(REPOSITORY, image_shape=(_SIDE, _SIDE, 3))
        first, patches = source.get_layer("embeddings"), self.blocks[0]
        class_token = np.pad(first.cls_token.numpy()[0], [(0, _GRID**2), (0, 0)])
        patches.places.assign(first.interpolated_position_embeddings.numpy()[0] + class_token)
        pairs = [
            (patches.projection, first.patch_embeddings.projection),
            (self.blocks[-1].norms[2], source.get_layer("layernorm")),
        ]
        for ours, theirs in zip(self.blocks[1:], source.get_layer("encoder").layers, strict=True):
            scales = (theirs.layer_scale1, theirs.layer_scale2)
            ours.scales.assign(np.stack([x.lambda1.numpy() for x in scales]))
            pairs += [(ours.norms[0], theirs.norm1), (ours.norms[1], theirs.norm2)]
            pairs += [(ours.dense["fc1"], theirs.mlp.fc1), (ours.dense["fc2"], theirs.mlp.fc2)]
            for name in _ATTENTION:
                pairs += [(ours.dense[name], getattr(theirs.attention.attention, f"{name}_dense"))]
        for ours, theirs in pairs:
            for weight, value in zip(ours.weights, theirs.get_weights(), strict=True):
                weight.assign(value.reshape(weight.shape))

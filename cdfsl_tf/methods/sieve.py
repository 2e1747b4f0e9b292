"""The sieve: the cosine method, after filtering out what the support set shows of its domain."""

import dataclasses
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods.base import State, Support, class_means
from cdfsl_tf.methods.cosine import Cosine, CosineOptions
from cdfsl_tf.settings import setting

# Among fewer classes, what they have in common may be their strokes.
_LEAST_CLASSES = 5
# The share of an image's variance that a background must account for.
_EXPLAINED = 0.5
_PIXELS = [-3, -2, -1]


@dataclasses.dataclass(frozen=True)
class SieveOptions(CosineOptions):
    background: bool = setting(True, "Remove a pattern that all the support classes share.")
    half_turn: bool = setting(True, "After training, also embed each image turned upside down.")


class Views(keras.layers.Layer):
    """A backbone's vectors of an image upright and upside down, joined. Training uses the first."""

    def __init__(self, backbone: keras.Layer, options: SieveOptions) -> None:
        super().__init__(name="views", dtype="float32")
        self.backbone, self.options = backbone, options

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        views = [images]
        if self.options.half_turn and not training:
            views += [tf.reverse(images, [1, 2])]
        return tf.concat([self.backbone(x, training=training) for x in views], -1)


class Sieve(Cosine):
    """It trains as `Cosine` does. The state also holds the support set's background."""

    Options = SieveOptions
    default_backbone = "stroke_net"

    def __init__(self, blueprint: Blueprint, options: SieveOptions) -> None:
        super().__init__(blueprint, options)
        self.views = Views(self.backbone, options)

    @property
    def embedder(self) -> keras.layers.Layer:
        return self.views

    def needs_pixels(self, supports: Iterable[Support]) -> bool:
        return any(np.any(self._background(support)) for support in supports)

    def adapt(self, support: Support) -> State:
        found, support = self._sieved(support)
        return {"background": found, **super().adapt(support)}

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return super().classify(state, without(state["background"], images))

    def classify_together(self, support: Support, images: tf.Tensor) -> tf.Tensor:
        found, support = self._sieved(support)
        return super().classify_together(support, without(found, images))

    def _sieved(self, support: Support) -> tuple[tf.Tensor, Support]:
        """The support set's background, and the set without it."""
        found = self._background(support)
        return found, support._replace(images=without(found, support.images))

    def _background(self, support: Support) -> tf.Tensor:
        if self.options.background and support.images.dtype == tf.uint8:
            return background(support)
        return tf.zeros([1, *self.blueprint.image_shape])


def background(support: Support) -> tf.Tensor:
    """`[..., 1, H, W, C]`: each pixel's median over the classes; zeros if it explains little."""
    x = tf.cast(support.images, tf.float32)
    tasks, classes = tf.shape(x)[:-4], tf.shape(support.labels)[-1]
    pixels = tf.reshape(x, tf.concat([tasks, [-1, x.shape[-3:].num_elements()]], 0))
    ordered = tf.sort(tf.linalg.matrix_transpose(class_means(support.labels, pixels)))
    median = tf.reshape(ordered[..., classes // 2], tf.concat([tasks, [1, *x.shape[-3:]]], 0))
    share = tf.reduce_mean(tf.cast(_explains(median, x), tf.float32), -4, True)
    return tf.where((share > 0.75) & (classes >= _LEAST_CLASSES), median, 0.0)


def without(background: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    """An image that the background explains becomes its distance from that. Embeddings pass."""
    images = tf.convert_to_tensor(images)
    if images.dtype != tf.uint8:
        return images
    x = tf.cast(images, tf.float32)
    cleaned = tf.where(_explains(background, x), tf.round(tf.abs(x - background)), x)
    return tf.ensure_shape(tf.cast(cleaned, tf.uint8), images.shape)


def _explains(background: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    left, whole = (tf.math.reduce_variance(y, _PIXELS, True) for y in (x - background, x))
    return left < (1 - _EXPLAINED) * whole

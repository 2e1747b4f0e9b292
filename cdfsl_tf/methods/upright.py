"""ERM on photographs that are first turned upright, by the slant of their black margins."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods.erm import Erm
from cdfsl_tf.networks.convolution import conv2d

# Slopes are measured over this many pixels each way, enough to smooth a slanted edge's steps.
_REACH = 3
# An image is turned only if its edges agree this well, and add up to this share of its side.
_AGREEMENT, _LEAST_EDGE = 0.3, 0.1
# At 45° a picture may be turned either way, or be round.
_STEEPEST = math.radians(44)


class Uprighted(keras.layers.Layer):
    """A backbone that reads each image upright."""

    def __init__(self, backbone: keras.Layer) -> None:
        super().__init__(name="uprighted", dtype="float32")
        self.backbone = backbone

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.backbone(turned(images, -slant(images)), training=training)


class Upright(Erm):
    """The angle is measured and not learned, so it need not be one of the training angles."""

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options)
        self.uprighted = Uprighted(self.backbone)

    @property
    def embedder(self) -> keras.layers.Layer:
        return self.uprighted


def slant(images: tf.Tensor) -> tf.Tensor:
    """`[n]`: radians counter-clockwise, by which each picture is turned; 0 if it does not show.

    As complex numbers, the slopes across a rectangle's four sides have one fourth power. Rows and
    columns that are all black are padding, and do not count.
    """
    inside = tf.cast(tf.reduce_max(images, -1, True) > 0, tf.float32)
    box = tf.reduce_max(inside, 1, True) * tf.reduce_max(inside, 2, True)
    in_box = -tf.nn.max_pool2d(-box, 2 * _REACH + 1, 1, "VALID")
    right, up = tf.unstack(in_box * conv2d(inside, _slope_kernel(), 1, "VALID"), axis=-1)
    length, angle = tf.sqrt(right**2 + up**2), 4 * tf.atan2(up, right)
    x, y, total = (tf.reduce_sum(length * z, [1, 2]) for z in (tf.cos(angle), tf.sin(angle), 1.0))
    least = tf.maximum(_AGREEMENT * total, _LEAST_EDGE * min(images.shape[1:3]))
    found = tf.atan2(y, x) / 4
    return tf.where((tf.sqrt(x**2 + y**2) > least) & (tf.abs(found) < _STEEPEST), found, 0.0)


def turned(images: tf.Tensor, angles: tf.Tensor) -> tf.Tensor:
    """Each turned counter-clockwise about its centre. The nearest pixel keeps the margins black."""
    row, column = ((side - 1) / 2 for side in images.shape[1:3])
    cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
    across = [cos, -sin, column - cos * column + sin * row]
    down = [sin, cos, row - sin * column - cos * row]
    result = tf.raw_ops.ImageProjectiveTransformV2(
        images=images,
        transforms=tf.stack([*across, *down, zero, zero], 1),
        output_shape=images.shape[1:3],
        interpolation="NEAREST",
    )
    return tf.ensure_shape(result, images.shape)


def _slope_kernel() -> tf.Tensor:
    """`[k, k, 1, 2]`: the smoothed slope to the right and upwards. A ramp of slope 1 gives 1."""
    down, right = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
    window = np.cos(np.minimum(np.hypot(down, right) / (_REACH + 1), 1) * math.pi / 2) ** 2
    kernel = np.stack([right * window, -down * window], -1) / np.sum(right**2 * window)
    return tf.constant(kernel[:, :, None], tf.float32)

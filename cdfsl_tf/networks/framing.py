"""Finding a drawing in its picture, whatever the picture's size, margins, tone and polarity."""

import tensorflow as tf

from cdfsl_tf.networks.convnet import ConvNet

SIZE = 28
SHAPE = (SIZE, SIZE, 1)

# Of the frame's side, for the ink's longer side.
_INK_SHARE = 0.7
# Ink that spans more of the picture than this is taken to include specks, lines or a border.
_CLUTTERED_SHARE = 0.8
# Of the strongest contrast in the picture.
_INK_CONTRAST = 0.35


class FramedNet(ConvNet):
    """A network that reads the framed drawing, at a fixed contrast."""

    def scaled(self, images: tf.Tensor) -> tf.Tensor:
        x = framed(images, SIZE)
        x -= tf.reduce_mean(x, [1, 2], True)
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), [1, 2], True) + 1)


def reframed(images: tf.Tensor) -> tf.Tensor:
    """Grey uint8 images of any one size as uint8 of `SHAPE`, which a `FramedNet` then reads."""

    def shrunk() -> tf.Tensor:
        x = framed(images, SIZE)
        x -= tf.reduce_min(x, [1, 2], True)
        x *= 255 / tf.maximum(tf.reduce_max(x, [1, 2], True), 1)
        return tf.cast(tf.round(x), tf.uint8)

    fits = tf.reduce_all(tf.shape(images)[1:] == SHAPE)
    return tf.ensure_shape(tf.cond(fits, lambda: images, shrunk), [None, *SHAPE])


def framed(images: tf.Tensor, size: int) -> tf.Tensor:
    """Images `[n, H, W, C]` as float32 `[n, size, size, 1]`, with light ink on a ground of 0.

    The frame is a square around the ink, no wider than the picture. A cluttered picture is kept
    whole. An image and its negative give the same result.
    """
    x = tf.reduce_mean(tf.cast(images, tf.float32), -1)
    shape = tf.cast(tf.shape(x)[1:], tf.float32)
    border = tf.concat([x[:, 0], x[:, -1], x[:, :, 0], x[:, :, -1]], 1)
    x -= tf.reduce_mean(border, 1)[:, None, None]

    # Strokes are thin, so they stand further from their surroundings than the ground does.
    # Unlike the mean tone, that survives shadows and fog.
    detail = x - tf.matmul(_smoother(shape[0]) @ x, _smoother(shape[1]), transpose_b=True)
    polarity = tf.where(tf.reduce_sum(detail * tf.square(detail), [1, 2], True) < 0, -1.0, 1.0)
    detail *= polarity
    start, end = tf.unstack(tf.stack([_extent(tf.reduce_max(detail, x)) for x in (2, 1)], -1))

    span, longest = tf.reduce_max(end - start, 1, True), tf.reduce_max(shape)
    centre = tf.where(span > _CLUTTERED_SHARE * longest, shape, start + end) / 2
    step = tf.minimum(span / _INK_SHARE, longest) / size
    rows, columns = (_resampler(centre[:, i, None], step, shape[i], size) for i in (0, 1))
    return (polarity * tf.matmul(rows @ x, columns, transpose_b=True))[..., None]


def _smoother(length: tf.Tensor) -> tf.Tensor:
    """`[length, length]`: a triangle filter that reaches over a fifth of the picture."""
    places = tf.range(length) / length
    weights = tf.nn.relu(0.2 - tf.abs(places - places[:, None]))
    return weights / tf.reduce_sum(weights, 1, keepdims=True)


def _extent(contrast: tf.Tensor) -> tf.Tensor:
    """`[2, n]`: where the ink starts and ends along `[n, length]`; without ink, all of it."""
    inked = tf.cast(contrast > _INK_CONTRAST * tf.reduce_max(contrast, 1, True), tf.float32)
    before, after = (tf.argmax(x, 1, tf.int32) for x in (inked, inked[:, ::-1]))
    return tf.cast(tf.stack([before, tf.shape(contrast)[1] - after]), tf.float32)


def _resampler(centre: tf.Tensor, step: tf.Tensor, length: tf.Tensor, size: int) -> tf.Tensor:
    """`[n, size, length]`: a triangle filter at `size` points. It reads 0 outside the picture."""
    points = centre + step * (tf.range(size, dtype=tf.float32) + 0.5 - size / 2)
    radius = tf.maximum(step, 1)[..., None]
    return tf.nn.relu(1 - tf.abs(tf.range(length) + 0.5 - points[..., None]) / radius) / radius

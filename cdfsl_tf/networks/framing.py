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


def reframed(images: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Grey uint8 pictures, as for `framed`, as uint8 of `SHAPE`, which a `FramedNet` then reads."""

    def shrunk() -> tf.Tensor:
        x = framed(images, SIZE, sizes)
        x -= tf.reduce_min(x, [1, 2], True)
        x *= 255 / tf.maximum(tf.reduce_max(x, [1, 2], True), 1)
        return tf.cast(tf.round(x), tf.uint8)

    chosen = tf.cond(tf.reduce_all(sizes == SIZE), lambda: images[:, :SIZE, :SIZE], shrunk)
    return tf.ensure_shape(chosen, [None, *SHAPE])


def framed(images: tf.Tensor, size: int, sizes: tf.Tensor | None = None) -> tf.Tensor:
    """Images `[n, H, W, C]` as float32 `[n, size, size, 1]`, with light ink on a ground of 0.

    The frame is a square around the ink, no wider than the picture. A cluttered picture is kept
    whole. An image and its negative give the same result.

    Args:
        sizes: `[n or 1, 2]`, if the pictures fill only so many rows and columns, and the rest is 0.
    """
    x = tf.reduce_mean(tf.cast(images, tf.float32), -1)
    shape = tf.cast(tf.shape(x)[None, 1:] if sizes is None else sizes, tf.float32)
    height, width = shape[:, :1], shape[:, 1:]
    rows, columns = (tf.range(tf.shape(x)[axis], dtype=tf.float32) for axis in (1, 2))
    border = _ends(tf.reduce_sum(x, 2), rows, height) + _ends(tf.reduce_sum(x, 1), columns, width)
    inside = tf.cast((rows < height)[:, :, None] & (columns < width)[:, None], tf.float32)
    x -= (border / (2 * (height + width)))[..., None] * inside

    # Strokes are thin, so they stand further from their surroundings than the ground does.
    # Unlike the mean tone, that survives shadows and fog.
    detail = x - tf.matmul(_smoother(rows, height) @ x, _smoother(columns, width), transpose_b=True)
    polarity = tf.where(tf.reduce_sum(detail * tf.square(detail), [1, 2], True) < 0, -1.0, 1.0)
    detail *= polarity
    start, end = tf.unstack(tf.stack([_extent(tf.reduce_max(detail, x)) for x in (2, 1)], -1))

    span, longest = tf.reduce_max(end - start, 1, True), tf.maximum(height, width)
    centre = tf.where(span > _CLUTTERED_SHARE * longest, shape, start + end) / 2
    step = tf.minimum(span / _INK_SHARE, longest) / size
    down, across = (_resampler(centre[:, i, None], step, (rows, columns)[i], size) for i in (0, 1))
    return (polarity * tf.matmul(down @ x, across, transpose_b=True))[..., None]


def _ends(values: tf.Tensor, places: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """`[n, 1]`: the first of each picture's `values` `[n, L]` plus its last."""
    return values[:, :1] + tf.reduce_sum(tf.where(places == length - 1, values, 0), 1, True)


def _smoother(places: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """`[n or 1, L, L]`: a triangle filter that reaches over a fifth of the picture."""
    inside = tf.cast(places < length, tf.float32)
    weights = tf.nn.relu(0.2 * length[..., None] - tf.abs(places - places[:, None]))
    weights *= inside[:, None]
    return weights * tf.math.divide_no_nan(inside[..., None], tf.reduce_sum(weights, 2, True))


def _extent(contrast: tf.Tensor) -> tf.Tensor:
    """`[2, n]`: where the ink starts and ends along `[n, L]`; without ink, all of it."""
    inked = tf.cast(contrast > _INK_CONTRAST * tf.reduce_max(contrast, 1, True), tf.float32)
    before, after = (tf.argmax(x, 1, tf.int32) for x in (inked, inked[:, ::-1]))
    return tf.cast(tf.stack([before, tf.shape(contrast)[1] - after]), tf.float32)


def _resampler(centre: tf.Tensor, step: tf.Tensor, places: tf.Tensor, size: int) -> tf.Tensor:
    """`[n, size, L]`: a triangle filter at `size` points. It reads 0 outside the picture."""
    points = centre + step * (tf.range(size, dtype=tf.float32) + 0.5 - size / 2)
    radius = tf.maximum(step, 1)[..., None]
    return tf.nn.relu(1 - tf.abs(places + 0.5 - points[..., None]) / radius) / radius

"""`tfds_builders.pictures.read` as TensorFlow operations, so that a SavedModel can take files."""

from collections.abc import Sequence

import tensorflow as tf

from tfds_builders.pictures import LIGHT_INK

_GREY = (0.299, 0.587, 0.114)
# EXIF's orientation entry up to its value: one short integer, in either byte order.
_ORIENTATION_TAGS = (b"\x01\x12\x00\x03\x00\x00\x00\x01\x00", b"\x12\x01\x03\x00\x01\x00\x00\x00")
_MISREAD = "TensorFlow would misread a transparent GIF, or a BMP that is not 24-bit. Send a PNG."


def read(file: tf.Tensor, shape: Sequence[int], keep_aspect: bool) -> tf.Tensor:
    """The bytes of a JPEG, PNG, WebP, GIF or BMP file as a uint8 image."""
    is_png = tf.strings.substr(file, 0, 4) == b"\x89PNG"
    with tf.control_dependencies([tf.Assert(~_would_be_misread(file), [_MISREAD])]):
        image = tf.case(
            [
                (tf.io.is_jpeg(file), lambda: _jpeg(file)),
                (is_png, lambda: tf.io.decode_png(file, 4)),
            ],
            default=lambda: tf.io.decode_image(file, expand_animations=False),
        )
    x = tf.cast(_upright(tf.ensure_shape(image, [None] * 3), file), tf.float32)
    x = tf.ensure_shape(
        tf.cond(tf.shape(x)[2] == 4, lambda: _on_ground(x), lambda: x), [None, None, 3]
    )
    x = _rounded(tf.tensordot(x, _GREY, 1)[..., None]) if shape[2] == 1 else x

    size = tf.constant(shape[:2])
    if keep_aspect:
        sides = tf.cast(tf.shape(x)[:2], tf.float64)
        scale = tf.minimum(tf.reduce_min(tf.cast(size, tf.float64) / sides), 1)
        size = tf.maximum(tf.cast(tf.round(scale * sides), tf.int32), 1)
    for target in ([tf.shape(x)[0], size[1]], size):  # Like Pillow: rows, round, then columns.
        x = _rounded(tf.image.resize(x, target, "lanczos3", antialias=True))
    return tf.cast(x, tf.uint8)


def _jpeg(file: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")


def _rounded(x: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(tf.round(x), 0, 255)


def _on_ground(x: tf.Tensor) -> tf.Tensor:
    colour, alpha = x[..., :3], x[..., 3:] / 255
    visible = tf.sign(alpha)
    light = tf.reduce_sum(visible * colour * _GREY) > LIGHT_INK * tf.reduce_sum(visible)
    return _rounded(alpha * colour + (1 - alpha) * tf.where(light, 0.0, 255.0))


def _upright(image: tf.Tensor, file: tf.Tensor) -> tf.Tensor:
    orientation = tf.reduce_max([_byte_after(file, tag) for tag in _ORIENTATION_TAGS])

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == values)

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(image, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])


def _would_be_misread(file: tf.Tensor) -> tf.Tensor:
    head = tf.io.decode_raw(tf.strings.substr(file, 0, 32), tf.uint8, fixed_length=32)
    palette_bmp = (tf.strings.substr(file, 0, 2) == b"BM") & (head[28] != 24)
    is_gif = tf.strings.substr(file, 0, 3) == b"GIF"
    return palette_bmp | (is_gif & (_byte_after(file, b"\x21\xf9\x04") % 2 == 1))


def _byte_after(file: tf.Tensor, marker: bytes) -> tf.Tensor:
    """The byte that follows the first `marker` in the file, or 0."""
    parts = tf.concat([tf.strings.split(file, marker, maxsplit=1), [b""]], 0)
    byte = tf.io.decode_raw(tf.strings.substr(parts[1] + b"\0", 0, 1), tf.uint8)
    return tf.cast(byte[0], tf.int32)

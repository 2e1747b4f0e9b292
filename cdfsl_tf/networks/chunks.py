"""Inference on a batch of any size in bounded memory."""

from collections.abc import Callable, Sequence

import tensorflow as tf


def images_per_chunk(image_shape: Sequence[int]) -> int:
    """As many images as keep a network's activations in the processor's cache."""
    return max(1, 2**15 // (image_shape[0] * image_shape[1]))


def is_fixed(images: tf.Tensor) -> bool:
    """Whether a graph is being built for exactly this many images, as for a task."""
    return images.shape[0] is not None and not tf.executing_eagerly()


def in_chunks(function: Callable[[slice], tf.Tensor], images: tf.Tensor) -> tf.Tensor:
    """The float32 results of `function` for consecutive runs of the images, concatenated."""
    size, shapes = images_per_chunk(images.shape[1:]), []
    count = -(-tf.shape(images)[0] // size)

    def add_chunk(i: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        result = function(slice(i * size, (i + 1) * size))
        shapes.append(result.shape)
        return i + 1, done.write(i, result)

    chunks = tf.TensorArray(tf.float32, count, infer_shape=False)
    _, chunks = tf.while_loop(lambda i, _: i < count, add_chunk, (0, chunks))
    return tf.ensure_shape(chunks.concat(), [None, *shapes[0][1:]])

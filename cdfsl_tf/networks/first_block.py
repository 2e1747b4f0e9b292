"""A network's first block, which is bound by memory and not by arithmetic."""

import math

import tensorflow as tf

from cdfsl_tf.networks.block import Context, ConvBlock, Film, shifted
from cdfsl_tf.networks.convolution import conv2d
from cdfsl_tf.networks.pooling import max_pool

_VALUES_PER_CHUNK = 2**19


class FirstBlock(ConvBlock):
    """A pooled `ConvBlock` for inputs of few channels, computed from their patches.

    A patch holds all the pixels that one pooling window depends on, and a 1. One matrix product
    then gives the window's four values, bias included. The patches' small Gram matrix gives the
    batch's moments beforehand, so batch norm folds into that product even in training.
    """

    def call(
        self,
        x: tf.Tensor,
        training: bool = False,
        film: Film | None = None,
        context: Context | None = None,
    ) -> tf.Tensor:
        sides = [side + 2 * self.margin - self.size + 1 for side in x.shape[1:3]]
        # With an odd side, the moments include a row that no window covers.
        if context or any(side % 2 for side in sides):
            return super().call(x, training, film, context)

        patches, kernels = self._patches(x), self._shifted_kernels()
        mean, variance = self.mean.value, self.variance.value
        if training:
            mean, variance = _moments(tf.cast(patches, tf.float32), kernels)
            self.track(mean, variance)
        scale, bias = self.affine(mean, variance)
        affines = [(scale, bias)]
        if film:  # It folds in too, with a matrix for each task.
            by_task = zip(*(tf.unstack(tf.cast(part, tf.float32)) for part in film), strict=True)
            affines = [((1 + delta) * scale, (1 + delta) * bias + beta) for delta, beta in by_task]

        # A chunk's full-size values are pooled while they are still in the cache.
        area, pooled = math.prod(sides), []
        for task, (scale, bias) in zip(tf.split(patches, len(affines)), affines, strict=True):
            matrix = tf.concat([kernels * scale, tf.tile(bias[None, None], [1, 4, 1])], 0)
            matrix = tf.cast(tf.reshape(matrix, [-1, 4 * self.filters]), x.dtype)
            for chunk in _chunks(task, area // 4, _VALUES_PER_CHUNK // (area * self.filters)):
                y = tf.reshape(chunk @ matrix, [-1, 1, area, self.filters])
                pooled.append(max_pool(y, 1, 4))
        shape = [-1, sides[0] // 2, sides[1] // 2, self.filters]
        return tf.nn.relu(tf.reshape(tf.concat(pooled, 0), shape))

    def _patches(self, x: tf.Tensor) -> tf.Tensor:
        """`[windows, P + 1]`, cut out by a convolution, which beats `extract_patches`."""
        side, channels, margin = self.size + 1, x.shape[-1], self.margin
        size = side * side * channels
        picker = tf.reshape(tf.eye(size, size + 1, dtype=x.dtype), [side, side, channels, size + 1])
        patches = conv2d(x, picker, 2, [[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
        one = tf.one_hot(size, size + 1, dtype=x.dtype)
        return tf.reshape(tf.nn.bias_add(patches, one), [-1, size + 1])

    def _shifted_kernels(self) -> tf.Tensor:
        """`[P, 4, filters]`: the kernel at each position of the window."""
        return tf.reshape(tf.stack(shifted(self.kernel.value), 3), [-1, 4, self.filters])


def _chunks(patches: tf.Tensor, windows: int, images: int) -> list[tf.Tensor]:
    """Runs of the patches of so many images, if their number is known."""
    total, size = patches.shape[0], windows * max(1, images)
    if not total:
        return [patches]
    return tf.split(patches, [min(size, total - start) for start in range(0, total, size)])


def _moments(patches: tf.Tensor, kernels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A filter w over patches of mean m and covariance C has mean w·m and variance wᵀCw."""
    gram = tf.matmul(patches, patches, transpose_a=True)
    gram /= gram[-1, -1]
    centre = gram[-1, :-1]
    covariance = gram[:-1, :-1] - centre[:, None] * centre
    means = tf.tensordot(centre, kernels, 1)
    variances = tf.reduce_sum(kernels * tf.tensordot(covariance, kernels, 1), 0)
    mean = tf.reduce_mean(means, 0)
    return mean, tf.maximum(tf.reduce_mean(variances + tf.square(means - mean), 0), 0)

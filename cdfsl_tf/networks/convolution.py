"""Convolution, by whichever of three routes is fastest for the shapes. All give one result.

Two of them are plain matrix products, so they run in bfloat16 and TensorFlow derives their
gradients, which is where they gain most.
"""

import numpy as np
import tensorflow as tf


def convolve(
    x: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str | int, training: bool
) -> tf.Tensor:
    """`tf.nn.conv2d` of `[n, H, W, C]`. `padding` may also be the number of zeros on each side."""
    zeros, size = margin(padding, kernel.shape[0]), kernel.shape[0]
    side, channels = max(x.shape[1:3]), min(kernel.shape[2:])
    even = stride == 1 or padding != "SAME"
    # On a GPU, cuDNN chooses among such routes by itself.
    if training and even and x.shape[0] and size > 1 and not tf.config.list_logical_devices("GPU"):
        large = size >= 5 and channels >= 64 and side <= 64
        # A 3×3 kernel saves few products. That pays in float32, and is untimed in bfloat16.
        wide = channels >= 96 and side <= 14 and x.dtype == tf.float32
        if (large or wide) and stride == 1 and x.shape[0] >= 32:
            return by_fourier(x, kernel, zeros)
        # With only AVX2, oneDNN is 20 to 100 times slower on a map smaller than the kernel.
        if side < size or (channels >= 256 and side <= 6):
            return by_patches(x, kernel, stride, zeros)
    # oneDNN has no gradient for explicit padding, and without it bfloat16 is 40 times slower.
    if isinstance(padding, int) and stride == 1 and 2 * padding == size - 1:
        padding = "SAME"
    elif isinstance(padding, int):
        x, padding = tf.pad(x, [[0, 0], [padding] * 2, [padding] * 2, [0, 0]]), "VALID"
    return conv2d(x, kernel, stride, padding)


def conv2d(
    x: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str | list[list[int]]
) -> tf.Tensor:
    """`tf.nn.conv2d`, which gets a lone image twice.

    On processors with no more than AVX2, oneDNN takes a hundred times as long for one as for two.
    """
    if x.shape[0] not in (None, 1):
        return tf.nn.conv2d(x, kernel, stride, padding)
    count = x.shape[0] or tf.shape(x)[0]
    copies = 2 if x.shape[0] else 1 + tf.cast(tf.equal(count, 1), tf.int32)
    x = tf.tile(x, [copies, 1, 1, 1])  # TensorFlow would merge a `tf.pad` away.
    return tf.nn.conv2d(x, kernel, stride, padding)[:count]


def margin(padding: str | int, size: int) -> int:
    """The zeros on each side, for a kernel of odd size."""
    return padding if isinstance(padding, int) else size // 2 * (padding == "SAME")


def by_patches(x: tf.Tensor, kernel: tf.Tensor, stride: int, margin: int) -> tf.Tensor:
    """For tiny maps, on which oneDNN is slow: one product cuts out the patches, one applies w."""
    (images, height, width, channels), (size, _, _, filters) = x.shape, kernel.shape

    def picker(length: int) -> np.ndarray:
        """One-hot `[outputs, size, length]`, and zero in the margin."""
        starts = np.arange(-margin, length + margin - size + 1, stride)
        return (starts[:, None] + np.arange(size))[..., None] == np.arange(length)

    rows, columns = picker(height), picker(width)
    both = np.einsum("aih,bjw->abijhw", rows, columns).reshape(-1, height * width)
    stacked = tf.constant(np.tile(both.astype(np.float32), (images, 1, 1)), x.dtype)
    patches = tf.reshape(stacked @ tf.reshape(x, [images, -1, channels]), [-1, size**2 * channels])
    y = patches @ tf.reshape(kernel, [-1, filters])
    return tf.reshape(y, [images, len(rows), len(columns), filters])


def by_fourier(x: tf.Tensor, kernel: tf.Tensor, margin: int) -> tf.Tensor:
    """For kernels between many channels, at stride 1.

    A 5×5 kernel spends 25 products on each pixel and pair of channels, and a 3×3 one 9. After a
    discrete Fourier transform of each axis either spends about 3.
    """
    (images, height, width, channels), (size, _, _, filters) = x.shape, kernel.shape
    into_rows, kernel_rows, out_of_rows = _transforms(height, size, margin)
    into_columns, kernel_columns, out_of_columns = _transforms(width, size, margin)
    rows, columns = len(into_rows), len(into_columns)

    def along(matrix: np.ndarray, values: tf.Tensor, *leading: int) -> tf.Tensor:
        """The matrix applied to the axis that follows the `leading` ones."""
        stacked = tf.constant(np.tile(matrix, (*leading, 1, 1)), x.dtype)
        return stacked @ tf.reshape(values, [*leading, matrix.shape[1], -1])

    spectra = along(into_columns, along(into_rows, tf.transpose(x, [1, 2, 0, 3])), rows)
    weights = along(np.kron(kernel_rows, kernel_columns), kernel)
    y = tf.reshape(spectra, [-1, images, channels]) @ tf.reshape(weights, [-1, channels, filters])
    y = along(out_of_rows, along(out_of_columns, tf.reshape(y, [rows, columns, -1]), rows))
    y = tf.reshape(y, [len(out_of_rows), len(out_of_columns), images, filters])
    return tf.transpose(y, [2, 0, 1, 3])


def _transforms(length: int, size: int, margin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and B such that B(Ax ⊙ Gw) is the correlation of a padded signal x with a filter w."""
    period = length + margin  # On a circle, both ends share one margin.
    inputs, outputs = np.arange(length) + margin, np.arange(length + 2 * margin - size + 1)
    terms = []
    for frequency in range(period // 2 + 1):
        turn = 2j * np.pi * frequency / period
        x, w = np.exp(-turn * inputs), np.exp(turn * np.arange(size))
        y = np.exp(turn * outputs) / period
        if 2 * frequency in (0, period):
            terms.append((x.real, w.real, y.real))
            continue
        # A complex product is three real ones (Gauss). Its conjugate frequency doubles it.
        terms.append((x.real + x.imag, w.real, 2 * (y.real - y.imag)))
        terms.append((x.real, w.imag - w.real, -2 * y.imag))
        terms.append((x.imag, w.real + w.imag, -2 * y.real))
    a, g, b = (np.array(part) for part in zip(*terms, strict=True))
    return a, g, b.T

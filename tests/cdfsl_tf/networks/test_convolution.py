"""The matrix-product routes against TensorFlow's own convolution."""

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf import runtime
from cdfsl_tf.networks import convolution


def check(route, shape, kernel_shape, stride, margin, dtype=tf.float32, tolerance=1e-5):
    rng = np.random.default_rng(0)
    x, kernel = (tf.constant(rng.normal(size=s), tf.float32) for s in (shape, kernel_shape))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, kernel])
        padded = tf.pad(x, [[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
        theirs = tf.nn.conv2d(padded, kernel, stride, "VALID")
        ours = tf.cast(route(tf.cast(x, dtype), tf.cast(kernel, dtype)), tf.float32)
    upstream = tf.constant(rng.normal(size=theirs.shape), tf.float32)
    found, wanted = ([y, *tape.gradient(y, [x, kernel], upstream)] for y in (ours, theirs))
    for a, b in zip(found, wanted, strict=True):
        assert a.shape == b.shape
        assert tf.norm(a - b) < tolerance * tf.norm(b)


@pytest.mark.parametrize("sides", [(5, 5), (12, 9), (7, 18)])
@pytest.mark.parametrize("size, margin", [(3, 1), (5, 0), (5, 2), (7, 3)])
def test_fourier(sides, size, margin):
    def route(x, kernel):
        return convolution.by_fourier(x, kernel, margin)

    check(route, (3, *sides, 4), (size, size, 4, 6), 1, margin)


@pytest.mark.parametrize("sides", [(1, 1), (2, 2), (4, 3)])
@pytest.mark.parametrize("stride", [1, 2])
def test_patches(sides, stride):
    def route(x, kernel):
        return convolution.by_patches(x, kernel, stride, 1)

    check(route, (3, *sides, 4), (3, 3, 4, 6), stride, 1)


@pytest.mark.parametrize(
    "images, side, channels, size, stride",
    [(32, 3, 96, 3, 1), (32, 1, 96, 3, 1), (5, 2, 8, 3, 1), (5, 2, 8, 3, 2), (1, 4, 8, 5, 1)],
)
def test_wide_layers_and_tiny_maps_train_by_products(
    images, side, channels, size, stride, monkeypatch
):
    def route(x, kernel):
        return convolution.convolve(x, kernel, stride, size // 2, training=True)

    monkeypatch.setattr(convolution, "conv2d", None)
    shapes = (images, side, side, channels), (size, size, channels, channels)
    check(route, *shapes, stride, size // 2)


@pytest.mark.skipif(
    runtime.resolve_precision("auto") == "float32",
    reason="this processor trains in float32; its emulated bfloat16 is less accurate",
)
@pytest.mark.parametrize(
    "side, channels, size, stride, padding, margin",
    [(12, 64, 5, 1, "VALID", 0), (8, 64, 5, 1, "SAME", 2), (4, 256, 3, 2, 1, 1)],
)
def test_chosen_routes_are_accurate_in_bfloat16(side, channels, size, stride, padding, margin):
    def route(x, kernel):
        return convolution.convolve(x, kernel, stride, padding, training=True)

    shapes = (32, side, side, channels), (size, size, channels, channels)
    check(route, *shapes, stride, margin, tf.bfloat16, 0.015)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("known", [True, False])
def test_no_convolution_gets_a_lone_image(count, known, monkeypatch):
    def route(x, kernel):
        return convolution.conv2d(x, kernel, 1, "SAME")

    shape, kernel_shape = (count, 5, 5, 4), (3, 3, 4, 6)
    specs = [tf.TensorSpec((count if known else None, *shape[1:])), tf.TensorSpec(kernel_shape)]
    check(tf.function(route, input_signature=specs), shape, kernel_shape, 1, 1)

    monkeypatch.setattr(tf.nn, "conv2d", lambda x, *_: tf.fill(tf.shape(x), tf.shape(x)[0]))
    batches = tf.function(route, input_signature=specs)(tf.ones(shape), tf.ones(kernel_shape))
    np.testing.assert_array_equal(batches, np.full(shape, max(count, 2)))

"""The rearranged blocks against Keras's stock layers in the textbook order."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.networks import first_block
from cdfsl_tf.networks.block import ConvBlock
from cdfsl_tf.networks.first_block import FirstBlock
from cdfsl_tf.networks.pooling import max_pool
from cdfsl_tf.networks.variational import UpBlock


def compare(
    block, convolution, channels, training, film=None, kernel_axes=(0, 1, 2, 3), shape=(8, 10)
):
    rng = np.random.default_rng(0)
    x = tf.constant(rng.random((5, *shape, channels), np.float32))
    norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    block(x), norm(convolution(x))
    convolution.set_weights([block.kernel.numpy().transpose(kernel_axes)])
    # Some scales are negative, and those do not commute with pooling.
    values = [*rng.normal(size=(3, block.filters)), rng.uniform(0.5, 2, block.filters)]
    block.set_weights([block.kernel.numpy(), *values])
    norm.set_weights(values)

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, stock = (
            block(x, training=training, film=film),
            norm(convolution(x), training=training),
        )
        if film:
            stock = (1 + film[0][:, None, None]) * stock + film[1][:, None, None]
        stock = (
            tf.nn.max_pool2d(tf.nn.relu(stock), 2, 2, "VALID") if block.pool else tf.nn.relu(stock)
        )
        losses = [tf.reduce_mean(tf.sin(y)) for y in (ours, stock)]
    np.testing.assert_allclose(ours, stock, atol=1e-4)
    np.testing.assert_allclose(block.mean, norm.moving_mean, atol=1e-5)
    np.testing.assert_allclose(block.variance, norm.moving_variance, atol=1e-5)
    ours = tape.gradient(losses[0], [x, *block.trainable_weights])
    ours[1] = tf.transpose(ours[1], kernel_axes)
    stock = tape.gradient(losses[1], [x, *convolution.weights, *norm.trainable_weights])
    for a, b in zip(ours, stock, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("stride, padding", [(1, "SAME"), (2, "SAME"), (1, "VALID")])
def test_conv_block(training, stride, padding):
    rng = np.random.default_rng(0)
    block = ConvBlock(16, 3, rng, stride=stride, padding=padding, pool=stride == 1, name="block")
    compare(block, keras.layers.Conv2D(16, 3, stride, padding, use_bias=False), 4, training)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(8, 10), (9, 10)])
@pytest.mark.parametrize(
    "channels, size, padding", [(1, 3, "SAME"), (3, 3, "SAME"), (1, 5, "VALID")]
)
def test_first_block(channels, size, padding, shape, training, monkeypatch):
    monkeypatch.setattr(first_block, "_VALUES_PER_CHUNK", 2 * 8 * 10 * 16)  # Chunks of 2, 2 and 1.
    block = FirstBlock(16, size, np.random.default_rng(0), padding=padding, name="block")
    convolution = keras.layers.Conv2D(16, size, padding=padding, use_bias=False)
    compare(block, convolution, channels, training, shape=shape)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kind", [FirstBlock, ConvBlock])
def test_film_comes_between_batch_norm_and_the_relu(kind, training):
    rng = np.random.default_rng(0)
    film = tf.unstack(2 * rng.standard_normal((2, 5, 16), np.float32))
    convolution = keras.layers.Conv2D(16, 3, padding="same", use_bias=False)
    compare(kind(16, 3, rng, name="block"), convolution, 1, training, film)


@pytest.mark.parametrize("training", [True, False])
def test_up_block(training):
    layers = [keras.layers.UpSampling2D(), keras.layers.Conv2DTranspose(6, 5, use_bias=False)]
    block = UpBlock(6, 5, np.random.default_rng(0), "block")
    compare(block, keras.Sequential(layers), 3, training, kernel_axes=(0, 1, 3, 2))


@pytest.mark.parametrize("side", [6, 7])
def test_the_second_derivative_of_pooling_is_tensorflows(side):
    x = tf.constant(np.random.default_rng(side).standard_normal((3, side, side, 5), np.float32))

    @tf.function
    def second_derivatives(x):
        pooled = max_pool(x), tf.nn.max_pool2d(x, 2, 2, "VALID")
        return [tf.gradients(tf.sin(tf.gradients(y**3, x)[0] + x), x)[0] for y in pooled]

    np.testing.assert_allclose(*second_derivatives(x), rtol=1e-5, atol=1e-5)


def test_a_tied_window_counts_once_in_the_second_derivative():
    @tf.function
    def second_derivative(x):
        return tf.gradients(tf.gradients(max_pool(x) ** 3, x)[0], x)[0]

    assert sorted(second_derivative(tf.ones([1, 2, 2, 1])).numpy().ravel()) == [0, 0, 0, 6]

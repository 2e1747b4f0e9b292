import keras
import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.training.optimizers import Muon, orthogonalised


def by_singular_values(matrix):
    u, s, vt = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return u * s @ vt


@pytest.mark.parametrize("rows, rank, columns", [(40, 8, 8), (8, 8, 40), (300, 2, 64)])
def test_orthogonalising_acts_on_the_singular_values_alone(rows, rank, columns):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    ours = orthogonalised(tf.constant(matrix, tf.float32))
    np.testing.assert_allclose(ours, by_singular_values(matrix), atol=2e-3)


def test_muon_moves_a_kernel_orthogonally_and_a_vector_as_adam_does():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 4, 5)).astype(np.float32)
    kernel, vector = keras.Variable(0 * gradient), keras.Variable(np.zeros(2, np.float32))
    Muon(0.5).apply([tf.constant(gradient), tf.constant([3.0, -0.1])], [kernel, vector])
    expected = -0.5 * 0.2 * 6 * by_singular_values(gradient.reshape(36, 5))
    np.testing.assert_allclose(kernel.numpy().reshape(36, 5), expected, atol=1e-4)
    np.testing.assert_allclose(vector.numpy(), [-0.5, 0.5], atol=1e-3)

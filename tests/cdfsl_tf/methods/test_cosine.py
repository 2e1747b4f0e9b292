import math

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods.cosine import Cosine, CosineOptions


@pytest.fixture
def method():
    blueprint = Blueprint((16, 16, 1), 2, 1, "conv4", np.random.default_rng(0))
    return Cosine(blueprint, CosineOptions(sharpness=2))


def test_a_class_is_the_mean_of_its_directions_whatever_their_lengths(method):
    state = method.fit_head(tf.constant([[9.0, 0], [0, 1], [-1, 0]]), tf.one_hot([0, 0, 1], 2))
    logits = method.head_logits(state, tf.constant([[3.0, 0]]))
    np.testing.assert_allclose(logits, [[math.sqrt(2), -2]], rtol=1e-6)


def test_the_loss_by_hand(method):
    # Class 0 points east twice. Class 1 points north and west.
    labels = tf.constant([[0, 1]])
    support, query = tf.constant([[[1.0, 0], [0, 1]]]), tf.constant([[[2.0, 0], [-1, 0]]])
    loss = method.head_loss(Tasks(support, labels, query, labels, None), None)
    east, north, west = (
        math.log(1 + x) for x in (math.exp(-2) + math.exp(-4), 2, 2 * math.exp(-2))
    )
    assert float(loss.value) == pytest.approx((2 * east + north + west) / 4, rel=1e-5)
    assert float(loss.accuracy) == 0.75

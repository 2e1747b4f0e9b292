"""Consensus against Bayes' rule, by enumeration."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods import consensus
from cdfsl_tf.methods.base import Support


def make(grid, **options):
    rng = np.random.default_rng(0)
    blueprint = Blueprint((16, 16, 1), 3, np.prod(grid), "conv4", rng, grid=grid)
    return consensus.Consensus(blueprint, consensus.ConsensusOptions(**options))


def tables(model, features):
    """p(y | x) `[n, y]`, and p(z_m | x, y) `[n, y, z]` for each m."""
    by_class = model.domain_head(features).numpy().reshape(len(features), 3, -1).astype(float)
    parts = np.split(by_class, np.cumsum(model.blueprint.grid)[:-1], -1)
    return special.softmax(model.head(features), -1), [special.softmax(x, -1) for x in parts]


def test_in_one_dimension_it_is_the_exact_posterior_of_a_further_image():
    model, features = make((4,)), np.random.default_rng(1).normal(size=(4, 64)).astype("f")
    classes, (domains,) = tables(model, features)
    expected = np.zeros(3)
    for z, *labels in itertools.product(range(4), *[range(3)] * 4):
        expected[labels[3]] += np.prod(
            [classes[i, y] * domains[i, y, z] for i, y in enumerate(labels)]
        )
    found = tf.nn.softmax(model.classify(model.adapt(Support(features[:3])), features[3:]))
    np.testing.assert_allclose(found[0], expected / expected.sum(), rtol=1e-4)


def test_the_loss_has_a_term_for_each_coordinate_given_the_true_class():
    model = make((2, 3), domain_weight=0.5)
    images = np.random.default_rng(1).integers(0, 256, (2, 2, 16, 16, 1), np.uint8)
    labels, domains = np.array([[0, 2], [1, 0]], np.int32), np.array([2, 4])  # (0, 2) and (1, 1).
    classes, (a, b) = tables(model, model.backbone(images.reshape(4, 16, 16, 1), training=True))
    i, y = np.arange(4), labels.ravel()
    further = np.log(a[i, y, [0, 0, 1, 1]] * b[i, y, [2, 2, 1, 1]])
    loss = model.training_loss([Tasks(None, None, images, labels, domains)], None, 0.0)
    assert float(loss.value) == pytest.approx(-np.mean(np.log(classes[i, y]) + further / 2), 1e-4)

"""Each loss term, on a model whose heads are constants so that the terms follow by hand."""

import math

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.data.tasks import Examples

PIXELS = 16 * 16
# One black image and one white.
BATCH = Examples(
    tf.constant(np.repeat([0, 255], PIXELS).reshape(2, 16, 16, 1), tf.uint8),
    labels=tf.constant([0, 1]),
    domains=tf.constant([0, 0]),
)


class Ones:
    """Puts every sample one deviation above its mean."""

    def normal(self, shape):
        return tf.ones(shape)


def fix(layer, bias, kernel=0.0):
    layer.kernel.assign(np.broadcast_to(kernel, layer.kernel.shape))
    layer.bias.assign(np.broadcast_to(bias, layer.bias.shape))


def fix_gaussian(gaussian, mean, deviation):
    fix(gaussian.mean, mean)
    fix(gaussian.deviation, math.log(math.expm1(deviation)))


@pytest.fixture
def diva(build):
    model = build(method="diva", options={"domain_weight": 10.0, "class_weight": 20.0, "beta": 2.0})
    fix_gaussian(model.encoders["z_d"], 1, 2)  # z_d = 3
    fix_gaussian(model.encoders["z_x"], 1, 1)  # z_x = 2
    fix_gaussian(model.encoders["z_y"], -3, 1)  # z_y = -2
    fix_gaussian(model.domain_prior, 3, 1)
    fix_gaussian(model.class_prior, 2, 2)
    fix(model.decoder.logits, math.log(3))  # Each pixel is on with probability ¾.
    fix(model.domain_head, 0, [math.log(2) / 3 / 64, 0, 0])  # Odds 2 : 1 : 1.
    fix(model.class_head, np.log([4, 2, 1, 1, 2, 2, 2, 2]), np.arange(8))  # The ReLU zeroes z_y.
    return model


RECONSTRUCTION = PIXELS * (math.log(4) + math.log(4 / 3)) / 2
# 64 × (log σ_p − log σ_q − ½ + ½((z − μ_p)/σ_p)²)
KL = {"z_d": 64 * (-math.log(2) - 0.5), "z_x": 64 * 1.5, "z_y": 64 * (math.log(2) + 1.5)}
DOMAIN, LABEL = math.log(2), (math.log(4) + math.log(8)) / 2


def test_each_term(diva):
    terms = diva.terms(BATCH, Ones())
    assert float(terms.reconstruction) == pytest.approx(RECONSTRUCTION, rel=1e-5)
    assert {name: float(x) for name, x in terms.kl.items()} == pytest.approx(KL, rel=1e-5)
    assert float(terms.domain.value) == pytest.approx(DOMAIN, rel=1e-5)
    assert float(terms.label.value) == pytest.approx(LABEL, rel=1e-5)


@pytest.mark.parametrize("progress, beta", [(0.0, 0), (0.05, 0.5), (0.2, 2), (1.5, 2)])
def test_the_kl_terms_warm_up(diva, progress, beta):
    expected = RECONSTRUCTION + beta * sum(KL.values()) + 10 * DOMAIN + 20 * LABEL
    loss = diva.training_loss(BATCH, Ones(), tf.constant(progress))
    assert float(loss.value) == pytest.approx(expected, rel=1e-5)


def test_the_published_decoder_is_a_softmax_over_grey_levels(build):
    model = build(method="diva", options={"decoder": "published"})
    fix(model.decoder.logits, np.log([257] + [1] * 255))  # Black has 257 of 512 parts.
    expected = PIXELS * (math.log(512 / 257) + math.log(512)) / 2
    assert float(model.terms(BATCH, Ones()).reconstruction) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(model.reconstruct(BATCH.images), 128 / 512, rtol=1e-5)


def test_the_embedding_is_the_chosen_means_in_order(diva):
    embedding = diva.encoder(["z_d", "z_y"])(BATCH.images)
    np.testing.assert_allclose(embedding[0], [1] * 64 + [-3] * 64)

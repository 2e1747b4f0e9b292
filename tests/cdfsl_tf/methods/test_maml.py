import functools

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.methods.base import Support


def network(weights, images, moments=None):
    """Conv4 and a head in float64, from stock operations in the textbook order."""
    x, used = tf.constant(images / 255), []
    for i in range(4):
        kernel, gamma, beta = (
            weights[f"backbone/block{i}/{x}"] for x in ("kernel", "gamma", "beta")
        )
        x = tf.nn.conv2d(x, kernel, 1, "SAME")
        used.append(moments[i] if moments else tf.nn.moments(x, [0, 1, 2]))
        x = tf.nn.relu(tf.nn.batch_normalization(x, *used[-1], beta, gamma, 1e-5))
        x = tf.nn.max_pool2d(x, 2, 2, "VALID")
    return x[:, 0, 0] @ weights["maml/kernel"] + weights["maml/bias"], used


def cross_entropies(labels, logits):
    return -tf.gather(tf.nn.log_softmax(logits), labels, batch_dims=1)


def adapted(weights, task):
    weights = {path: tf.constant(x) for path, x in weights.items()}
    for _ in range(2):
        moving = {path: x for path, x in weights.items() if path.endswith(("kernel", "bias"))}
        with tf.GradientTape() as tape:
            tape.watch(moving)
            logits, _ = network(weights, task.support[0])
            loss = tf.reduce_sum(cross_entropies(task.support_labels[0], logits)) / 2
        weights |= {k: moving[k] - 0.01 * x for k, x in tape.gradient(loss, moving).items()}
    return weights


def query_loss(weights, task, query_moments):
    moments = None if query_moments else network(weights, task.support[0])[1]
    logits, _ = network(weights, task.query[0], moments)
    return tf.reduce_mean(cross_entropies(task.query_labels[0], logits))


@pytest.fixture
def maml(build):
    def make(**options):
        options |= {"inner_steps": 2, "inner_rate": 0.01}
        model = build(method="maml", backbone="conv4", options=options)
        model.kernel.assign(np.random.default_rng(0).normal(0, 0.1, model.kernel.shape))
        return model

    return make


@pytest.mark.parametrize("query_moments", [False, True])
def test_meta_gradients_agree_with_finite_differences(
    maml, one_update, slope_errors, query_moments
):
    update = one_update(maml(query_moments=query_moments))

    def loss(weights):
        return query_loss(adapted(weights, update.batch), update.batch, query_moments)

    assert update.loss == pytest.approx(float(loss(update.weights)), rel=1e-4)
    assert max(slope_errors(update, loss).values()) < 5e-3


def test_first_order_uses_the_gradient_at_the_adapted_weights(maml, one_update, slope_errors):
    update = one_update(maml(first_order=True))
    update.weights = {k: x.numpy() for k, x in adapted(update.weights, update.batch).items()}
    loss = functools.partial(query_loss, task=update.batch, query_moments=False)
    assert max(slope_errors(update, loss).values()) < 5e-3


def test_on_a_frozen_embedder_one_step_moves_the_head_towards_each_class(build):
    model = build(method="maml", embedder="classifier", options={"inner_steps": 1})
    state = model.adapt(Support(2 * tf.eye(2, 64), tf.eye(2)))
    # From a zero head both classes have probability ½, so the step is 0.1 × 2 × ±½.
    np.testing.assert_allclose(state["kernel"][:3], [[0.1, -0.1], [-0.1, 0.1], [0, 0]], atol=1e-7)
    assert [weight.path for weight in model.trainable_weights] == ["maml/kernel", "maml/bias"]

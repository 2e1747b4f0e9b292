import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.noise import TaskNoise

OPTIONS = {
    "inner_steps": 3,
    "finetune_steps": 2,
    "latent_size": 8,
    "dropout": 0.3,
    "kl_weight": 0.1,
    "l2_penalty": 0.01,
    "orthogonality_penalty": 0.5,
}
WAY, SHOT, SIZE = 4, 2, 64


def reference_loss(weights, task, keys, encoder_penalty):
    """LEO in float64 NumPy, with explicit pairs and inner gradients derived by hand."""
    w = {path.removeprefix("leo/"): x for path, x in weights.items()}
    noise, labels = TaskNoise(keys), task.support_labels[0]

    def uniform(x):
        return noise.uniform([1, *x.shape]).numpy()[0].astype(np.float64)

    def drop(x):
        return x * (uniform(x) >= 0.3) / 0.7

    def unit(x):
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    def sample(parameters, offset):
        mean, raw = np.split(parameters, 2, axis=1)
        deviation = np.maximum(np.exp(raw) - 1 + offset, 1e-10)
        epsilon = special.ndtri(uniform(mean))
        return mean + deviation * epsilon, deviation, epsilon, np.exp(raw) * (deviation > 1e-10)

    def logits(e, per_example):
        return (e @ per_example.T).reshape(len(e), WAY, SHOT).mean(2)

    def weight_gradient(per_example):
        e = drop(support)
        error = special.softmax(logits(e, per_example), 1) - np.eye(WAY)[labels]
        return (error.T @ e)[labels] / SHOT

    def relate(a, b):
        hidden = np.maximum(np.concatenate([a, b]) @ w["relation0"], 0)
        return np.maximum(hidden @ w["relation1"], 0) @ w["relation2"]

    support, query = unit(task.support[0].astype(float)), unit(task.query[0].astype(float))
    u = drop(support) @ w["encoder"]
    related = np.array([[relate(a, b) for b in u] for a in u]).reshape(WAY, -1, 16).mean(1)
    start, deviation, epsilon, _ = sample(related[labels], 0)
    kl = np.mean(stats.norm.logpdf(epsilon) - np.log(deviation) - stats.norm.logpdf(start))

    z, offset = start, np.sqrt(2 / (SIZE + WAY))
    for _ in range(3):
        per_example, _, epsilon, slope = sample(z @ w["decoder"], offset)
        gradient = weight_gradient(per_example)
        z = z - w["latent_rates"] * (
            np.hstack([gradient, gradient * epsilon * slope]) @ w["decoder"].T
        )
    per_example = sample(z @ w["decoder"], offset)[0]
    for _ in range(2):
        per_example = per_example - w["finetune_rates"] * weight_gradient(per_example)

    scores = special.log_softmax(logits(drop(query), per_example), 1)
    rows, matrices = unit(w["decoder"]), ("encoder", "decoder", *(f"relation{i}" for i in range(3)))
    return (
        -scores[np.arange(len(query)), task.query_labels[0]].mean()
        + 0.1 * kl
        + encoder_penalty * np.mean((z - start) ** 2)
        + 0.01 * sum(np.sum(w[name] ** 2) / 2 for name in matrices)
        + 0.5 * np.mean((rows @ rows.T - np.eye(8)) ** 2)
    )


@pytest.fixture
def embedded_update(build, one_update):
    def update(encoder_penalty):
        options = {**OPTIONS, "encoder_penalty": encoder_penalty}
        model = build(method="leo", embedder="classifier", options=options)
        support, query = np.random.default_rng(0).standard_normal((2, 1, 8, SIZE), np.float32)
        labels = np.repeat(np.arange(WAY, dtype=np.int32), SHOT)[None]
        return one_update(model, Tasks(support, labels, query, labels, np.zeros(1)))

    return update


def test_the_loss_has_every_term(embedded_update):
    update = embedded_update(encoder_penalty=10.0)
    expected = reference_loss(update.weights, update.batch, update.keys, 10.0)
    assert update.loss == pytest.approx(expected, rel=1e-5)


def test_meta_gradients_agree_with_finite_differences(embedded_update, slope_errors):
    # The encoder penalty holds one side constant, which finite differences cannot.
    update = embedded_update(encoder_penalty=0.0)
    errors = slope_errors(update, lambda w: reference_loss(w, update.batch, update.keys, 0.0))
    assert len(errors) == 7
    assert max(errors.values()) < 2e-3


def test_gradients_reach_the_backbone_through_the_compiled_head(build, one_update):
    model = build(method="leo", options=OPTIONS)
    update = one_update(model)
    tasks = Tasks(*map(tf.constant, update.batch))
    with tf.GradientTape() as tape:
        embeddings = model.embed(tf.concat([tasks.support, tasks.query], 1), training=True)
        tasks = tasks._replace(support=embeddings[:, :8], query=embeddings[:, 8:])
        loss = model.head_loss(tasks, TaskNoise(update.keys)).value
    kernel = model.backbone.blocks[1].kernel
    expected = tape.gradient(loss, kernel.value).numpy()
    assert np.linalg.norm(update.gradients[kernel.path] - expected) < 1e-2 * np.linalg.norm(
        expected
    )


def test_clipping_is_by_value_and_then_by_norm(build):
    clipped = build(method="leo").clip_gradient(tf.constant([5.0, -0.075]))
    np.testing.assert_allclose(clipped, [0.08, -0.06], rtol=1e-6)


@pytest.mark.parametrize("tasks", [(), (2,)])
def test_a_large_support_set_is_related_row_by_row_to_the_same_result(build, monkeypatch, tasks):
    model = build(method="leo", options=OPTIONS)
    embeddings = tf.random.stateless_normal([*tasks, 7, SIZE], [0, 0])
    labels = tf.broadcast_to(tf.one_hot([0, 0, 1, 2, 2, 2, 3], 4), [*tasks, 7, 4])
    at_once = model.fit_head(embeddings, labels)["weights"]
    monkeypatch.setattr("cdfsl_tf.methods.leo._MOST_PAIRED_AT_ONCE", 3)
    np.testing.assert_allclose(model.fit_head(embeddings, labels)["weights"], at_once, atol=1e-5)

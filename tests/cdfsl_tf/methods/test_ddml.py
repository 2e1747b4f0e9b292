"""The methods of the DDML paper, against plain float64 versions of their definitions."""

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf import evaluation
from cdfsl_tf.data import exams
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.methods.base import Support

GRID = {"shapes": ("2x1", "3x2"), "tasks_per_group": 2}


def draw(model, toy, rounds=2):
    shapes = [TaskShape(way, shot * model.needs_labels, shot) for way, shot in ((2, 1), (3, 2))]
    samplers = [TaskSampler(toy.split("train"), x, ["plain", "bright"], 0, True) for x in shapes]
    return model.batches(*samplers)(np.arange(2 * rounds))


def convolve(x, kernel, padding):
    if padding:
        x = tf.pad(x, [[0, 0], [2, 2], [2, 2], [0, 0]])
    side = x.shape[1] - 4
    return sum(
        tf.tensordot(x[:, i : i + side, j : j + side], kernel[i, j], 1) for i, j in np.ndindex(5, 5)
    )


def block(w, name, x, padding=True):
    kernel = tf.concat([w[x] for x in (f"{name}/kernel", f"{name}/context_kernel") if x in w], 2)
    y = convolve(x, kernel, padding)
    mean, variance = tf.nn.moments(y, [0, 1, 2])
    return tf.nn.relu(
        w[f"{name}/gamma"] * (y - mean) / tf.sqrt(variance + 1e-5) + w[f"{name}/beta"]
    )


def context_net(w, name, sets, depth=1):
    """Every image goes through every layer, and the mean comes last."""
    x = tf.concat(sets, 0)
    for i in range(depth):
        x = block(w, f"{name}/block{i}", x)
    x = convolve(x, w[f"{name}/last/kernel"], True) + w[f"{name}/last/bias"]
    return [tf.reduce_mean(one, 0) for one in tf.split(x, list(map(len, sets)))]


def predictor(w, x):
    for i in range(2):
        x = block(w, f"backbone/block{i}", x, padding=False)
        half = x.shape[1] // 2
        x = tf.reduce_max(tf.reshape(x, [len(x), half, 2, half, 2, -1]), [2, 4])
    hidden = tf.reduce_mean(x, [1, 2]) @ w["backbone/top/kernel"] + w["backbone/top/bias"]
    return tf.nn.relu(hidden) @ w["head/kernel"] + w["head/bias"]


def join(sets, maps):
    return [tf.concat([x, tf.stack([h] * len(x))], -1) for x, h in zip(sets, maps, strict=True)]


def unpack(tasks, field):
    return [x / 255 if x.dtype == np.uint8 else x for one in tasks for x in getattr(one, field)]


def cross_entropy(labels, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def check(update, reference, tolerance=2e-3):
    """The loss and every weight's gradient, none of which may be zero."""
    weights = {path: tf.constant(x) for path, x in update.weights.items()}
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss = reference(weights)
    assert update.loss == pytest.approx(float(loss), rel=1e-4)
    expected = tape.gradient(loss, weights)
    for path, gradient in update.gradients.items():
        # Batch norm removes a constant context, and with it the gradient of its bias.
        floor = 1e-3 if path.endswith("last/bias") else 0
        scale = np.linalg.norm(expected[path]) + floor
        assert np.linalg.norm(gradient - expected[path]) < tolerance * scale, path


def test_arm_cml(build, toy, one_update):
    model = build(method="arm_cml", **GRID)
    tasks = draw(model, toy)

    def reference(w):
        sets = unpack(tasks, "query")
        logits = predictor(w, tf.concat(join(sets, context_net(w, "context_net", sets, 2)), 0))
        return cross_entropy(np.hstack(unpack(tasks, "query_labels")), logits)

    check(one_update(model, tasks), reference)


def test_arm_cml_scores_alike_from_stored_maps_and_keeps_only_so_many(build, toy, monkeypatch):
    model, images = build(method="arm_cml", **GRID), toy.split("test")
    sampler = TaskSampler(images, TaskShape(3, 2, 2), ["plain"], 0, True)
    rows, classes = sampler.rows(np.arange(3)), model.blueprint.classes
    stored = evaluation.Embedder(model.embedder, model.blueprint.image_shape)(
        images.pixels, np.arange(len(images.pixels))
    )
    from_maps, from_pixels = (
        model.task_logits(tf.nest.map_structure(tf.constant, rows.gather(x)), classes)
        for x in (stored, images.pixels)
    )
    np.testing.assert_allclose(from_maps, from_pixels, rtol=1e-4, atol=1e-6)

    exam = exams.random_tasks(sampler, 3)
    expected = evaluation.Evaluator(model, exam)().correct
    monkeypatch.setattr(evaluation, "_MOST_MAP_VALUES", stored[0].size)
    monkeypatch.setattr(evaluation.Embedder, "__call__", None)
    np.testing.assert_equal(evaluation.Evaluator(model, exam)().correct, expected)


@pytest.mark.parametrize("labelled", [False, True])
def test_ddml_trains_every_net_through_one_loss(build, toy, one_update, labelled):
    model = build(method="ddml", options={"labelled": labelled}, **GRID)
    tasks, scrambled = batch = draw(model, toy)
    assert model.dimensions == ("light", "shape")

    def reference(w):
        def read(images, labels):
            if not labelled:
                return images
            vectors = tf.matmul(np.eye(8)[labels], w["ddml/label_embedding"])[:, None, None]
            return tf.concat([images, tf.tile(vectors, [1, 16, 16, 1])], -1)

        h = []
        for m, sets in enumerate(scrambled):
            by_task = {
                (x.serves[r], r): read(x.images[r] / 255, x.labels[r]) for x in sets for r in (0, 1)
            }
            h.append(context_net(w, f"dimension{m}", [by_task[key] for key in sorted(by_task)]))
        half = "support" if labelled else "query"
        own = list(map(read, unpack(tasks, half), unpack(tasks, f"{half}_labels"), strict=True))
        h_task = context_net(w, "task_net", join(join(own, h[0]), h[1]))
        logits = predictor(w, tf.concat(join(unpack(tasks, "query"), h_task), 0))
        return cross_entropy(np.hstack(unpack(tasks, "query_labels")), logits)

    update = one_update(model, batch)
    assert {"dimension0", "dimension1", "task_net"} < {x.split("/")[0] for x in update.gradients}
    check(update, reference)


@pytest.mark.parametrize("method", ["arm_bn", "arm_ll"])
def test_arm_on_each_tasks_own_moments(build, toy, one_update, method):
    model = build(method=method, **GRID)
    tasks = draw(model, toy, rounds=1)

    def stepped(w, images):
        g = {x.path: w[x.path] for x in model.backbone.trainable_weights + model.head.weights}
        with tf.GradientTape() as tape:
            tape.watch(g)
            x = predictor(g, images)
            for i in range(3):
                x = tf.nn.relu(x @ w[f"scorer/hidden{i}/kernel"] + w[f"scorer/hidden{i}/bias"])
            loss = tf.norm(x @ w["scorer/score/kernel"] + w["scorer/score/bias"])
        return {path: g[path] - 0.1 * x for path, x in tape.gradient(loss, g).items()}

    def reference(w):
        sets = unpack(tasks, "query")
        logits = [predictor(stepped(w, x) if method == "arm_ll" else w, x) for x in sets]
        return cross_entropy(np.hstack(unpack(tasks, "query_labels")), tf.concat(logits, 0))

    update = one_update(model, tasks)
    check(update, reference, tolerance=0.02)

    # Adapting on a set and then classifying it is what training does in one pass.
    answers = [model.classify(model.adapt(Support(x.query[0])), x.query[0]) for x in tasks]
    loss = cross_entropy(np.hstack(unpack(tasks, "query_labels")), tf.concat(answers, 0))
    assert float(loss) == pytest.approx(update.loss, rel=1e-3)


def test_global_maml_steps_on_the_mean_support_loss(build, toy):
    model = build(method="maml_global", options={"inner_steps": 1})
    tasks = draw(model, toy)[1]
    w = {path: tf.constant(x, tf.float64) for path, x in model.weights_by_path().items()}
    with tf.GradientTape() as tape:
        tape.watch(w)
        loss = cross_entropy(tasks.support_labels[0], predictor(w, tasks.support[0] / 255))
    gradients = tape.gradient(loss, w)
    state = model.adapt(Support(tasks.support[0], tf.one_hot(tasks.support_labels[0], 8)))
    for path in ("backbone/block0/kernel", "backbone/top/bias", "head/kernel"):
        step = (w[path].numpy() - state[path.replace("/", "_")].numpy()) / 0.01
        assert np.linalg.norm(step - gradients[path]) < 0.01 * np.linalg.norm(gradients[path])


def test_a_large_support_set_gives_the_same_context_in_chunks(build, toy):
    model, images = build(method="ddml", options={"labelled": True}), toy.split("test")
    support = Support(tf.constant(images.pixels), tf.one_hot(images.labels, 8))
    whole = tf.function(model.adapt, autograph=False)(support)
    np.testing.assert_allclose(model.adapt(support)["context"], whole["context"], atol=1e-5)


def test_mbb_starts_as_the_predictor_and_then_reads_the_labels(build, toy):
    model, images = build(method="mbb"), toy.split("test").pixels[:4]

    def logits(labels):
        return model.classify(model.adapt(Support(images, tf.one_hot(labels, 8))), images).numpy()

    np.testing.assert_allclose(logits([0, 1, 2, 3]), model.head(model.backbone(images)), atol=1e-6)
    model.emit.kernel.assign(np.random.default_rng(0).standard_normal(model.emit.kernel.shape))
    assert np.abs(logits([0, 1, 2, 3]) - logits([4, 5, 6, 7])).max() > 0.01

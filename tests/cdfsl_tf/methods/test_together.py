import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import cdfsl_tf
from cdfsl_tf import models, planning
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.methods import together
from cdfsl_tf.methods.base import Support


def unit(x):
    return (x / np.linalg.norm(x, axis=-1, keepdims=True)).astype("f")


def test_a_round_is_k_means_without_the_query_itself(monkeypatch):
    monkeypatch.setattr(together, "_ROUNDS", 1)
    monkeypatch.setattr(together, "crowding", lambda _: 0)
    known, queries = np.split(unit(np.random.default_rng(0).normal(size=(9, 5))), [3])
    beliefs, expected = special.softmax(4 * queries @ known.T, 1), []
    for i, query in enumerate(queries):
        others = np.delete(beliefs, i, 0).T @ np.delete(queries, i, 0)
        expected.append(4 * unit(2 * known + others) @ query)
    np.testing.assert_allclose(together.refined(tf.eye(3), known, queries, 4), expected, atol=1e-5)


def test_crowding_acts_only_on_classes_that_look_even():
    even, uneven = together.crowding(tf.one_hot([[0] * 6 + [1] * 6, [0] * 11 + [1]], 2)).numpy()
    np.testing.assert_allclose(even[0], 1.5 * np.log(16.5) * np.log([7, 8]), rtol=1e-5)
    assert not uneven.any()


def decided(sure, torn, classes):
    """The class of a last query that leans a little to the first of the two classes `torn`."""
    chances = np.eye(classes)[[*sure, torn[0]]]
    chances[-1, torn] = 0.6, 0.4
    return np.argmax(together.with_shares(np.log(chances + 1e-5, dtype="f"))[-1])


def test_the_set_decides_whether_repeats_are_likely():
    assert decided([1] * 4 + [2] * 5 + [3] * 5, [0, 1], 50) == 1
    assert decided(range(9), [0, 9], 10) == 9
    assert decided([], [0, 9], 10) == 0


@pytest.mark.parametrize("size", [5, 50])
def test_independent_queries_lose_next_to_nothing(size):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, (20_000 // size, size))
    # With unit noise about a mean of 2, these are the true log-probabilities.
    logits = (2 * (2 * np.eye(10)[labels] + rng.normal(size=(*labels.shape, 10)))).astype("f")
    alone, joint = (
        np.mean(np.argmax(x, -1) == labels) for x in (logits, together.with_shares(logits))
    )
    assert joint > alone - 0.015


@pytest.mark.parametrize("method", ["erm", "arm_bn", "mbb"])
def test_tasks_are_scored_together_as_each_would_be(configure, toy, method):
    model = models.build(planning.plan(configure(method=method), toy.info))
    sampler = TaskSampler(toy.split("test"), TaskShape(2, 1, 3), ["plain"], dataset_labels=True)
    tasks, classes = sampler(np.arange(2)), model.blueprint.classes
    found = model.task_logits_together(tasks, classes)
    for i, images in enumerate(tasks.query):
        support = Support(tasks.support[i], tf.one_hot(tasks.support_labels[i], classes))
        np.testing.assert_allclose(found[i], model.classify_together(support, images), atol=1e-4)


def test_a_result_is_marked_and_a_method_without_it_is_refused(configure, tmp_path):
    grid = {"shapes": ("2x1", "2x3"), "tasks_per_step": 2, "tasks_per_group": 2, "eval_images": 24}
    result = cdfsl_tf.train(configure(method="erm", transductive=True, **grid), tmp_path / "erm")
    assert result["transductive"] and result["together"]
    with pytest.raises(cdfsl_tf.UserError, match="--transductive is for"):
        cdfsl_tf.train(configure(method="protonet", transductive=True), tmp_path / "protonet")

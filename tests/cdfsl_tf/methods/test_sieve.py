import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf.data import exams
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.evaluation import Evaluator
from cdfsl_tf.methods import sieve
from cdfsl_tf.methods.base import Support

PATTERN = np.kron(np.indices((4, 4)).sum(0) % 2, np.ones((4, 4))).astype(bool)[..., None]


def scribbles(count):
    """No pixel is inked in more than one."""
    owners = np.random.default_rng(0).integers(0, 16, (16, 16, 1))
    return np.stack([255 * (owners == i) for i in range(count)]).astype(np.uint8)


def patterned(images):
    return np.where(PATTERN, 255 - images, images)


def test_a_shared_pattern_is_removed_exactly_and_only_from_images_that_have_it():
    clean = scribbles(8)
    found = sieve.background(Support(patterned(clean[:6]), tf.eye(6)))
    queries = np.stack([patterned(clean[6]), clean[7]])
    np.testing.assert_array_equal(sieve.without(found, queries), clean[6:])


@pytest.mark.parametrize(
    "images, labels",
    [
        (scribbles(6), range(6)),
        (patterned(scribbles(4)), range(4)),
        (np.concatenate([scribbles(6), scribbles(1).repeat(30, 0)]), [*range(6)] + [0] * 30),
    ],
    ids=["no pattern", "few classes", "one class has most of the examples"],
)
def test_strokes_are_never_taken_for_a_background(images, labels):
    assert not np.any(sieve.background(Support(images, tf.one_hot(labels, max(labels) + 1))))


@pytest.mark.parametrize("together", [False, True])
def test_the_evaluator_scores_a_patterned_domain_as_the_clean_one(build, toy, together):
    test, model = toy.split("test"), build(method="sieve", backbone="conv4")
    rng, scores = np.random.default_rng(0), []
    ink = scribbles(8)[test.labels] * (rng.random(test.pixels.shape) < 0.5)
    for pixels in (ink, np.where(test.domains[:, None, None, None] == 1, patterned(ink), ink)):
        images = dataclasses.replace(test, pixels=pixels)
        sampler = TaskSampler(images, TaskShape(6, 1, 3), ["plain", "bright"])
        scores.append(Evaluator(model, exams.random_tasks(sampler, 8), together=together)().correct)
    np.testing.assert_equal(*scores)
    assert scores[0]["bright"].mean() > 18 / 6


def test_queries_together_correct_an_unusual_example_without_evening_out_the_classes(build):
    def at(*degrees):
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1).astype("f")

    model, support = build(method="cosine"), Support(at(-30, 70), tf.eye(2))
    queries = at(*range(0, 28, 2), 85, 90)
    alone = np.argmax(model.classify(model.adapt(support), queries), 1)
    assert alone[:14].any()
    assert np.argmax(model.classify_together(support, queries), 1).tolist() == [0] * 14 + [1] * 2


def test_a_finished_run_is_scored_again_transductively_with_the_same_weights(configure, tmp_path):
    first = cdfsl_tf.train(configure(method="cosine"), tmp_path)
    second = cdfsl_tf.train(configure(method="cosine", transductive=True), tmp_path)
    assert (first["transductive"], second["transductive"]) == (False, True)
    assert (first["curve"], first["tasks_digest"]) == (second["curve"], second["tasks_digest"])
    uneven = cdfsl_tf.evaluate(tmp_path, unbalanced=True)
    assert uneven["unbalanced"] and uneven["tasks_digest"] != first["tasks_digest"]
    with pytest.raises(cdfsl_tf.UserError, match="--transductive is for"):
        cdfsl_tf.train(configure(transductive=True), tmp_path / "other")


@pytest.mark.parametrize("half_turn", [True, False])
def test_with_the_half_turn_turning_both_images_changes_no_cosine(build, half_turn):
    model = build(method="sieve", backbone="conv4", options={"half_turn": half_turn})
    images = scribbles(4)
    plain, turned = (np.array(model.embed(x)) for x in (images, np.rot90(images, 2, (1, 2))))
    assert plain.shape == (4, 128 if half_turn else 64) and not np.allclose(plain, turned)
    assert np.allclose(plain @ plain.T, turned @ turned.T, rtol=1e-4) == half_turn

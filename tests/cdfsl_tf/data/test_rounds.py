import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from cdfsl_tf import UserError, models, objectives, planning
from cdfsl_tf.data import exams
from cdfsl_tf.data.rounds import SHAPE, Rounds, joined, membership
from cdfsl_tf.data.tasks import TaskSampler, TaskShape

SIZES = [(2, 1), (3, 1), (3, 2)]


def rounds(cube, labelled=False, domains=None):
    shapes = [TaskShape(way, shot * labelled, shot) for way, shot in SIZES]
    return Rounds([TaskSampler(cube, x, domains or cube.domain_names, 0, True) for x in shapes])


def coordinates(cube, rows):
    """Of one set: its place in the three dimensions, and its way and shot."""
    (domain,) = set(cube.domains[rows])
    counts = np.unique(cube.labels[rows], return_counts=True)[1]
    return [*np.unravel_index(domain, (3, 4, 2)), SIZES.index((len(counts), counts[0]))]


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("m, dimension", list(enumerate(["a", "b", "c", SHAPE])))
def test_each_set_keeps_exactly_its_own_coordinate(cube, m, dimension, labelled):
    source, indices = rounds(cube, labelled), np.arange(900)
    tasks, pairs = source(indices), []
    for sets in source.scrambled(indices, dimension, 0):
        np.testing.assert_array_equal(sets.labels, cube.labels[sets.images])
        for r, (rows, place) in enumerate(zip(sets.images, sets.serves, strict=True)):
            pairs.append([coordinates(cube, tasks[place].query[r]), coordinates(cube, rows)])
    own, drawn = np.moveaxis(pairs, 0, -1)
    for other in range(4):
        if other == m:
            np.testing.assert_array_equal(drawn[m], own[m])
        else:  # Every pair of the task's value and the set's is equally likely.
            counts = stats.contingency.crosstab(own[other], drawn[other]).count
            assert counts.shape == ((3, 4, 2, 3)[other],) * 2
            assert stats.chisquare(counts.ravel()).pvalue > 1e-4


def test_sets_come_from_training_domains_only(cube):
    source = rounds(cube, domains=["0/0/0", "0/1/1", "2/1/0"])
    for dimension in ("a", "b", "c", SHAPE):
        rows = np.hstack([x.images for x in source.scrambled(np.arange(90), dimension, 0)])
        assert set(cube.domains[rows].ravel()) == {0, 3, 18}


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_unscrambled_share_reads_the_task_itself(cube, share):
    source, indices = rounds(cube), np.arange(1200)
    sets, tasks = source.scrambled(indices, "b", share)[2], source(indices)[2]
    own = (sets.images == tasks.query).all(1) & (sets.serves == 2)
    assert own.mean() == pytest.approx(share, abs=0.08 if share == 0.5 else 0)


def test_a_round_depends_on_its_indices_alone(cube):
    whole, part = (rounds(cube).scrambled(np.arange(start, 12), "a", 0.3) for start in (0, 9))
    np.testing.assert_equal(tf.nest.map_structure(lambda x: x[-1:], whole), part)


def test_membership_follows_the_task_that_a_set_serves():
    parts = [tf.constant([[10], [11]]), tf.constant([[20, 21], [22, 23]])]
    assert joined(parts).numpy().tolist() == [10, 11, 20, 21, 22, 23]
    assert np.argmax(membership(parts), 1).tolist() == [0, 1, 2, 2, 3, 3]
    # The two sets of the first round change places.
    swapped = membership(parts, [tf.constant([1, 0]), tf.constant([0, 1])])
    assert np.argmax(swapped, 1).tolist() == [2, 1, 0, 0, 3, 3]


def test_train_shapes_change_the_training_tasks_and_not_the_scored_ones(configure, toy):
    config = configure(method="ddml", shapes=("2x1", "2x3"), train_shapes=("3x1",))
    record = planning.plan(config, toy.info)
    (sampler,) = objectives.samplers(record, toy.split("train"), models.build(record))
    assert sampler.shape == TaskShape(3, 0, 1) and SHAPE not in record.dimensions
    assert [shape.way for shape in exams.task_shapes(record.config)] == [2, 2]
    with pytest.raises(UserError, match="goes with --shapes"):
        configure(train_shapes=("3x1",))

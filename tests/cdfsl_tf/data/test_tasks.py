import collections
import dataclasses

import numpy as np
import pytest
from scipy import stats

from cdfsl_tf import UserError
from cdfsl_tf.data import turns
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from tfds_builders.corruptions import DOMAINS


def image_set(sizes, dimensions, pixels=None):
    """`sizes[d, c]` examples in each cell."""
    cells = [(d, c, 1000 * c + i) for (d, c), size in np.ndenumerate(sizes) for i in range(size)]
    domains, labels, sources = np.array(cells).T
    pixels = np.arange(len(cells)) if pixels is None else pixels[labels]
    names = tuple(f"c{i}" for i in range(sizes.shape[1]))
    info = DatasetInfo("made", pixels.shape[1:], names, dimensions)
    return ImageSet(info, "train", pixels, labels, domains, sources)


GRID = {"angle": ("0", "90"), "light": ("day", "night")}


@pytest.mark.parametrize("seed", range(10))
def test_tasks_are_well_formed_on_ragged_data(seed):
    rng = np.random.default_rng(seed)
    way, shot, queries = rng.integers([2, 1, 1], [6, 4, 4])
    sizes = rng.integers(shot + queries, 12, (4, 8))
    sizes[np.arange(4), rng.integers(8, size=4)] = 0
    images = image_set(sizes, GRID)
    tasks = TaskSampler(images, TaskShape(way, shot, queries), ["0/night", "90/day"], seed)(
        np.arange(40)
    )
    assert set(tasks.domain) == {1, 2}
    for support, support_labels, query, query_labels, domain in zip(*tasks, strict=True):
        rows, labels = np.r_[support, query], np.r_[support_labels, query_labels]
        assert np.bincount(support_labels).tolist() == [shot] * way
        assert np.bincount(query_labels).tolist() == [queries] * way
        assert set(images.domains[rows]) == {domain}
        assert len(set(images.source_ids[rows])) == len(rows)
        assert len(set(zip(labels, images.labels[rows], strict=True))) == way
        assert len(set(images.labels[rows])) == way


def test_a_task_depends_on_seed_split_and_index_alone():
    images, shape = image_set(np.full((4, 9), 7), GRID), TaskShape(3, 2, 2)

    def sources(images, seed, indices):
        tasks = TaskSampler(images, shape, images.info.domain_names, seed).rows(np.array(indices))
        return tasks.gather(images.source_ids).query[-1].tolist()

    order = np.random.default_rng(0).permutation(len(images.labels))
    columns = {x: getattr(images, x)[order] for x in ("pixels", "labels", "domains", "source_ids")}
    task = sources(images, 0, [10**12])
    assert sources(images, 0, [3, 4, 10**12]) == task
    assert sources(dataclasses.replace(images, **columns), 0, [10**12]) == task
    assert sources(images, 1, [10**12]) != task
    assert sources(dataclasses.replace(images, split="test"), 0, [10**12]) != task


def test_every_ordered_choice_of_classes_is_equally_likely():
    images = image_set(np.full((4, 5), 2), GRID)
    sampler = TaskSampler(images, TaskShape(3, 1, 1), ["0/day"], dataset_labels=True)
    tasks = sampler(np.arange(12_000))
    np.testing.assert_array_equal(tasks.support_labels, images.labels[tasks.support])
    counts = collections.Counter(map(tuple, tasks.support_labels))
    assert len(counts) == 5 * 4 * 3
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_single_examples_cover_the_chosen_domains_only():
    images = image_set(np.full((4, 3), 2), GRID)
    examples = TaskSampler(images, TaskShape(2, 1, 1), ["90/day"]).examples(np.arange(200))
    assert set(examples.images) == set(np.flatnonzero(images.domains == 2))
    np.testing.assert_array_equal(examples.labels, images.labels[examples.images])


def test_a_task_that_does_not_fit_names_the_cell_the_counts_and_the_flag():
    sizes = np.full((4, 5), 9)
    sizes[3, 2] = 3
    images = image_set(sizes, GRID)
    TaskSampler(images, TaskShape(5, 1, 5), ["0/day"])
    with pytest.raises(UserError, match=r"'c2' in domain '90/night' has 3 train.* needs 6.*--shot"):
        TaskSampler(images, TaskShape(5, 1, 5), ["0/day", "90/night"])
    with pytest.raises(UserError, match=r"has 5 train classes; a task needs 6. Lower --way"):
        TaskSampler(images, TaskShape(6, 1, 1), ["0/day"])


def test_quarter_turns_are_classes_and_corruptions_stay_upright():
    drawings = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 1), np.uint8)
    images = image_set(np.full((16, 2), 2), {"corruption": DOMAINS}, drawings)
    images = turns.turned(
        dataclasses.replace(images, info=turns.turned_info(images.info)), ["stripe"]
    )
    tasks = TaskSampler(images, TaskShape(8, 1, 1), ["stripe"])(np.arange(3))
    expected = np.concatenate([np.rot90(drawings, turn, (1, 2)) for turn in range(4)])
    expected[:, :, np.r_[:7, 21:28]] ^= 255
    for support, query in zip(tasks.support, tasks.query, strict=True):
        assert {x.tobytes() for x in support} == {x.tobytes() for x in expected}
        np.testing.assert_array_equal(query, support)

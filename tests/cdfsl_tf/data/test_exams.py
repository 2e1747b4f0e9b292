import dataclasses

import numpy as np
import pytest

from cdfsl_tf import Config, UserError
from cdfsl_tf.data import exams
from cdfsl_tf.data.tasks import TaskSampler, TaskShape


def samplers(images):
    shapes = [TaskShape(2, 1, 1), TaskShape(3, 2, 2), TaskShape(6, 4, 4)]
    return [TaskSampler(images, x, images.domain_names, dataset_labels=True) for x in shapes]


def all_cells(exam):
    return {name: x for domain in exam.domains for name, x in exam.cells(domain).items()}


def check_task(cube, tasks, way, shot):
    rows = np.hstack([tasks.support, tasks.query])
    np.testing.assert_array_equal(
        cube.labels[rows], np.hstack([tasks.support_labels, tasks.query_labels])
    )
    np.testing.assert_array_equal(tasks.support_labels, tasks.query_labels)
    assert {len(set(x)) for x in tasks.query_labels} == {way}
    assert {len(set(x)) for x in cube.source_ids[rows]} == {2 * way * shot}


def test_every_query_of_a_cell_is_another_image(cube):
    cells = all_cells(exams.grid(samplers(cube), images=48))
    assert len(cells) == 24 * 3
    for name, tasks in cells.items():
        domain, _, shape = name.rpartition("/")
        check_task(cube, tasks, *map(int, shape.split("x")))
        assert sorted(tasks.query.ravel()) == sorted(cube.rows_in([domain]))
        assert set(cube.domains[tasks.support].ravel()) == {cube.domain_names.index(domain)}


def test_a_sample_of_cells_has_the_tasks_of_the_whole_grid(cube):
    whole, some = (all_cells(exams.grid(samplers(cube), 12, most)) for most in (None, 10))
    assert len(some) == 10
    np.testing.assert_equal(some, {name: whole[name] for name in some})


def test_tasks_do_not_depend_on_the_order_of_storage(cube):
    order = np.random.default_rng(0).permutation(len(cube.labels))
    columns = {x: getattr(cube, x)[order] for x in ("pixels", "labels", "domains", "source_ids")}
    shuffled = dataclasses.replace(cube, **columns)
    first, second = (samplers(x)[1].sweep(5, 7).gather(x.pixels) for x in (cube, shuffled))
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    "make, size",
    [(exams.random_tasks, 30), (lambda x, *a: exams.grid([x], a[0], None, *a[1:]), 96)],
)
def test_foreign_support_keeps_the_queries_and_classes_and_repeats_no_source(cube, make, size):
    own, foreign = (all_cells(make(samplers(cube)[2], size, x)) for x in (False, True))
    for name, tasks in foreign.items():
        check_task(cube, tasks, 6, 4)
        np.testing.assert_array_equal(tasks.query, own[name].query)
        domains = cube.domains[tasks.support]
        assert (domains == domains[:, :1]).all() and (domains[:, 0] != tasks.domain).all()


def test_a_share_keeps_whole_source_images(cube):
    cube = dataclasses.replace(cube, source_ids=np.arange(len(cube.labels)) // 2)
    fifth, half = (dataclasses.replace(cube, share=x).cells.rows for x in (0.2, 0.5))
    assert set(fifth) < set(half)
    assert set(np.unique(cube.source_ids[fifth], return_counts=True)[1]) == {2}
    assert len(fifth) / len(cube.labels) == pytest.approx(0.2, abs=0.04)


def test_only_the_domains_that_a_split_has_are_scored(cube):
    cube = dataclasses.replace(cube, domains=cube.domains % 2)
    assert exams.scored_domains(Config(), cube) == ["0/0/0", "0/0/1"]
    assert exams.scored_domains(Config(domains=("2/0/0", "0/0/1")), cube) == ["0/0/1"]
    with pytest.raises(UserError, match="none of these --domains. Add one, such as 0/0/0"):
        exams.scored_domains(Config(domains=("2/0/0",)), cube)


@pytest.mark.parametrize("foreign", [False, True])
def test_unbalanced_queries_follow_the_dirichlet_and_stay_distinct(cube, foreign):
    sampler = TaskSampler(cube, TaskShape(4, 1, 2), cube.domain_names[:2], dataset_labels=True)
    tasks = exams.unbalanced_tasks(sampler, 4000, foreign).cells(0)["0/0/0"]
    np.testing.assert_array_equal(cube.labels[tasks.query], tasks.query_labels)
    assert {len(set(x)) for x in cube.source_ids[np.hstack([tasks.support, tasks.query])]} == {12}
    counts = (tasks.query_labels[:, None] == tasks.support_labels[..., None]).sum(-1)
    assert (counts.sum(1) == 8).all()
    # A Dirichlet-multinomial's variance is n p (1 - p) (n + A) / (1 + A), here with A = 4 × 2.
    assert counts.var() == pytest.approx(8 * 0.25 * 0.75 * 16 / 9, rel=0.05)


def test_unbalanced_queries_need_spare_images(cube):
    with pytest.raises(UserError, match="Lower --queries"):
        exams.unbalanced_tasks(TaskSampler(cube, TaskShape(4, 1, 7), cube.domain_names), 5)

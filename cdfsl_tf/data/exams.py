"""The fixed tasks on which methods are scored. They never depend on the method or on a seed."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from cdfsl_tf.config import Config
from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.data.tasks import Tasks, TaskSampler, TaskShape
from cdfsl_tf.settings import check_names
from tfds_builders.errors import UserError

MAX_DOMAIN_IMAGES = 50_000_000
_VALIDATION_IMAGES = 50


@dataclasses.dataclass(frozen=True)
class Exam:
    """Tasks, as row numbers, in cells that are scored apart.

    Attributes:
        way: the most classes in a task.
        cells: from one of `domains` to the tasks of its cells, by their names.
    """

    images: ImageSet
    way: int
    domains: Sequence[int]
    cells: Callable[[int], dict[str, Tasks]]


def task_shapes(config: Config) -> list[TaskShape]:
    """With `shapes`, a task has as many queries as support images."""
    grid = [TaskShape(way, shot, shot) for way, shot in config.ways_and_shots]
    return grid or [TaskShape(config.way, config.shot, config.queries)]


def scored_domains(config: Config, images: ImageSet) -> list[str]:
    """The config's domains, as far as the split has images of them."""
    check_names("domain", config.domains or (), images.info.domain_names)
    domains = [x for x in images.domain_names if not config.domains or x in config.domains]
    if not domains:
        raise UserError(
            f"The {images.split} split of {images.info.name} has none of these --domains. "
            f"Add one, such as {images.domain_names[0]}."
        )
    return domains


def final(config: Config, images: ImageSet, dataset_labels: bool) -> Exam:
    samplers = _samplers(config, images, scored_domains(config, images), dataset_labels)
    foreign = config.support == "other_domain"
    if config.shapes:
        return grid(samplers, config.eval_images, config.eval_cells, foreign)
    if config.unbalanced:
        return unbalanced_tasks(samplers[0], config.eval_tasks, foreign)
    return random_tasks(samplers[0], config.eval_tasks, foreign)


def validation(
    config: Config, images: ImageSet, domains: Sequence[str], dataset_labels: bool
) -> Exam:
    samplers = _samplers(config, images, domains, dataset_labels)
    if config.shapes:
        return grid(samplers, _VALIDATION_IMAGES, config.validation_cells)
    return random_tasks(samplers[0], config.validation_tasks)


def _samplers(
    config: Config, images: ImageSet, domains: Sequence[str], dataset_labels: bool
) -> list[TaskSampler]:
    if config.shapes and not dataset_labels:
        raise UserError(
            f"--shapes is for methods that answer in the dataset's classes, and {config.method} "
            "does not. Use --way and --shot."
        )
    return [TaskSampler(images, x, domains, 0, dataset_labels) for x in task_shapes(config)]


def random_tasks(sampler: TaskSampler, count: int, foreign_support: bool = False) -> Exam:
    """`count` independent tasks in each domain, which is one cell."""
    names, shape = sampler.images.info.domain_names, sampler.shape
    if (total := count * shape.way * (shape.shot + shape.queries)) > MAX_DOMAIN_IMAGES:
        raise UserError(
            f"A domain's tasks would hold {total:,} images; the limit is {MAX_DOMAIN_IMAGES:,}. "
            "Lower --eval_tasks or --validation_tasks."
        )
    if foreign_support:
        sampler.check_foreign_support()

    def cells(domain: int) -> dict[str, Tasks]:
        tasks = sampler.rows(np.arange(count) * len(names) + domain, np.full(count, domain))
        return {names[domain]: sampler.foreign_support(tasks) if foreign_support else tasks}

    return Exam(sampler.images, sampler.shape.way, sampler.domains.tolist(), cells)


def unbalanced_tasks(sampler: TaskSampler, count: int, foreign_support: bool = False) -> Exam:
    """Like `random_tasks`, with the classes' shares of the queries drawn from Dirichlet(2).

    That is the protocol of Veilleux et al. (2021). A class may get no query, and gets at most
    four times its even share, or as many as the smallest class can spare.
    """
    shape, sizes = sampler.shape, sampler.images.cells.sizes[sampler.domains]
    most = min(4 * shape.queries, int(sizes[sizes > 0].min()) - shape.shot)
    if most == shape.queries:
        raise UserError("--unbalanced needs images to spare in every class. Lower --queries.")
    exam = random_tasks(sampler.with_queries(most), count, foreign_support)

    def thinned(tasks: Tasks) -> Tasks:
        noise = sampler.noise(np.arange(count), f"unbalanced {tasks.domain[0]}")
        rates = -np.log(noise.uniform(shape.way, 2)).sum(-1, keepdims=True)
        # The first arrivals of independent Poisson processes are a multinomial sample.
        arrivals = np.cumsum(-np.log(noise.uniform(shape.way, most)), -1) / rates
        kept = np.argsort(arrivals.reshape(count, -1), 1)[:, : shape.way * shape.queries]
        query, labels = (np.take_along_axis(x, kept, 1) for x in (tasks.query, tasks.query_labels))
        return tasks._replace(query=query, query_labels=labels)

    return dataclasses.replace(
        exam, cells=lambda domain: {name: thinned(x) for name, x in exam.cells(domain).items()}
    )


def grid(
    samplers: Sequence[TaskSampler],
    images: int,
    most_cells: int | None = None,
    foreign_support: bool = False,
) -> Exam:
    """A cell for each domain and shape, with at least so many queries and two tasks.

    Args:
        most_cells: if there are more, a fixed sample of this many is scored.
    """
    first = samplers[0]
    if foreign_support:
        first.check_foreign_support()
    pairs = list(itertools.product(first.domains.tolist(), samplers))
    ranks = first.noise(np.arange(len(pairs)), "cells").words(1)[:, 0]
    chosen: dict[int, list[TaskSampler]] = {}
    for i in np.sort(np.argsort(ranks)[:most_cells]):
        chosen.setdefault(pairs[i][0], []).append(pairs[i][1])

    def cells(domain: int) -> dict[str, Tasks]:
        found, name = {}, first.images.info.domain_names[domain]
        for sampler in chosen[domain]:
            way, shot, queries = dataclasses.astuple(sampler.shape)
            tasks = sampler.sweep(domain, max(2, -(-images // (way * queries))))
            found[f"{name}/{way}x{shot}"] = (
                sampler.foreign_support(tasks) if foreign_support else tasks
            )
        return found

    return Exam(first.images, max(x.shape.way for x in samplers), list(chosen), cells)

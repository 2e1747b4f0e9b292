"""Tasks, and the sampler that draws thousands of them with a few array operations."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.settings import check_names
from tfds_builders.errors import UserError
from tfds_builders.noise import Noise

MAX_TASK_BYTES = 2**30


class Tasks(NamedTuple):
    """T tasks with S support and Q query examples each, as arrays or tensors.

    Attributes:
        support: uint8 images `[T, S, H, W, C]`, embeddings `[T, S, D]` or row numbers `[T, S]`.
        support_labels: int32 `[T, S]`.
        query: like `support`, with Q for S.
        query_labels: int32 `[T, Q]`.
        domain: `[T]`, indices into the dataset's domain names.
    """

    support: Any
    support_labels: Any
    query: Any
    query_labels: Any
    domain: Any

    def gather(self, inputs: np.ndarray) -> Tasks:
        """Replaces row numbers by those rows of `inputs`."""
        return self._replace(support=inputs.take(self.support, 0), query=inputs.take(self.query, 0))


class Examples(NamedTuple):
    """uint8 `images` `[n, H, W, C]` with the dataset's int32 `labels` and `domains` `[n]`."""

    images: Any
    labels: Any
    domains: Any


@dataclasses.dataclass(frozen=True)
class TaskShape:
    """`way` classes, each with `shot` support images and `queries` other images."""

    way: int
    shot: int
    queries: int


class TaskSampler:
    """Draws single-domain tasks. A task is a pure function of (seed, split, index).

    Args:
        images: the split to draw from.
        shape: the size of a task.
        domains: the names of the domains to draw from.
        seed: selects the sequence of tasks.
        dataset_labels: keep the dataset's labels, instead of numbering a task's classes from 0.
    """

    def __init__(
        self,
        images: ImageSet,
        shape: TaskShape,
        domains: Sequence[str],
        seed: int = 0,
        dataset_labels: bool = False,
    ) -> None:
        check_names("domain", domains, images.info.domain_names)
        self.images, self.shape = images, shape
        self.domains = np.unique([images.info.domain_names.index(name) for name in domains])
        self._stream = f"tasks {seed} {images.split}"
        self._dataset_labels = dataset_labels
        # Each domain's row lists the classes that occur in it first.
        self._classes = np.argsort(images.cells.sizes == 0, axis=1, kind="stable")
        self._class_counts = np.count_nonzero(images.cells.sizes, axis=1)
        self._check_sizes()

    def __call__(self, indices: np.ndarray) -> Tasks:
        """The tasks with these indices: as embeddings if the split has them, else as images."""
        embeddings = self.images.embeddings
        return self.rows(indices).gather(self.images.pixels if embeddings is None else embeddings)

    def with_queries(self, queries: int) -> TaskSampler:
        """The same sampler for another number of queries a class."""
        other = copy.copy(self)
        other.shape = dataclasses.replace(self.shape, queries=queries)
        other._check_sizes()
        return other

    def rows(
        self, indices: np.ndarray, domain: np.ndarray | None = None, purpose: str = ""
    ) -> Tasks:
        """The tasks as row numbers, each in its given `domain` or in a uniformly drawn one.

        Another `purpose` gives other tasks.
        """
        shape, cells = self.shape, self.images.cells
        if domain is None:
            domain = self.domains[self._uniform(indices, "domain", len(self.domains))]
        noise = self.noise(indices, purpose)
        picks = _distinct(noise, self._class_counts[domain], shape.way)
        classes = self._classes[domain[:, None], picks]
        cell = (domain[:, None], classes)
        offsets = _distinct(noise, cells.sizes[cell], shape.shot + shape.queries)
        return self._tasks(cells.rows[cells.starts[cell][..., None] + offsets], classes, domain)

    def sweep(self, domain: int, count: int) -> Tasks:
        """`count` tasks in one domain, in which no query recurs until its class runs out.

        Each pass deals the shuffled classes into tasks, and takes each class's next images as
        queries. The images after those are the support set.
        """
        images, shape, present = self.images, self.shape, self._class_counts[domain]
        sizes, starts = images.cells.sizes[domain], images.cells.starts[domain]
        rows = images.cells.rows[starts[0] : starts[0] + sizes.sum()]
        ranks = self.noise(images.source_ids[rows], f"sweep {domain}").words(1)[:, 0]
        rows = rows[np.lexsort((ranks, images.labels[rows]))]

        per_pass = present // shape.way
        passes = np.arange(count) // per_pass
        noise = self.noise(np.arange(passes[-1] + 1), f"sweep {domain} {shape}")
        picks = np.argsort(noise.words(present), 1)[:, : per_pass * shape.way]
        classes = self._classes[domain, picks.reshape(-1, shape.way)[:count]]
        steps = np.roll(np.arange(shape.shot + shape.queries), shape.shot)
        offsets = (passes[:, None, None] * shape.queries + steps) % sizes[classes][..., None]
        offsets += (starts - starts[0])[classes][..., None]
        return self._tasks(rows[offsets], classes, np.full(count, domain))

    def foreign_support(self, tasks: Tasks) -> Tasks:
        """One domain's tasks, each with its support set drawn from one of the other domains."""
        images, shape, count = self.images, self.shape, len(tasks.domain)
        others = self.domains[self.domains != tasks.domain[0]]
        indices = np.arange(count) * len(images.info.domain_names) + tasks.domain
        domain = others[self._uniform(indices, "foreign domain", len(others))]
        cell = (domain[:, None], images.labels[tasks.support[:, :: shape.shot]])
        noise, cells = self.noise(indices, "foreign support"), images.cells
        offsets = _distinct(noise, cells.sizes[cell], shape.shot + shape.queries)
        rows = cells.rows[cells.starts[cell][..., None] + offsets]
        # Another variant of a query must not be in its support set.
        queries = images.source_ids[tasks.query].reshape(count, shape.way, 1, -1)
        clashes = (images.source_ids[rows][..., None] == queries).any(-1)
        rows = np.take_along_axis(rows, np.argsort(clashes, -1, "stable")[..., : shape.shot], -1)
        return tasks._replace(support=rows.reshape(count, -1))

    def check_foreign_support(self) -> None:
        present = self.images.cells.sizes[self.domains] > 0
        if len(present) < 2 or (present != present[0]).any():
            raise UserError(
                "--support=other_domain needs two or more domains, all with the same classes. "
                "Change --domains."
            )

    def noise(self, keys: np.ndarray, purpose: str) -> Noise:
        """Random numbers that follow from the seed, the split, the keys and the purpose."""
        return Noise(keys, f"{self._stream} {purpose}".rstrip())

    def examples(self, indices: np.ndarray) -> Examples:
        """Single images instead of tasks, drawn uniformly, for training an ordinary classifier."""
        images, rows = self.images, self._pool[self._uniform(indices, "example", len(self._pool))]
        labels, domains = (x[rows].astype(np.int32) for x in (images.labels, images.domains))
        return Examples(images.pixels.take(rows, 0), labels, domains)

    @functools.cached_property
    def _pool(self) -> np.ndarray:
        return self.images.rows_in({self.images.info.domain_names[i] for i in self.domains})

    def _uniform(self, indices: np.ndarray, purpose: str, count: int) -> np.ndarray:
        return self.noise(indices, purpose).words(1)[:, 0] % np.uint64(count)

    def _tasks(self, rows: np.ndarray, classes: np.ndarray, domain: np.ndarray) -> Tasks:
        """From `rows` `[T, way, shot + queries]` of the `classes` `[T, way]`."""
        way, shot, queries = dataclasses.astuple(self.shape)
        labels = classes if self._dataset_labels else np.indices(classes.shape)[1]
        return Tasks(
            support=rows[..., :shot].reshape(len(rows), way * shot),
            support_labels=np.repeat(labels.astype(np.int32), shot, axis=1),
            query=rows[..., shot:].reshape(len(rows), way * queries),
            query_labels=np.repeat(labels.astype(np.int32), queries, axis=1),
            domain=domain,
        )

    def _check_sizes(self) -> None:
        info, shape, split = self.images.info, self.shape, self.images.split
        needed = shape.shot + shape.queries
        for domain in self.domains:
            name, sizes = info.domain_names[domain], self.images.cells.sizes[domain]
            if (classes := self._class_counts[domain]) < shape.way:
                raise UserError(
                    f"Domain {name!r} has {classes} {split} classes; a task needs {shape.way}. "
                    "Lower --way, --train_way or --shapes."
                )
            if len(small := np.flatnonzero((sizes > 0) & (sizes < needed))):
                raise UserError(
                    f"Class {info.class_names[small[0]]!r} in domain {name!r} has "
                    f"{sizes[small[0]]} {split} images; a task needs {needed} ({shape.shot} "
                    f"support, {shape.queries} query). Lower --shot, --queries, --train_queries "
                    "or --shapes."
                )
        if (size := shape.way * needed * self.images.pixels[0].nbytes) > MAX_TASK_BYTES:
            raise UserError(
                f"One task would hold {size:,} bytes of images; the limit is {MAX_TASK_BYTES:,}. "
                "Lower --way, --shot or --queries."
            )


def _distinct(noise: Noise, counts: np.ndarray, size: int) -> np.ndarray:
    """`size` distinct integers below each of `counts`, in random order: `[*counts.shape, size]`.

    The j-th draw is a rank among the values left after j draws (a Lehmer code), so the cost
    does not depend on `counts`.
    """
    words = noise.words(counts[0].size * size).reshape(*counts.shape, size)
    left = counts[..., None] - np.arange(size)
    ranks = np.moveaxis(words % left.astype(np.uint64), -1, 0).astype(np.int32, order="C")
    for j in range(size - 2, -1, -1):
        ranks[j + 1 :] += ranks[j + 1 :] >= ranks[j]
    return np.moveaxis(ranks, 0, -1)

"""Tasks, and the sampler that draws thousands of them with a few array operations."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.settings import check_names
from tfds_builders import corruptions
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

    def gather(self, inputs: np.ndarray) -> "Tasks":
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

    turns = 1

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
        self.domains = np.array([images.info.domain_names.index(name) for name in domains])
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

    def rows(self, indices: np.ndarray, domain: np.ndarray | None = None) -> Tasks:
        """The tasks as row numbers, each in its given `domain` or in a uniformly drawn one."""
        domain = self._draw_domains(indices) if domain is None else domain
        rows, labels, _ = self._draw(indices, domain)
        return self._divide(rows, labels, domain)

    def examples(self, indices: np.ndarray) -> Examples:
        """Single images instead of tasks, drawn uniformly, for training an ordinary classifier."""
        images, pool = self.images, self._pool
        rows = pool[Noise(indices, f"{self._stream} example").words(1)[:, 0] % np.uint64(len(pool))]
        labels, domains = (x[rows].astype(np.int32) for x in (images.labels, images.domains))
        return Examples(images.pixels.take(rows, 0), labels, domains)

    @functools.cached_property
    def _pool(self) -> np.ndarray:
        return self.images.rows_in({self.images.info.domain_names[i] for i in self.domains})

    def _draw_domains(self, indices: np.ndarray) -> np.ndarray:
        counts = np.full(len(indices), len(self.domains))
        return self.domains[_distinct(Noise(indices, f"{self._stream} domain"), counts, 1)[:, 0]]

    def _draw(self, indices: np.ndarray, domain: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rows `[T, way, shot + queries]`, with labels and quarter turns `[T, way]`."""
        shape, cells = self.shape, self.images.cells
        noise = Noise(indices, self._stream)
        picks = _distinct(noise, self._class_counts[domain] * self.turns, shape.way)
        picks, turns = np.divmod(picks, self.turns)
        classes = self._classes[domain[:, None], picks]
        cell = (domain[:, None], classes)
        offsets = _distinct(noise, cells.sizes[cell], shape.shot + shape.queries)
        labels = classes if self._dataset_labels else np.indices(classes.shape)[1]
        return cells.rows[cells.starts[cell][..., None] + offsets], labels, turns

    def _divide(self, examples: np.ndarray, labels: np.ndarray, domain: np.ndarray) -> Tasks:
        """Divides `[T, way, shot + queries, ...]` into support and queries."""
        parts = []
        for part in np.split(examples, [self.shape.shot], axis=2):
            parts.append(part.reshape(len(part), -1, *part.shape[3:]))
            parts.append(np.repeat(labels.astype(np.int32), part.shape[2], axis=1))
        return Tasks._make([*parts, domain])

    def _check_sizes(self) -> None:
        info, shape, split = self.images.info, self.shape, self.images.split
        needed = shape.shot + shape.queries
        for domain in self.domains:
            name, sizes = info.domain_names[domain], self.images.cells.sizes[domain]
            if (classes := self._class_counts[domain] * self.turns) < shape.way:
                raise UserError(
                    f"Domain {name!r} has {classes} {split} classes; a task needs {shape.way}. "
                    "Lower --way or --train_way."
                )
            if len(small := np.flatnonzero((sizes > 0) & (sizes < needed))):
                raise UserError(
                    f"Class {info.class_names[small[0]]!r} in domain {name!r} has "
                    f"{sizes[small[0]]} {split} images; a task needs {needed} ({shape.shot} "
                    f"support, {shape.queries} query). Lower --shot, --queries or --train_queries."
                )
        if (size := shape.way * needed * self.images.pixels[0].nbytes) > MAX_TASK_BYTES:
            raise UserError(
                f"One task would hold {size:,} bytes of images; the limit is {MAX_TASK_BYTES:,}. "
                "Lower --way, --shot or --queries."
            )


class QuarterTurnSampler(TaskSampler):
    """Counts each quarter turn of a character as a class of its own.

    It turns clean drawings and corrupts them afresh. Turning a corrupted image would turn its
    streaks and stripes too, and their direction would give the class away.
    """

    turns = 4

    def __call__(self, indices: np.ndarray) -> Tasks:
        names = self.images.info.domain_names
        domain = self._draw_domains(indices)
        rows, labels, turns = self._draw(indices, np.full_like(domain, names.index("identity")))
        images = self.images.pixels.take(rows, 0)
        for turn in range(1, 4):
            images[turns == turn] = np.rot90(images[turns == turn], turn, axes=(2, 3))
        keys = Noise(indices, f"{self._stream} pixels").words(rows[0].size)
        for value in set(domain.tolist()) - {names.index("identity")}:
            clean = images[domain == value]
            flat = clean.reshape(-1, *clean.shape[3:5])
            corrupted = corruptions.corrupt(flat, names[value], keys[domain == value].ravel())
            images[domain == value] = corrupted.reshape(clean.shape)
        return self._divide(images, labels, domain)

    def _check_sizes(self) -> None:
        if self.images.info.domain_names != corruptions.DOMAINS:
            raise UserError(
                f"--quarter_turns needs characters under the 16 corruptions, and "
                f"{self.images.info.name} has other domains. Pass --noquarter_turns."
            )
        super()._check_sizes()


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

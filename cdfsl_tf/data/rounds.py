"""Training batches whose tasks differ in way and shot, and DDML's Algorithm 2.

Task i has shape number i mod S, so S tasks in a row, a round, always hold the same number of
images. A batch of whole rounds needs no padding.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from cdfsl_tf.data.tasks import Tasks, TaskSampler
from tfds_builders.noise import Noise

# The name of the domain dimension whose values are task shapes.
SHAPE = "shape"


class Sets(NamedTuple):
    """For each of R rounds, one set of K `images` `[R, K, H, W, C]` with its `labels` `[R, K]`.

    `serves` `[R]` is the place in the round of the task that the set belongs to.
    """

    images: Any
    labels: Any
    serves: Any


class Rounds:
    """Draws tasks from one sampler for each shape. Indices come in whole rounds."""

    def __init__(self, samplers: Sequence[TaskSampler]) -> None:
        self._samplers, self._images = samplers, samplers[0].images

    def __call__(self, indices: np.ndarray) -> list[Tasks]:
        """The tasks of each shape."""
        return [sampler(x) for sampler, x in self._by_shape(indices)]

    def rows(self, indices: np.ndarray) -> list[Tasks]:
        return [sampler.rows(x) for sampler, x in self._by_shape(indices)]

    def _by_shape(self, indices: np.ndarray) -> Iterator[tuple[TaskSampler, np.ndarray]]:
        return zip(self._samplers, indices.reshape(-1, len(self._samplers)).T, strict=True)

    def scrambled(self, indices: np.ndarray, dimension: str, plain_share: float) -> list[Sets]:
        """Algorithm 2: for each task, a set X_m that keeps its coordinate in one dimension.

        The other coordinates are drawn again among the training domains, and so are the classes.
        Shapes are drawn again by shuffling them within the round. The set is a support set if
        the tasks have one. In a share `plain_share` of the rounds, X_m is the task's own.
        """
        indices, own = indices.reshape(-1, len(self._samplers)), self.rows(indices)
        first, purpose = self._samplers[0], f"keeping {dimension}"
        plain = first.noise(indices[:, 0], "plain").uniform() < plain_share
        serves = np.argsort(first.noise(indices[:, 0], purpose).words(len(own)), 1)
        serves[plain | (dimension == SHAPE)] = np.arange(len(own))
        domains = np.take_along_axis(np.stack([tasks.domain for tasks in own], 1), serves, 1)

        sets = []
        for i, (sampler, tasks) in enumerate(zip(self._samplers, own, strict=True)):
            noise = sampler.noise(indices[:, i], f"domain {purpose}")
            domain = self._redraw(domains[:, i], dimension, noise)
            drawn = sampler.rows(indices[:, i], domain, f"set {purpose}")
            rows = np.where(plain[:, None], _adapted_on(tasks), _adapted_on(drawn))
            labels = self._images.labels[rows].astype(np.int32)
            sets.append(Sets(self._images.pixels.take(rows, 0), labels, serves[:, i]))
        return sets

    def _redraw(self, domains: np.ndarray, dimension: str, noise: Noise) -> np.ndarray:
        """For each domain, a uniformly drawn training domain with the same coordinate."""
        info, pool = self._images.info, self._samplers[0].domains
        kept = np.zeros(len(info.domain_names), int)
        if dimension != SHAPE:
            kept = info.coordinates[dimension]
        pool = pool[np.argsort(kept[pool], kind="stable")]
        low, high = (np.searchsorted(kept[pool], kept[domains], x) for x in ("left", "right"))
        return pool[low + (noise.words(1)[:, 0] % (high - low).astype(np.uint64)).astype(int)]


def _adapted_on(tasks: Tasks) -> np.ndarray:
    return tasks.support if tasks.support.size else tasks.query


def joined(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """`[n, ...]` from one `[R, K, ...]` for each shape."""
    return tf.concat([tf.reshape(x, [-1, *x.shape[2:]]) for x in parts], 0)


def membership(parts: Sequence[tf.Tensor], serves: Sequence[tf.Tensor] | None = None) -> tf.Tensor:
    """One-hot `[n, T]`: the task of each row of `joined(parts)`. Tasks are ordered by shape."""
    rounds = parts[0].shape[0]
    tasks = [
        tf.repeat(tf.range(rounds) + rounds * tf.cast(place, tf.int32), part.shape[1])
        for part, place in zip(parts, serves or range(len(parts)), strict=True)
    ]
    count = sum(rounds * part.shape[1] for part in parts)
    return tf.one_hot(tf.ensure_shape(tf.concat(tasks, 0), [count]), rounds * len(parts))


def each_task(batch: Sequence[Tasks]) -> Iterator[Tasks]:
    """The tasks one by one, without their first axis, in the order of `joined`."""
    for tasks in batch:
        for fields in zip(*map(tf.unstack, tasks), strict=True):
            yield Tasks(*fields)

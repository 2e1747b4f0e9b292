"""Scoring a method on fixed tasks."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf
from tqdm import auto as tqdm

from cdfsl_tf import runtime
from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.data.tasks import Tasks, TaskSampler, TaskShape
from cdfsl_tf.methods.base import Method
from cdfsl_tf.networks.backbones import images_per_chunk
from tfds_builders.errors import UserError

_TASK_VALUES_PER_BATCH = 2**19


@dataclasses.dataclass(frozen=True)
class Scores:
    """How many of its `queries` each task got right, by domain, and a digest of those tasks."""

    correct: dict[str, np.ndarray]
    queries: int
    tasks_digest: str

    @property
    def average(self) -> float:
        return float(np.mean([counts.mean() for counts in self.correct.values()])) / self.queries


class Embedder:
    """Runs a network over many images in inference mode, on all cores."""

    def __init__(self, network: keras.layers.Layer, image_shape: Sequence[int]) -> None:
        self._batch = 4 * images_per_chunk(image_shape)
        self._graph = tf.function(
            lambda images: network(images, training=False), autograph=False
        ).get_concrete_function(tf.TensorSpec([None, *image_shape], tf.uint8))

    def __call__(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The embeddings of `images[rows]`."""
        batches = np.split(rows, range(self._batch, len(rows), self._batch))
        return np.concatenate(
            runtime.parallel_map(lambda batch: self._graph(images.take(batch, 0)).numpy(), batches)
        )


class Evaluator:
    """Scores a method's present weights. It changes no variable.

    Task i of a domain depends only on the dataset, the split and the task shape, so every method
    and seed meets the same tasks.

    >>> scores = Evaluator(method, test, TaskShape(20, 1, 5), ["fog", "zigzag"], tasks=1000)()
    """

    def __init__(
        self, method: Method, images: ImageSet, shape: TaskShape, domains: Sequence[str], tasks: int
    ) -> None:
        if method.max_way is not None and shape.way > method.max_way:
            raise UserError(
                f"This model's head has {method.max_way} outputs, too few for --way={shape.way}. "
                "Lower --way, or train with a higher one."
            )
        if images.info.image_shape != method.blueprint.image_shape:
            raise UserError(
                f"This model reads images of shape {method.blueprint.image_shape}, and those of "
                f"{images.info.name} have shape {images.info.image_shape}. Change --dataset."
            )
        if method.dataset_classes and len(images.info.class_names) != method.blueprint.classes:
            raise UserError(
                f"This model knows only its {method.blueprint.classes} training classes, and "
                f"{images.info.name} has others. Change --dataset."
            )
        self._method, self._tasks = method, tasks
        self._sampler = TaskSampler(images, shape, domains, dataset_labels=method.dataset_classes)
        self._classes = len(images.info.class_names) if method.dataset_classes else shape.way
        self._graph: Callable | None = None

    def __call__(self, progress_bar: bool = False) -> Scores:
        images, shape = self._sampler.images, self._sampler.shape
        names = images.info.domain_names
        digest, correct = hashlib.sha256(f"{images.info.name} {images.split}".encode()), {}
        for domain in tqdm.tqdm(
            self._sampler.domains, "scoring", leave=False, unit="domain", disable=not progress_bar
        ):
            indices = np.arange(self._tasks) * len(names) + domain
            tasks = self._sampler.rows(indices, np.full(self._tasks, domain))
            for field in tasks.gather(images.source_ids):
                digest.update(field.astype("<i8").tobytes())
            correct[names[domain]] = self._count_correct(tasks)
        return Scores(correct, shape.way * shape.queries, digest.hexdigest()[:16])

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._method.embedder, self._method.blueprint.image_shape)

    def _count_correct(self, tasks: Tasks) -> np.ndarray:
        inputs = self._sampler.images.pixels
        if self._method.embedder is not None and self._sampler.images.embeddings is not None:
            inputs = self._sampler.images.embeddings
        elif self._method.embedder is not None:
            # Each image is embedded once, however many tasks it is in.
            rows, places = np.unique(np.hstack([tasks.support, tasks.query]), return_inverse=True)
            support, query = np.split(places, [tasks.support.shape[1]], axis=1)
            inputs, tasks = (
                self._embedder(inputs, rows),
                tasks._replace(support=support, query=query),
            )

        def batch(span: slice) -> Tasks:
            return Tasks._make(field[span] for field in tasks).gather(inputs)

        if self._graph is None:
            signature = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in batch(slice(1))]
            self._graph = tf.function(self._correct, autograph=False).get_concrete_function(
                Tasks._make(signature)
            )
        graph = self._graph
        task_values = (tasks.support.shape[1] + tasks.query.shape[1]) * inputs[0].size
        size = max(1, _TASK_VALUES_PER_BATCH // task_values)
        spans = [slice(start, start + size) for start in range(0, self._tasks, size)]
        return np.concatenate(runtime.parallel_map(lambda x: graph(batch(x)).numpy(), spans))

    def _correct(self, tasks: Tasks) -> tf.Tensor:
        logits = self._method.task_logits(tasks, self._classes)
        return tf.math.count_nonzero(tf.argmax(logits, -1, tf.int32) == tasks.query_labels, axis=1)

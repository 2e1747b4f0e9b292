"""Scoring a method on fixed tasks."""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np
import tensorflow as tf
from tqdm import auto as tqdm

from cdfsl_tf import runtime
from cdfsl_tf.data.exams import Exam
from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.methods.base import Method, Support, support_of
from cdfsl_tf.networks.chunks import images_per_chunk
from cdfsl_tf.team import ALONE, Team
from tfds_builders.errors import UserError

_TASK_VALUES_PER_BATCH = 2**19
_MOST_MAP_VALUES = 2**28  # 1 GiB.


@dataclasses.dataclass(frozen=True)
class Scores:
    """The outcome of an exam, by cell.

    Attributes:
        correct: how many queries each task got right.
        queries: how many a task has.
        images: the fewest distinct source images among any cell's queries.
    """

    correct: dict[str, np.ndarray]
    queries: dict[str, int]
    tasks_digest: str
    images: int = 0

    @property
    def accuracies(self) -> dict[str, np.ndarray]:
        return {name: counts / self.queries[name] for name, counts in self.correct.items()}

    @property
    def average(self) -> float:
        return float(np.mean([tasks.mean() for tasks in self.accuracies.values()]))


class Embedder:
    """Runs a network over many images in inference mode, on all cores."""

    def __init__(self, network: keras.layers.Layer, image_shape: Sequence[int]) -> None:
        self._batch = 4 * images_per_chunk(image_shape)
        self._graph = tf.function(
            lambda images: network(images, training=False), autograph=False
        ).get_concrete_function(tf.TensorSpec([None, *image_shape], tf.uint8))
        self.shape: tf.TensorShape = self._graph.output_shapes[1:]

    def __call__(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The embeddings of `images[rows]`."""
        embeddings = np.empty((len(rows), *self.shape), self._graph.output_dtypes.as_numpy_dtype)

        def fill(start: int) -> None:
            batch = slice(start, start + self._batch)
            embeddings[batch] = self._graph(images.take(rows[batch], 0)).numpy()

        runtime.parallel_map(fill, range(0, len(rows), self._batch))
        return embeddings


class Evaluator:
    """Scores a method's present weights. It changes no variable.

    Args:
        on_queries: adapt on each task's queries, instead of on its support set.
        together: use the method's `classify_together`.
        team: its workers take the domains in turn, and each gets all the scores.

    >>> sampler = TaskSampler(test, TaskShape(20, 1, 5), ["fog", "zigzag"])
    >>> scores = Evaluator(method, exams.random_tasks(sampler, 1000))()
    """

    def __init__(
        self,
        method: Method,
        exam: Exam,
        on_queries: bool = False,
        team: Team = ALONE,
        together: bool = False,
    ) -> None:
        images = exam.images
        if together and not method.classifies_together:
            raise UserError(
                "--transductive is for cosine, sieve, and the methods that answer in the dataset's "
                "classes. Leave it out."
            )
        if method.max_way is not None and exam.way > method.max_way:
            raise UserError(
                f"This model's head has {method.max_way} outputs, too few for --way={exam.way}. "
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
        self._method, self._exam, self._on_queries = method, exam, on_queries
        self._team, self._together = team, together
        self._classes = len(images.info.class_names) if method.dataset_classes else exam.way
        self._graphs: dict[tuple[int, ...], Callable] = {}

    def __call__(self, progress_bar: bool = False) -> Scores:
        images, correct, queries, distinct = self._exam.images, {}, {}, []
        digest = hashlib.sha256(f"{images.info.name} {images.split}".encode())
        pending: collections.deque[tuple[str, list[Future]]] = collections.deque()

        def collect(keep: int) -> None:
            while len(pending) > keep:
                name, batches = pending.popleft()
                correct[name] = np.concatenate([batch.result() for batch in batches])

        with ThreadPoolExecutor(runtime.cores()) as pool:
            bar = tqdm.tqdm(self._exam.domains, "scoring", leave=False, disable=not progress_bar)
            for turn, domain in enumerate(bar):
                cells = self._exam.cells(domain)
                for name, tasks in cells.items():
                    sources = tasks.gather(images.source_ids)
                    for field in sources:
                        digest.update(field.astype("<i8").tobytes())
                    queries[name] = tasks.query.shape[1]
                    distinct.append(len(np.unique(sources.query)))
                if turn % self._team.size != self._team.index:
                    continue
                inputs, cells = self._inputs(cells)
                for name, tasks in cells.items():
                    pending.append((name, [pool.submit(x) for x in self._jobs(tasks, inputs)]))
                    collect(keep=runtime.cores())  # Enough to keep the cores busy on small cells.
            collect(keep=0)
        shares = collections.ChainMap(*self._team.gather(correct))
        correct = {name: shares[name] for name in queries}
        return Scores(correct, queries, digest.hexdigest()[:16], min(distinct))

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._method.embedder, self._method.blueprint.image_shape)

    def _inputs(self, cells: dict[str, Tasks]) -> tuple[np.ndarray, dict[str, Tasks]]:
        """The images or embeddings that the method is to read, and the tasks as rows of those."""
        images, method = self._exam.images, self._method
        if self._on_queries or not (method.needs_labels or method.adapts_unlabelled):
            cells = {
                name: x._replace(support=x.query, support_labels=x.query_labels)
                for name, x in cells.items()
            }
        if method.embedder is None or method.needs_pixels(self._supports(cells)):
            return images.pixels, cells
        if images.embeddings is not None:
            return images.embeddings, cells
        # Each image is embedded once, however many tasks it is in.
        used = np.zeros(len(images.labels), bool)
        for tasks in cells.values():
            used[tasks.support] = used[tasks.query] = True
        rows, places = np.flatnonzero(used), np.empty(len(used), int)
        shape = self._embedder.shape
        if shape.rank > 1 and len(rows) * shape.num_elements() > _MOST_MAP_VALUES:
            return images.pixels, cells
        places[rows] = np.arange(len(rows))
        return self._embedder(images.pixels, rows), {k: x.gather(places) for k, x in cells.items()}

    def _supports(self, cells: dict[str, Tasks]) -> Iterator[Support]:
        """The tasks' support sets as pixels, some at a time."""
        pixels = self._exam.images.pixels
        for tasks in cells.values():
            size = max(1, 8 * _TASK_VALUES_PER_BATCH // (tasks.support.shape[1] * pixels[0].size))
            for start in range(0, len(tasks.support), size):
                part = Tasks._make(field[start : start + size] for field in tasks)
                yield support_of(part._replace(support=pixels[part.support]), self._classes)

    def _jobs(self, tasks: Tasks, inputs: np.ndarray) -> Iterator[Callable[[], np.ndarray]]:
        """Each job counts the correct answers in a batch of the tasks."""

        def batch(span: slice) -> Tasks:
            return Tasks._make(field[span] for field in tasks).gather(inputs)

        sizes = tasks.support.shape[1], tasks.query.shape[1]
        if (key := (*sizes, *inputs.shape[1:])) not in self._graphs:
            signature = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in batch(slice(1))]
            function = tf.function(self._correct, autograph=False)
            self._graphs[key] = function.get_concrete_function(Tasks._make(signature))
        size = max(1, _TASK_VALUES_PER_BATCH // (sum(sizes) * inputs[0].size))
        for span in (slice(start, start + size) for start in range(0, len(tasks.query), size)):
            yield functools.partial(lambda x: self._graphs[key](batch(x)).numpy(), span)

    def _correct(self, tasks: Tasks) -> tf.Tensor:
        answer = self._method.task_logits_together if self._together else self._method.task_logits
        logits = answer(tasks, self._classes)
        return tf.math.count_nonzero(tf.argmax(logits, -1, tf.int32) == tasks.query_labels, axis=1)

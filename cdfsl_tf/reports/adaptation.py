"""What a model over the dataset's classes makes of its support set: maps, probes and its size."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from cdfsl_tf import metrics, runtime
from cdfsl_tf.data.exams import Exam
from cdfsl_tf.data.rounds import SHAPE, Rounds
from cdfsl_tf.data.tasks import Tasks, TaskSampler
from cdfsl_tf.evaluation import Evaluator
from cdfsl_tf.methods.arm_cml import Contextual
from cdfsl_tf.methods.base import Method, Support
from cdfsl_tf.methods.erm import Erm
from cdfsl_tf.reports.probes import probe

_POINTS = 600
_TASKS_PER_VALUE, _MOST_TASKS = 100, 2000
_COMPONENTS = 50
_SUPPORT_SIZES, _QUERIES = (1, 2, 5, 10, 20, 50, 100), 3000


@dataclasses.dataclass(frozen=True)
class Colouring:
    """Each point's index into `names`."""

    values: np.ndarray
    names: Sequence[str]


def support_size_curve(model: Method, sampler: TaskSampler) -> Figure:
    """The same queries, classified after adapting on ever more other images of their domain."""
    count = max(2, _QUERIES // (sampler.shape.way * sampler.shape.queries))
    tasks = sampler.rows(np.arange(count))
    most = tasks.support.shape[1]
    order = np.argsort(sampler.noise(np.arange(count), "support size").words(most), 1)

    def first(size: int) -> Tasks:
        rows, labels = (np.take_along_axis(x, order[:, :size], 1) for x in tasks[:2])
        return tasks._replace(support=rows, support_labels=labels)

    sizes = [*(size for size in _SUPPORT_SIZES if size < most), most]
    exam = Exam(sampler.images, sampler.shape.way, [0], lambda _: {str(x): first(x) for x in sizes})
    scores = [
        metrics.mean_and_interval([x]) or {} for x in Evaluator(model, exam)().accuracies.values()
    ]
    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(sizes, [x["accuracy"] for x in scores], [x["ci95"] for x in scores], fmt="o-")
    axes.set(xscale="log", xlabel="support images", ylabel="accuracy")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    return figure


def feature_map(model: Erm, sampler: TaskSampler) -> Figure:
    """t-SNE of what the head reads, for a few queries of each of many tasks."""
    images, per_task = sampler.images, min(5, sampler.shape.way)
    tasks = sampler.rows(np.arange(min(_POINTS, len(images.labels)) // per_task))
    queries = tasks.query[:, :: sampler.shape.queries][:, :per_task]

    @tf.function(autograph=False)
    def features(support: tf.Tensor, labels: tf.Tensor, query: tf.Tensor) -> tf.Tensor:
        state = model.adapt(Support(support, tf.one_hot(labels, model.blueprint.classes)))
        return model.features(state, query)

    inputs = zip(
        images.pixels[tasks.support], tasks.support_labels, images.pixels[queries], strict=True
    )
    points, rows = _tsne(np.concatenate([features(*x) for x in inputs])), queries.ravel()
    colourings = {"class": Colouring(images.labels[rows], images.info.class_names)}
    colourings |= _coordinates(sampler, images.domains[rows])
    return _scatters({f"by {name}": (points, x) for name, x in colourings.items()})


def representations(
    model: Contextual, samplers: Sequence[TaskSampler]
) -> tuple[dict[str, np.ndarray], dict[str, Colouring]]:
    """The leading principal components of each map, and the coordinates, of many tasks."""
    images = samplers[0].images
    wanted = _TASKS_PER_VALUE * max(len(samplers), *map(len, images.info.dimensions.values()))
    rounds = min(wanted, _MOST_TASKS) // len(samplers)
    by_shape = Rounds(samplers).rows(np.arange(rounds * len(samplers)))

    @tf.function(autograph=False)
    def maps(support: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        return model.representations(Support(support, tf.one_hot(labels, model.blueprint.classes)))

    sets = [x for tasks in by_shape for x in zip(tasks.support, tasks.support_labels, strict=True)]
    found = runtime.parallel_map(lambda x: maps(images.pixels[x[0]], x[1]), sets)
    vectors = {name: np.stack([np.ravel(x[name]) for x in found]) for name in found[0]}
    coordinates = _coordinates(samplers[0], np.concatenate([tasks.domain for tasks in by_shape]))
    if len(samplers) > 1:
        names = [f"{x.shape.way}x{x.shape.shot}" for x in samplers]
        coordinates[SHAPE] = Colouring(np.repeat(np.arange(len(samplers)), rounds), names)
    components = PCA(min(_COMPONENTS, len(sets) // 4), random_state=0)
    return {name: components.fit_transform(x) for name, x in vectors.items()}, coordinates


def probe_maps(
    vectors: Mapping[str, np.ndarray], coordinates: Mapping[str, Colouring]
) -> dict[str, dict[str, float]]:
    """From each map to each coordinate, and under `chance` the accuracy of guessing."""
    scores = {
        name: {
            k: probe(features, x.values, np.arange(len(features))) for k, x in coordinates.items()
        }
        for name, features in vectors.items()
    }
    chance = {k: round(1 / len(np.unique(x.values)), 4) for k, x in coordinates.items()}
    return {**scores, "chance": chance}


def representation_map(
    vectors: Mapping[str, np.ndarray], coordinates: Mapping[str, Colouring]
) -> Figure:
    """t-SNE of each h_m, coloured by its own coordinate, and of the context, by each of them."""
    panels = {}
    for name, features in vectors.items():
        step = -(-len(features) // _POINTS)
        points = _tsne(features[::step])
        for dimension, x in coordinates.items():
            if name in ("context", f"h_{dimension}"):
                panels[f"{name} by {dimension}"] = points, Colouring(x.values[::step], x.names)
    return _scatters(panels)


def _coordinates(sampler: TaskSampler, domains: np.ndarray) -> dict[str, Colouring]:
    """Those in which the domains differ."""
    info = sampler.images.info
    return {
        name: Colouring(values[domains], info.dimensions[name])
        for name, values in info.coordinates.items()
        if np.ptp(values[domains])
    }


def _tsne(vectors: np.ndarray) -> np.ndarray:
    perplexity = min(30, len(vectors) / 4)
    return TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0).fit_transform(
        vectors
    )


def _scatters(panels: Mapping[str, tuple[np.ndarray, Colouring]]) -> Figure:
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((4.2 * columns, 3.3 * rows), layout="constrained")
    for place, (title, (points, colouring)) in enumerate(panels.items(), 1):
        _scatter(figure.add_subplot(rows, columns, place, title=title), points, colouring)
    return figure


def _scatter(axes: Axes, points: np.ndarray, colouring: Colouring) -> None:
    count = len(colouring.names)
    palette, top = ("tab10", 10) if count <= 10 else ("turbo", count)
    dots = axes.scatter(
        points[:, 0], points[:, 1], s=8, c=colouring.values, cmap=palette, vmin=-0.5, vmax=top - 0.5
    )
    ticks = range(0, count, -(-count // 10))
    bar = axes.figure.colorbar(dots, boundaries=np.arange(count + 1) - 0.5, values=np.arange(count))
    bar.set_ticks(ticks, labels=[colouring.names[i] for i in ticks], size=8)
    bar.minorticks_off()
    axes.set(xticks=[], yticks=[])

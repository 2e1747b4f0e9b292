"""Figures of images: example tasks and DIVA's reconstructions. All are seeded, none chosen."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.diva import Diva

_MOST_COLUMNS = 20


def _draw_grid(axes: Axes, grid: np.ndarray, row_names: Sequence[str]) -> None:
    """Draws `[rows, columns, H, W, C]`, from 0 to 1, with cell (r, c) centred on (c, r)."""
    padded = np.pad(grid, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
    sheet = np.concatenate(list(np.concatenate(list(padded), axis=1)), axis=1)
    extent = (-0.5, grid.shape[1] - 0.5, len(grid) - 0.5, -0.5)
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=1, extent=extent, interpolation="nearest")
    axes.set_yticks(range(len(grid)), row_names)
    axes.set(xticks=[], frame_on=False)
    axes.tick_params(length=0)


def example_tasks(
    model: Method, images: ImageSet, shape: TaskShape, domains: dict[str, bool]
) -> Figure:
    """One task in each of `domains`, which says whether each is seen. Mistakes are framed."""
    classes = len(images.info.class_names) if model.dataset_classes else shape.way
    figure = Figure((11, 1.9 * len(domains)), layout="constrained")
    panels = figure.subplots(len(domains), squeeze=False)[:, 0]
    for index, (axes, domain) in enumerate(zip(panels, domains, strict=True)):
        sampler = TaskSampler(images, shape, [domain], dataset_labels=model.dataset_classes)
        task = sampler(np.array([index]))
        answers = model.task_logits(tf.nest.map_structure(tf.constant, task), classes)
        answers = np.argmax(answers[0], 1)
        wrong = answers != task.query_labels[0]

        # A column for each class, with its first mistake, or else its first query.
        picks = np.arange(shape.way) * shape.queries + wrong.reshape(shape.way, -1).argmax(1)
        picks, support = picks[:_MOST_COLUMNS], task.support[0, :: shape.shot] / 255
        taken_for = np.ones_like(support[: len(picks)])
        for column in np.flatnonzero(wrong[picks]):
            matches = task.support_labels[0, :: shape.shot] == answers[picks[column]]
            if matches.any():
                taken_for[column] = support[matches][0]
            axes.add_patch(Rectangle((column - 0.47, 0.53), 0.94, 0.94, fill=False, ec="red", lw=2))
        grid = np.stack([support[: len(picks)], task.query[0, picks] / 255, taken_for])
        _draw_grid(axes, grid, ["support", "query", "taken for"])
        kind = "seen" if domains[domain] else "unseen"
        axes.set_title(
            f"{domain} ({kind}): {wrong.sum()} of {len(wrong)} wrong", size=10, loc="left"
        )
    return figure


def reconstructions(diva: Diva, images: ImageSet, domains: Sequence[str], count: int = 8) -> Figure:
    """The same drawings in each domain, decoded from all seven subsets of the three latents."""
    subsets = [x for size in (3, 2, 1) for x in itertools.combinations(diva.LATENTS, size)]
    figure = Figure((5.5 * len(domains), 4.9), layout="constrained")
    panels = figure.subplots(1, len(domains), squeeze=False)[0]
    for axes, domain in zip(panels, domains, strict=True):
        rows = np.random.default_rng(0).choice(images.rows_in([domain]), count, replace=False)
        pixels = tf.constant(images.pixels[rows])
        grid = [images.pixels[rows] / 255, *(diva.reconstruct(pixels, x).numpy() for x in subsets)]
        _draw_grid(axes, np.stack(grid), ["input", *map(" + ".join, subsets)])
        axes.set_title(domain)
    return figure

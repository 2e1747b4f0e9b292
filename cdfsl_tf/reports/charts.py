"""Figures drawn from result files alone."""

import itertools
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from cdfsl_tf import metrics
from cdfsl_tf.reports import comparison
from cdfsl_tf.reports.comparison import Result


def _colour(index: int) -> tuple[float, ...]:
    """Ten strong colours, then their ten pale versions."""
    return matplotlib.colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _legend(figure: Figure, handles: list, results: Mapping[str, Result]) -> None:
    labels = [f"{name} ({metrics.kinds(result)})" for name, result in results.items()]
    columns = max(1, min(3, 110 // max(map(len, labels))))
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)


def learning_curves(results: Mapping[str, Result]) -> Figure:
    """A row of panels for the last stage, and one above it for any pre-training."""
    stages = {"Training": dict(results)}
    if pretrained := {name: x["embedder"] for name, x in results.items() if x["embedder"]}:
        stages = {"Pre-training": pretrained, **stages}
    figure = Figure((11, 0.6 + 3 * len(stages)), layout="constrained")
    titles = {"loss": "loss", "accuracy": "accuracy", "validation": "validation accuracy"}
    rows, lines = figure.subplots(len(stages), 3, squeeze=False), {}
    for row, (stage, runs) in zip(rows, stages.items(), strict=True):
        for axes, (key, title) in zip(row, titles.items(), strict=True):
            for name, run in runs.items():
                steps, values = zip(*((x["step"], x[key]) for x in run["curve"]), strict=True)
                (lines[name],) = axes.plot(
                    steps, values, ".-", c=_colour(list(results).index(name))
                )
            axes.set(title=f"{stage}: {title}", xlabel="step")
            axes.locator_params(axis="x", nbins=5)
            axes.grid(alpha=0.3)
        row[0].set_yscale("log")
        row[0].yaxis.set_major_formatter("{x:g}")
        row[0].yaxis.set_minor_formatter("{x:g}")
        row[0].yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
    _legend(figure, [lines[name] for name in results], results)
    return figure


def accuracy_by_dimension(results: Mapping[str, Result]) -> Figure | None:
    """A panel for each dimension of each dataset, with the mean over the other dimensions."""
    results = {name: run for name, run in results.items() if run["grid"]}
    panels: dict[str, dict[int, Mapping]] = {}
    for i, run in enumerate(results.values()):
        for dimension, values in run["grid"]["dimensions"].items():
            panels.setdefault(f"{run['dataset'].partition(':')[0]}: {dimension}", {})[i] = values
    if not panels:
        return None
    columns, handles = min(3, len(panels)), {}
    rows = -(-len(panels) // columns)
    figure = Figure((11, 0.8 + 3 * rows), layout="constrained")
    for place, (title, runs) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, ylabel="accuracy")
        names = list(dict.fromkeys(name for values in runs.values() for name in values))
        for i, values in runs.items():
            means, intervals = zip(
                *((x["accuracy"], x["ci95"]) for x in values.values()), strict=True
            )
            places = list(map(names.index, values))
            handles[i] = axes.errorbar(
                places, means, intervals, fmt=".-", c=_colour(i), elinewidth=0.5
            )
        ticks = range(0, len(names), -(-len(names) // 9))
        axes.set_xticks(ticks, [names[i] for i in ticks], rotation=35, ha="right")
        axes.set_title(title, size=10)
        axes.set_ylim(*np.clip(axes.get_ylim(), 0, 1))
        axes.grid(alpha=0.3)
    _legend(figure, [handles[i] for i in sorted(handles)], results)
    return figure


def accuracy_by_domain(results: Mapping[str, Result]) -> Figure | None:
    """Points with 95% intervals; hollow where the run counts the domain as unseen."""
    if not (results := {name: run for name, run in results.items() if not run["grid"]}):
        return None
    seen = {name: x["seen"] for run in results.values() for name, x in run["domains"].items()}
    domains = sorted(seen, key=lambda name: not seen[name])
    figure = Figure((11, 5), layout="constrained")
    axes, handles = figure.subplots(), []
    for i, run in enumerate(results.values()):
        offset = 0.7 * ((i + 0.5) / len(results) - 0.5)
        for name, entry in run["domains"].items():
            x, fill = domains.index(name) + offset, _colour(i) if entry["seen"] else "white"
            axes.errorbar(
                x, entry["accuracy"], entry["ci95"], fmt="o", ms=5, c=_colour(i), mfc=fill
            )
        handles += axes.plot([], [], "o", c=_colour(i))
    for x in range(0, len(domains), 2):
        axes.axvspan(x - 0.5, x + 0.5, color="0.95", zorder=0)
    axes.set_xticks(range(len(domains)), domains, rotation=35, ha="right")
    axes.set(
        ylabel="accuracy (hollow: unseen domain)", xlim=(-0.5, len(domains) - 0.5), ylim=(0, 1)
    )
    axes.grid(axis="y", alpha=0.3)
    _legend(figure, handles, results)
    return figure


def paired_differences(results: Mapping[str, Result]) -> Figure | None:
    """Every pair of runs that met the same tasks, as row minus column. None if no pair did."""
    names, panels = list(results), {}
    for title, seen in (("Seen domains", True), ("Unseen domains", False)):
        gaps = {
            (i, j): comparison.paired_difference(results[names[i]], results[names[j]], seen)
            for j, i in itertools.combinations(range(len(names)), 2)
        }
        if paired := {cell: gap for cell, gap in gaps.items() if gap}:
            panels[title] = paired
    if not panels:
        return None
    side = 2.2 + 0.55 * len(names)
    figure = Figure((side * len(panels), side), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        grid = np.full((len(names) - 1,) * 2, np.nan)
        for (i, j), gap in panels[title].items():
            grid[i - 1, j] = gap["accuracy"]
            text = f"{gap['accuracy']:+.3f}\n±{gap['ci95']:.3f}"
            axes.text(j, i - 1, text, ha="center", va="center", size=8)
        limit = 2 * np.nanmax(abs(grid)) + 1e-9  # Pale enough for black text.
        axes.imshow(grid, cmap="RdBu", vmin=-limit, vmax=limit)
        axes.set_xticks(range(len(grid)), names[:-1], rotation=35, ha="right")
        axes.set_yticks(range(len(grid)), names[1:])
        axes.set_title(f"{title}: row − column", size=10)
    return figure

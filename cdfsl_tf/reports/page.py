"""A self-contained HTML page about one or several runs, with its pictures beside it as PNGs."""

import base64
import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import threadpoolctl
from matplotlib.figure import Figure

from cdfsl_tf import files, metrics, models, workdir
from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import open_dataset
from cdfsl_tf.data.tasks import TaskSampler
from cdfsl_tf.methods.arm_cml import Contextual
from cdfsl_tf.methods.diva import Diva
from cdfsl_tf.methods.erm import Erm
from cdfsl_tf.reports import adaptation, charts, probes, samples, tables
from tfds_builders.errors import UserError

MAX_RUNS = 40
# The thesis draws its reconstructions in these two, one seen and one unseen in fold 0.
_RECONSTRUCTED = ("dotted_line", "zigzag")


def find_results(paths: Sequence[Path]) -> dict[str, Path]:
    """Result files by run name, given result files, work directories or folders of either."""
    found: list[Path] = []
    for path in paths:
        inside = [path] if path.is_file() else [*path.glob("metrics.json")]
        if not inside and not (path / "run.json").exists():
            inside = sorted([*path.glob("*/metrics.json"), *path.glob("*.json")])
        if not inside:
            raise UserError(f"{path} holds no finished run. Check the path, or finish training.")
        found += [file.resolve() for file in inside if file.resolve() not in found]
    if len(found) > MAX_RUNS:
        raise UserError(f"A report compares at most {MAX_RUNS} runs; got {len(found)}.")
    runs = [file.parent if file.name == "metrics.json" else file.with_suffix("") for file in found]
    # The fewest trailing parts of the paths that tell the runs apart.
    depth = 1
    while len({run.parts[-depth:] for run in runs}) < len(set(runs)):
        depth += 1
    return {"/".join(run.parts[-depth:]): file for run, file in zip(runs, found, strict=True)}


def write_report(paths: Sequence[Path], output: Path, **locations: str) -> Path:
    """Writes `index.html` and its pictures in the folder `output`, and returns the page's path.

    Args:
        paths: as for `find_results`. Only work directories can show example tasks and latents.
        locations: `data_dir` or `manual_dir`, if the runs' own no longer hold.
    """
    found = find_results(paths)
    results = {name: metrics.read(path) for name, path in found.items()}
    page = output / "index.html"
    if page.exists() and b'content="cdfsl-tf"' not in page.read_bytes():
        raise UserError(f"{page} exists and is not a report. Choose another --output.")

    # Names are users' text, in which a dollar sign is not mathematics.
    # scikit-learn's threads spin while they wait, which takes minutes beside a training run.
    with matplotlib.rc_context({"text.parse_math": False}), threadpoolctl.threadpool_limits(1):
        overview = {
            "curves": _picture(charts.learning_curves(results), output / "curves.png"),
            "domains": _picture(charts.accuracy_by_domain(results), output / "domains.png"),
            "dimensions": _picture(
                charts.accuracy_by_dimension(results), output / "dimensions.png"
            ),
            "paired": _picture(charts.paired_differences(results), output / "paired.png"),
        }
        details = {
            name: _details(path.parent, results[name], output / f"run{i}", locations)
            for i, (name, path) in enumerate(found.items(), 1)
            if path.name == "metrics.json" and (path.parent / "run.json").exists()
        }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    html = templates.get_template("page.html").render(
        results=results, overview=overview, details=details, tables=tables, metrics=metrics
    )
    with files.replacing(page) as file:
        file.write(html.encode())
    return page


def _details(
    folder: Path, result: dict[str, Any], stem: Path, locations: dict[str, Any]
) -> dict[str, Any]:
    """What needs the run's model and data. Files are written as `stem`-something."""
    record, model = workdir.read_record(folder), models.load(folder)
    config = dataclasses.replace(record.config, **locations)
    images = open_dataset(config, record.dataset).split(result["split"])
    domains, shapes = exams.scored_domains(config, images), exams.task_shapes(config)
    seen = {name: name in record.seen_domains for name in domains}
    shown = [*[x for x in seen if seen[x]][:1], *[x for x in seen if not seen[x]][:4]]
    largest = max(shapes, key=lambda shape: shape.way * shape.shot)
    tasks = samples.example_tasks(model, images, largest, {name: seen[name] for name in shown})
    details: dict[str, Any] = {"tasks": _picture(tasks, Path(f"{stem}-tasks.png"))}

    if isinstance(model, Erm):
        samplers = [TaskSampler(images, shape, domains, dataset_labels=True) for shape in shapes]
        details |= _adaptation(model, samplers, samplers[shapes.index(largest)], stem)

    stage = models.load(folder / "embedder") if record.embedder else model
    if isinstance(stage, Diva):
        drawn = _RECONSTRUCTED if set(_RECONSTRUCTED) <= set(seen) else shown[:2]
        grid = samples.reconstructions(stage, images, drawn)
        details["reconstructions"] = _picture(grid, Path(f"{stem}-reconstructions.png"))
        trained = [x for x in (record.embedder or record).trained_domains if x in seen]
        if len(trained) > 1:
            details["probes"] = probes.probe_latents(stage, images, trained)
    if "probes" in details:
        files.write_json(Path(f"{stem}-probes.json"), details["probes"])
    return details


def _adaptation(
    model: Erm, samplers: Sequence[TaskSampler], largest: TaskSampler, stem: Path
) -> dict[str, Any]:
    figures, details = {"features": adaptation.feature_map(model, largest)}, {}
    if model.needs_labels or model.adapts_unlabelled:
        figures["support"] = adaptation.support_size_curve(model, largest)
    if isinstance(model, Contextual):
        vectors, coordinates = adaptation.representations(model, samplers)
        if coordinates:
            figures["maps"] = adaptation.representation_map(vectors, coordinates)
            details["probes"] = adaptation.probe_maps(vectors, coordinates)
    return {**details, **{k: _picture(x, Path(f"{stem}-{k}.png")) for k, x in figures.items()}}


def _picture(figure: Figure | None, path: Path) -> str | None:
    """Saves the figure, and returns it as a data URL."""
    if figure is None:
        return None
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    with files.replacing(path) as file:
        file.write(buffer.getvalue())
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"

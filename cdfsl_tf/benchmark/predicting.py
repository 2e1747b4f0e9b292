"""Timings of the built-in models on files, from Python and from the command line."""

import functools
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from cdfsl_tf.benchmark.interfaces import Reading, seconds_of
from cdfsl_tf.prediction.predictor import Predictor

_DISTINCT = 200


def _drawings(folder: Path, count: int, sides: tuple[int, int], suffix: str) -> Path:
    """Scribbles whose width and height lie between `sides`. Most are links to the first ones."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(count)
    for i in range(count):
        path = folder / f"{i}.{suffix}"
        if i >= _DISTINCT:
            path.hardlink_to(folder / f"{i % _DISTINCT}.{suffix}")
            continue
        size = rng.integers(*sides, 2, endpoint=True)
        image = Image.new("L" if suffix == "png" else "RGB", tuple(size), "white")
        points = rng.uniform(0.2, 0.8, (6, 2)) * size
        ImageDraw.Draw(image).line(points.ravel().tolist(), "black", int(size[0] // 30))
        image.save(path)
    return folder


def built_in(model: str, predict_command: Sequence[str]) -> list[Reading]:
    with tempfile.TemporaryDirectory() as folder:
        return list(_readings(model, predict_command, Path(folder)))


def _readings(model: str, predict_command: Sequence[str], root: Path) -> Iterator[Reading]:
    for label in range(20):
        _drawings(root / "examples" / str(label), 1, (90 + label,) * 2, "png")
    small, mixed = (10_000, 2000) if model == "characters" else (100, 100)
    folders = {
        "105×105 PNGs": _drawings(root / "small", small, (105, 105), "png"),
        "JPEGs of 50 to 150 pixels": _drawings(root / "mixed", mixed, (50, 150), "jpg"),
        "9-megapixel JPEGs": _drawings(root / "large", 20, (3000, 3000), "jpg"),
    }
    predictor = Predictor(model).adapt(root / "examples")
    for what, folder in folders.items():
        rate = len(list(folder.iterdir())) / seconds_of(predictor.predict, folder)
        yield f"{model}: Python, {what}", rate, "files/s"
    one = seconds_of(predictor.predict, root / "small/0.png", repeats=9)
    yield f"{model}: Python, one file", 1000 * one, "ms"

    predictor.export(root / "exported")
    exported = tf.saved_model.load(str(root / "exported"))
    files = tf.constant([path.read_bytes() for path in (root / "small").iterdir()][:1000])
    serve = functools.partial(exported.signatures["predict"], files=files)
    yield f"{model}: SavedModel, 105×105 PNGs", len(files) / seconds_of(serve, repeats=2), "files/s"

    sizes = {"one file": root / "small/0.png"}
    if model == "characters":
        sizes["100,000 PNGs"] = _drawings(root / "many", 100_000, (105, 105), "png")
    for what, images in sizes.items():
        flags = [f"--model={model}", f"--support={root / 'examples'}", f"--images={images}"]
        run = functools.partial(subprocess.run, check=True, capture_output=True)
        yield f"{model}: whole command, {what}", seconds_of(run, [*predict_command, *flags]), "s"

"""Scores the built-in models on files as users have them, for docs/own_images.md.

  python docs/measure_builtin.py ARCHIVES docs/results/builtin.json [validation]

ARCHIVES is a folder with Omniglot's two archives and tiny-imagenet-200.zip.
"""

import io
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from cdfsl_tf import files, metrics, runtime
from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.evaluation import Embedder, Evaluator
from cdfsl_tf.methods.base import Method
from cdfsl_tf.prediction import builtin, inputs
from cdfsl_tf.prediction.served import Served
from tfds_builders.corrupted_omniglot import omniglot

RNG = np.random.default_rng(0)
TASKS = 1000


def as_jpeg(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=5)
    return Image.open(file)


def ruled(image: Image.Image) -> Image.Image:
    image = image.copy()
    for row in range(RNG.integers(35), image.height, 35):
        ImageDraw.Draw(image).line((0, row, image.width, row), 110, 1)
    return image


def noisy(image: Image.Image) -> Image.Image:
    pixels = 40 + 0.7 * np.asarray(image) + RNG.normal(0, 50, image.size)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def with_margins(image: Image.Image) -> Image.Image:
    return ImageOps.expand(image, tuple(RNG.integers(0, 100, 4).tolist()), 255)


# Training had nothing like the last four.
TREATMENTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "the raw 105×105 files": lambda image: image,
    "light on dark": ImageOps.invert,
    "32×32": lambda image: image.resize((32, 32)),
    "cropped to the ink": lambda image: image.crop(ImageOps.invert(image).getbbox()),
    "uneven margins of up to 100 pixels": with_margins,
    "JPEG of quality 5": as_jpeg,
    "out of focus (σ = 3 pixels)": lambda image: image.filter(ImageFilter.GaussianBlur(3)),
    "Gaussian noise (σ = 50 levels)": noisy,
    "ruled paper": ruled,
}


def score(method: Method, images: ImageSet, shot: int = 1) -> dict[str, Any]:
    sampler = TaskSampler(images, TaskShape(20, shot, 5), images.domain_names)
    scores = Evaluator(method, exams.random_tasks(sampler, TASKS))()
    return metrics.summarise(scores, images.domain_names)


def read(method: Method, served: Served, pictures: Sequence[Any], names: Sequence[str]) -> ImageSet:
    """The pictures as `Predictor` reads and embeds them."""
    pixels = np.concatenate([x for _, x in inputs.in_batches(served, pictures, np.asarray)])
    classes, labels = np.unique(names, return_inverse=True)
    info = DatasetInfo("files", served.image_shape, tuple(classes), {"domain": ("all",)})
    rows = np.arange(len(labels))
    embeddings = Embedder(method.embedder, served.image_shape)(pixels, rows)
    return ImageSet(info, "test", pixels, labels, 0 * rows, rows, embeddings)


def characters(archives: Path, split: str) -> dict[str, Any]:
    method, splits = builtin.characters(), omniglot.class_splits()
    whole = score(method, Dataset("corrupted_omniglot", manual_dir=str(archives)).split(split))
    found = {"Corrupted-Omniglot, mean of the 16 domains": whole["seen"]}
    worst = min(whole["domains"], key=lambda name: whole["domains"][name]["accuracy"])
    found[f"its worst domain, `{worst}`"] = whole["domains"][worst]
    drawings, names, served = [], [], Served.of(method)
    for archive in omniglot.CONTENT_SHA256:
        with zipfile.ZipFile(archives / archive) as members:
            for member in sorted(members.namelist()):
                name = "/".join(member.split("/")[-3:-1])
                if member.endswith(".png") and splits[name] == split:
                    drawings.append(Image.open(members.open(member)).convert("L"))
                    names.append(name)
    for text, treat in TREATMENTS.items():
        found[text] = score(method, read(method, served, [*map(treat, drawings)], names))["seen"]
    return found


def photos(archives: Path) -> dict[str, Any]:
    """Fifteen training images of every fourth class."""
    with zipfile.ZipFile(archives / "tiny-imagenet-200.zip") as members:
        root = "tiny-imagenet-200"
        classes = sorted(members.read(f"{root}/wnids.txt").decode().split())[::4]
        paths = [f"{root}/train/{x}/images/{x}_{i}.JPEG" for x in classes for i in range(15)]
        pictures = [Image.open(members.open(path)).convert("RGB") for path in paths]
    method = builtin.photos()
    images = read(method, Served.of(method), pictures, np.repeat(classes, 15).tolist())
    return {f"Tiny ImageNet, {x}-shot": score(method, images, x)["seen"] for x in (1, 5)}


def main(archives: str, output: str, split: str = "test") -> None:
    runtime.share_cores(runtime.cores())
    found = {"characters": characters(Path(archives), split)}
    if split == "test":
        found["photos"] = photos(Path(archives))
    about = {"split": split, "commit": runtime.commit(), "hardware": runtime.hardware()}
    files.write_json(Path(output), {**about, "models": found})


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Tiny ImageNet's classes, and its photographs as read from the source archive."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfds_builders import archives

TRAINING_PER_CLASS = 500
VALIDATION_PER_CLASS = 50
# A training image's id is 500 × its class + its number. Validation images follow from here.
FIRST_VALIDATION_ID = 100_000


class Photo(NamedTuple):
    label: int
    jpeg: bytes


def class_names() -> list[str]:
    """The WordNet ids of the 200 classes, sorted."""
    return Path(__file__).with_name("classes.tsv").read_text("ascii").split()


def read(source: archives.Source, classes: Sequence[str], per_class: int) -> dict[int, Photo]:
    """By source id: each class's first `per_class` training images, and the validation images."""
    members = {path.name: data for path, data in source.zip_members((".JPEG", "annotations.txt"))}
    wanted = {
        label * TRAINING_PER_CLASS + number: (f"{name}_{number}.JPEG", label)
        for label, name in enumerate(classes)
        for number in range(per_class)
    }
    rows = members.get("val_annotations.txt", b"").decode("ascii", "replace").splitlines()
    annotated = {cells[0]: cells[1] for cells in map(str.split, rows) if len(cells) > 1}
    names = [f"val_{number}.JPEG" for number in range(VALIDATION_PER_CLASS * len(classes))]
    if sorted(annotated.get(x, "") for x in names) != sorted([*classes] * VALIDATION_PER_CLASS):
        raise source.refusal(
            f"its val_annotations.txt does not list {VALIDATION_PER_CLASS} images of each class"
        )
    for number, name in enumerate(names):
        wanted[FIRST_VALIDATION_ID + number] = name, classes.index(annotated[name])
    if missing := [name for name, _ in wanted.values() if name not in members]:
        raise source.refusal(
            f"it lacks {len(missing):,} images, such as {missing[0]} (an archive with only the "
            "first 175 training images of each class builds as rotated_tiny_imagenet_c_subset)"
        )
    return {key: Photo(label, members[name]) for key, (name, label) in wanted.items()}


def digest(photos: Iterable[Photo]) -> str:
    """Of the labels and image files, which repacking an archive does not change."""
    content = hashlib.sha256()
    for photo in photos:
        content.update(b"%d " % photo.label + photo.jpeg)
    return content.hexdigest()


def decode(source: archives.Source, photo: Photo) -> np.ndarray:
    """uint8 `[64, 64, 3]`."""
    try:
        image = Image.open(io.BytesIO(photo.jpeg), formats=["JPEG"])
        if image.size != (64, 64):
            raise source.refusal(f"one of its images is {image.width}x{image.height}, not 64x64")
        return np.asarray(image.convert("RGB"))
    except OSError, Image.DecompressionBombError:
        raise source.refusal("one of its images is not a readable JPEG file") from None

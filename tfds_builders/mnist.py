"""Reads MNIST's idx files."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping

import numpy as np

from tfds_builders import archives

CLASSES = tuple("0123456789")

# Of the decompressed files, so that a recompressed copy is accepted.
CONTENT_SHA256 = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_MAX_BYTES = 2**26


def read(source: archives.Source) -> np.ndarray:
    """uint8 images `[n, 28, 28]` or labels `[n]`."""
    try:
        with gzip.open(source.path) as file:
            content = file.read(_MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise source.refusal(f"it is truncated or not a gzip file ({error})") from None
    name = source.archive.filename.removesuffix("-ubyte.gz")
    if hashlib.sha256(content).hexdigest() != CONTENT_SHA256[name]:
        raise source.refusal("its content is not MNIST's")
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def read_all(sources: Mapping[str, archives.Source]) -> tuple[np.ndarray, np.ndarray]:
    """All 70,000 images and their labels, the test set last. An image's place is its source id."""
    images, labels = (
        np.concatenate([read(sources[f"{part}-{kind}-ubyte.gz"]) for part in ("train", "t10k")])
        for kind in ("images-idx3", "labels-idx1")
    )
    return images, labels


def split_ids(training: int) -> dict[str, np.ndarray]:
    """The source ids of each split, when so many of the first 60,000 are for training."""
    parts = np.split(np.arange(70_000), [training, 60_000])
    return dict(zip(("train", "validation", "test"), parts, strict=True))

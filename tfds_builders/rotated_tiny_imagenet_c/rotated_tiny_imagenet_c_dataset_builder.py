"""The TFDS builder of `rotated_tiny_imagenet_c`."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, spreading
from tfds_builders.corruptions import geometry, imagenet_c
from tfds_builders.rotated_tiny_imagenet_c import tiny_imagenet
from tfds_builders.rotated_tiny_imagenet_c.tiny_imagenet import Photo

ANGLES, TEST_ANGLES = (10, 20, 30, 40), (20, 40)
DIMENSIONS = {
    "angle": tuple(map(str, ANGLES)),
    "corruption": imagenet_c.NAMES,
    "severity": tuple(map(str, imagenet_c.SEVERITIES)),
}
TRAINING_COPIES = 4
# Five support images and five queries.
LEAST_PER_CELL = 10

_CELLS = list(itertools.product(*DIMENSIONS.values()))
_TESTED = np.array([int(angle) in TEST_ANGLES for angle, *_ in _CELLS])


class Builder(base.DomainBuilder):
    """Fold 0 holds out the test angles, which are the only ones in the test split."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    FOLDS = (tuple("/".join(cell) for cell in itertools.compress(_CELLS, _TESTED)),)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._domain_info((64, 64, 3), tiny_imagenet.class_names(), DIMENSIONS)

    def _read(self, source: archives.Source) -> dict[int, Photo]:
        classes = tiny_imagenet.class_names()
        return tiny_imagenet.read(source, classes, tiny_imagenet.TRAINING_PER_CLASS)

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        (source,) = sources.values()
        photos = self._read(source)

        def paint(ids: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
            return _paint(
                np.stack([tiny_imagenet.decode(source, photos[x]) for x in ids]), ids, cells
            )

        splits = {}
        for name, ids in split_ids(photos).items():
            labels = np.array([photos[x].label for x in ids])
            used = _TESTED if name == "test" else ~_TESTED
            copies = math.ceil(LEAST_PER_CELL * used.sum() / np.bincount(labels).min())
            copies = max(copies, TRAINING_COPIES) if name == "train" else copies
            sizes = spreading.equal_sizes(copies * len(ids), used)
            splits[name] = spreading.spread_split(ids, labels, DIMENSIONS, sizes, paint)
        return splits


def split_ids(photos: Mapping[int, Photo]) -> dict[str, np.ndarray]:
    """Tiny ImageNet's validation images are the test split; the last tenth of a class validates.

    A training image is left out if its file repeats a test image or an earlier training image.
    """
    test = [key for key in photos if key >= tiny_imagenet.FIRST_VALIDATION_ID]
    by_class: dict[int, list[int]] = {}
    taken = {photos[key].jpeg for key in test}
    for key, photo in photos.items():
        if photo.jpeg not in taken:
            taken.add(photo.jpeg)
            by_class.setdefault(photo.label, []).append(key)
    held = max(map(len, by_class.values())) // 10
    return {
        "train": np.concatenate([keys[:-held] for keys in by_class.values()]),
        "validation": np.concatenate([keys[-held:] for keys in by_class.values()]),
        "test": np.array(test),
    }


def _paint(images: np.ndarray, ids: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
    angles = np.take(ANGLES, cells["angle"])
    kinds = itertools.product(enumerate(imagenet_c.NAMES), enumerate(imagenet_c.SEVERITIES))
    for (i, name), (j, severity) in kinds:
        if (rows := (cells["corruption"] == i) & (cells["severity"] == j)).any():
            keys = 360 * ids[rows] + angles[rows]
            images[rows] = imagenet_c.corrupt(images[rows], name, severity, keys)
    return geometry.turn_pixels(np.stack([imagenet_c.as_published(x) for x in images]), angles)

"""The TFDS builder of `rotated_mnist`."""

from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, mnist, spreading
from tfds_builders.corruptions import geometry

ANGLES = np.arange(0, 360, 5)
DIMENSIONS = {"angle": [str(angle) for angle in ANGLES]}
# At how many angles each image appears. A test angle then has over 100 images of each digit.
COPIES = {"train": 12, "validation": 6, "test": 9}
# The authors' images per training angle, in each third of the circle: three copies in all.
SKEWED_SIZES = (135, 1350, 12_015)


class Builder(base.DomainBuilder):
    """54,000 / 6,000 / 10,000 digits. Fold 0 holds out the angles that have no training images."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    LIGHT_INK = True
    BUILDER_CONFIGS = [
        tfds.core.BuilderConfig("uniform", description="Equally many images at 0°, 5°, …, 350°."),
        tfds.core.BuilderConfig("skewed", description="135 to 12,015 images at 0°, 10°, …, 350°."),
    ]

    def folds(self) -> tuple[tuple[str, ...], ...]:
        return (tuple(map(str, ANGLES[~self._trained()])),)

    def _trained(self) -> np.ndarray:
        return ANGLES % 10 == 0 if self.builder_config.name == "skewed" else ANGLES <= 350

    def _info(self) -> tfds.core.DatasetInfo:
        return self._domain_info((28, 28, 1), mnist.CLASSES, DIMENSIONS)

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        images, labels = mnist.read_all(sources)

        def paint(ids: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
            return geometry.turn_pixels(images[ids], ANGLES[cells["angle"]])[..., None]

        splits = {}
        for name, ids in mnist.split_ids(training=54_000).items():
            used = self._trained() | (name == "test")
            sizes = spreading.equal_sizes(COPIES[name] * len(ids), used)
            if (name, self.builder_config.name) == ("train", "skewed"):
                sizes = used * np.take(SKEWED_SIZES, ANGLES // 120)
            splits[name] = spreading.spread_split(ids, labels[ids], DIMENSIONS, sizes, paint)
        return splits

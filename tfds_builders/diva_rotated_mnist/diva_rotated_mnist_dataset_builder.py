"""The TFDS builder of `diva_rotated_mnist`."""

from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, mnist
from tfds_builders.corruptions import geometry

ANGLES = (0, 15, 30, 45, 60, 75)
IMAGES_PER_DIGIT = 100


class Builder(base.DomainBuilder):
    """1,000 digits at six angles. Fold i holds out the i-th angle."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    LIGHT_INK = True
    FOLDS = tuple((str(angle),) for angle in ANGLES)

    def _info(self) -> tfds.core.DatasetInfo:
        return self._domain_info(
            (28, 28, 1),
            classes=mnist.CLASSES,
            domains={"angle": [str(angle) for angle in ANGLES]},
            homepage="https://github.com/AMLab-Amsterdam/DIVA",
        )

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        images = mnist.read(sources["train-images-idx3-ubyte.gz"])
        labels = mnist.read(sources["train-labels-idx1-ubyte.gz"])
        chosen = np.concatenate([np.flatnonzero(labels == x)[:IMAGES_PER_DIGIT] for x in range(10)])

        def render(indices: np.ndarray) -> base.Examples:
            source_ids, angles = chosen[indices // len(ANGLES)], indices % len(ANGLES)
            pixels = geometry.turn_pixels(images[source_ids], np.take(ANGLES, angles))[..., None]
            return base.Examples(pixels, labels[source_ids], {"angle": angles}, source_ids)

        split = base.Split(len(chosen) * len(ANGLES), render)
        return dict.fromkeys(("train", "validation", "test"), split)

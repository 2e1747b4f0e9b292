"""The TFDS builder of `affnist`."""

from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, mnist, spreading
from tfds_builders.affnist.transforms import DIMENSIONS, SIZE, transform

# In how many of the 512 domains each digit appears. A test domain has over 60 of each class.
COPIES = {"train": 16, "validation": 8, "test": 36}


class Builder(base.DomainBuilder):
    """50,000 / 10,000 / 10,000 digits. No domain is held out."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    LIGHT_INK = True

    def _info(self) -> tfds.core.DatasetInfo:
        return self._domain_info(
            (SIZE, SIZE, 1),
            classes=mnist.CLASSES,
            domains=DIMENSIONS,
            homepage="https://www.cs.toronto.edu/~tijmen/affNIST/",
        )

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        images, labels = mnist.read_all(sources)

        def paint(ids: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
            return transform(images[ids], ids, cells)[..., None]

        splits, everywhere = {}, np.ones([len(names) for names in DIMENSIONS.values()], bool)
        for name, ids in mnist.split_ids(training=50_000).items():
            sizes = spreading.equal_sizes(COPIES[name] * len(ids), everywhere)
            splits[name] = spreading.spread_split(ids, labels[ids], DIMENSIONS, sizes, paint)
        return splits

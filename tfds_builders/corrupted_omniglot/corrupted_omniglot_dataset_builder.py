"""The TFDS builder of `corrupted_omniglot`."""

from collections.abc import Mapping

import tensorflow_datasets as tfds

from tfds_builders import archives, base, characters
from tfds_builders.corrupted_omniglot import omniglot


class Builder(base.DomainBuilder):
    """Omniglot's 32,460 drawings, each under the 16 corruptions of MNIST-C."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    LIGHT_INK = True
    FOLDS = characters.FOLDS

    def _info(self) -> tfds.core.DatasetInfo:
        return self._domain_info(
            characters.IMAGE_SHAPE,
            classes=list(omniglot.class_splits()),
            domains=characters.DIMENSIONS,
            homepage="https://github.com/brendenlake/omniglot",
        )

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        drawings = omniglot.read_drawings(sources.values())
        return characters.corrupted_splits(drawings, list(omniglot.class_splits().values()))

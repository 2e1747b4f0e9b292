"""The TFDS builder of `corrupted_glyphs`."""

from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, characters
from tfds_builders.corrupted_glyphs import alphabets, writers

ALPHABET_SPLITS = ("train",) * 50 + ("validation",) * 5 + ("test",) * 10
CHARACTERS_PER_ALPHABET = 20
WRITERS = 10


def draw_alphabet(index: int) -> np.ndarray:
    """The clean drawings of one alphabet: uint8 `[characters, writers, 28, 28]`."""
    # NumPy freezes the streams of RandomState across its releases, but not those of Generator.
    rng = np.random.RandomState(index)
    alphabet = alphabets.invent(CHARACTERS_PER_ALPHABET, rng)
    return np.array([writers.write(character, WRITERS, rng) for character in alphabet])


class Builder(base.DomainBuilder):
    """Generated alphabets, each drawing under the 16 corruptions of MNIST-C."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    LIGHT_INK = True
    FOLDS = characters.FOLDS

    def _info(self) -> tfds.core.DatasetInfo:
        classes = [
            f"alphabet{alphabet + 1:02d}/character{character + 1:02d}"
            for alphabet in range(len(ALPHABET_SPLITS))
            for character in range(CHARACTERS_PER_ALPHABET)
        ]
        return self._domain_info(characters.IMAGE_SHAPE, classes, characters.DIMENSIONS)

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        drawings = np.concatenate([draw_alphabet(index) for index in range(len(ALPHABET_SPLITS))])
        class_splits = [split for split in ALPHABET_SPLITS for _ in range(CHARACTERS_PER_ALPHABET)]
        return characters.corrupted_splits(drawings, class_splits)

"""Our corruptions as further domain dimensions of a user's clean images."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfds_builders import characters, corruptions
from tfds_builders.corruptions import imagenet_c


class Recipe(NamedTuple):
    """`apply` maps uint8 images, one of the `cells` and the images' noise keys to new images."""

    image_shape: tuple[int, int, int] | None
    dimensions: Mapping[str, Sequence[str]]
    cells: Sequence[tuple[str, ...]]
    apply: Callable[[np.ndarray, tuple[str, ...], np.ndarray], np.ndarray]


def _characters(images: np.ndarray, cell: tuple[str, ...], keys: np.ndarray) -> np.ndarray:
    # The corruptions expect light ink, so dark ink is inverted for them and back again.
    flip = np.where(np.median(images, (1, 2)) > 127, 255, 0).astype(np.uint8)[..., None]
    return (corruptions.corrupt(images[..., 0] ^ flip, cell[0], keys) ^ flip)[..., None]


def _photos(images: np.ndarray, cell: tuple[str, ...], keys: np.ndarray) -> np.ndarray:
    name, severity = cell
    return images if name == "identity" else imagenet_c.corrupt(images, name, int(severity), keys)


_SEVERITIES = tuple(map(str, imagenet_c.SEVERITIES))
RECIPES = {
    "none": Recipe(None, {}, [()], lambda images, cell, keys: images),
    "characters": Recipe(
        characters.IMAGE_SHAPE,
        characters.DIMENSIONS,
        [(name,) for name in corruptions.DOMAINS],
        _characters,
    ),
    "photos": Recipe(
        (imagenet_c.SIZE, imagenet_c.SIZE, 3),
        {"corruption": ("identity", *imagenet_c.NAMES), "severity": _SEVERITIES},
        [("identity", "1"), *itertools.product(imagenet_c.NAMES, _SEVERITIES)],
        _photos,
    ),
}

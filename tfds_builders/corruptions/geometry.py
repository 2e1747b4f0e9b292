"""Affine warps about the image's centre."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import sparse


class Affine(NamedTuple):
    """The output at p = (column, row) is the input at centre + matrix (p - centre) + offset."""

    matrix: tuple[tuple[float, float], tuple[float, float]]
    offset: tuple[float, float] = (0, 0)


def rotation(angle: float) -> Affine:
    """Turns the picture counter-clockwise by `angle` radians."""
    return Affine(((math.cos(angle), -math.sin(angle)), (math.sin(angle), math.cos(angle))))


def shear(angle: float) -> Affine:
    """A horizontal shear in the older convention of scikit-image, which also stretches rows."""
    return Affine(((1, -math.sin(angle)), (0, math.cos(angle))))


def zoom(factor: float) -> Affine:
    """Makes the picture `factor` times as large."""
    return Affine(((1 / factor, 0), (0, 1 / factor)))


def shift(columns: float, rows: float) -> Affine:
    """Moves the picture right and down."""
    return Affine(((1, 0), (0, 1)), (-columns, -rows))


def warp(x: np.ndarray, affine: Affine) -> np.ndarray:
    """Resamples float images `[n, H, W]` bilinearly, reading zero outside them."""
    count, height, width = x.shape
    pixels = x.reshape(count, height * width).T
    return (_resampler(affine, height, width) @ pixels).T.reshape(x.shape)


def turn_pixels(images: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Turns each uint8 image counter-clockwise: nearest neighbour, with black corners."""
    turned = [
        Image.fromarray(image).rotate(angle, Image.Resampling.NEAREST)
        for image, angle in zip(images, degrees.tolist(), strict=True)
    ]
    return np.stack([np.asarray(image) for image in turned])


@functools.lru_cache(maxsize=128)
def _resampler(affine: Affine, height: int, width: int) -> sparse.csr_array:
    """The warp as a matrix on flattened images, with up to four weights a row."""
    size = height * width
    outputs = np.arange(size)
    centre = (np.array([width, height]) - 1) / 2
    points = np.stack([outputs % width, outputs // width], axis=1)
    sources = centre + (points - centre) @ np.transpose(affine.matrix) + affine.offset

    matrix = sparse.csr_array((size, size))
    for corner in itertools.product((0, 1), repeat=2):
        neighbours = np.floor(sources).astype(int) + corner
        weights = np.prod(1 - np.abs(sources - neighbours), axis=1)
        inside = np.all((neighbours >= 0) & (neighbours < (width, height)), axis=1)
        inputs = neighbours[inside] @ (1, width)
        matrix += sparse.csr_array((weights[inside], (outputs[inside], inputs)), (size, size))
    return matrix.astype(np.float32)

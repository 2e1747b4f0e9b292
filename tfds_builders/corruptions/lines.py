"""The lines that MNIST-C draws over a 28x28 image. There are few, so all are drawn once."""

import functools
import itertools
import math

import numpy as np

_ROWS, _COLUMNS = np.ogrid[:28, :28]

Point = tuple[float, float]


def segment(start: Point, end: Point) -> np.ndarray:
    """A soft line `[28, 28]` between two (column, row) points, given from left to right."""
    (c0, r0), (c1, r1) = start, end
    distance = np.abs(_ROWS - r0 - (_COLUMNS - c0) * (r1 - r0) / (c1 - c0))
    ink = 1 + np.log(np.maximum(1 - distance / 2.3, 1 / math.e))
    return ink * ((math.floor(c0) <= _COLUMNS) & (math.ceil(c1) > _COLUMNS))


@functools.cache
def dotted_lines() -> np.ndarray:
    """Every dotted line, float32 `[27, 27, 28, 28]`, by its left row and its right row."""
    solid = [[segment((0, left), (27, right)) for right in range(27)] for left in range(27)]
    return (np.array(solid) * (_COLUMNS % 4 >= 2)).astype(np.float32)


@functools.cache
def zigzags() -> np.ndarray:
    """Every zigzag, float32 `[27, 10, 28, 28]`, by its first row and its drop (-5 to 4) + 5."""
    table = [[_zigzag(row, drop) for drop in range(-5, 5)] for row in range(27)]
    return np.array(table, np.float32)


def _zigzag(row: int, drop: int) -> np.ndarray:
    angle = math.atan(drop / 23)
    cos, sin = math.cos(angle), math.sin(angle)
    length = 23 / cos
    teeth = [(0, 0), (2, 2), (6, -2), (10, 2), (14, -2), (18, 2), (22, -2)]
    vertices = [
        (2 + u * cos - v * sin, row + u * sin + v * cos)
        for u, v in [*teeth, (length, -1 / (length - 20))]
    ]
    return np.sum([segment(start, end) for start, end in itertools.pairwise(vertices)], axis=0)

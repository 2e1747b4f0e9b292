"""affNIST's transforms: rotation, shear, stretch and translation, drawn within a domain's bins."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from tfds_builders.noise import Noise

SIZE = 40
_STRETCHES = ("0.8..0.9", "0.9..1.0", "1.0..1.1", "1.1..1.2")
_QUADRANTS = {"up_left": (-1, -1), "up_right": (1, -1), "down_left": (-1, 1), "down_right": (1, 1)}
DIMENSIONS = {
    "rotation": tuple(f"{low}..{low + 5}" for low in range(-20, 20, 5)),
    "stretch_x": _STRETCHES,
    "stretch_y": _STRETCHES,
    "translation": tuple(_QUADRANTS),
}


def transform(digits: np.ndarray, ids: np.ndarray, cells: Mapping[str, np.ndarray]) -> np.ndarray:
    """uint8 `[n, 40, 40]` from `digits` `[n, 28, 28]`. The draws follow from the id and cell."""
    grid = [len(names) for names in DIMENSIONS.values()]
    keys = ids * np.prod(grid) + np.ravel_multi_index([cells[name] for name in DIMENSIONS], grid)
    noise = Noise(keys, "affnist")
    matrices = linear_maps(cells, noise)
    signs = np.array(list(_QUADRANTS.values()))[cells["translation"]]
    shifts = signs * noise.uniform(2)

    # Points are (x, y) from the centre of the image, with y downwards.
    canvases = np.empty((len(digits), SIZE, SIZE), np.float32)
    inverses = np.linalg.inv(matrices)
    # Interpolation spreads a pixel's ink up to one pixel further along each of its own axes.
    limits = SIZE / 2 - np.abs(matrices).sum(2)
    for i, digit in enumerate(digits):
        ink = matrices[i] @ (np.array(digit.nonzero())[::-1] - 13.5)
        room = np.maximum(0, limits[i] - (signs[i, :, None] * ink).max(1))
        canvases[i] = warp(digit, inverses[i], shifts[i] * room)
    return np.rint(canvases).astype(np.uint8)


def linear_maps(cells: Mapping[str, np.ndarray], noise: Noise) -> np.ndarray:
    """`[n, 2, 2]`: a counter-clockwise rotation, then a shear, then a stretch along each axis."""
    turn, shear, wide, tall = noise.uniform(4).T.astype(np.float64)
    angle = np.radians(-20 + 5 * (cells["rotation"] + turn))
    matrices = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    matrices[1] += (0.4 * shear - 0.2) * matrices[0]
    matrices[0] *= 0.8 + 0.1 * (cells["stretch_x"] + wide)
    matrices[1] *= 0.8 + 0.1 * (cells["stretch_y"] + tall)
    return np.moveaxis(matrices, -1, 0)


def warp(digit: np.ndarray, inverse: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The canvas whose point p shows the digit's point `inverse` (p − `shift`), bilinearly."""
    # Pillow repeats the edge pixels over their outer halves, so the digit gets a black rim.
    padded = np.zeros((30, 30), np.float32)
    padded[1:-1, 1:-1] = digit
    (a, b), (c, d) = inverse
    x, y = 15 - inverse @ (SIZE / 2 + shift)
    canvas = Image.fromarray(padded).transform(
        (SIZE, SIZE), Image.Transform.AFFINE, (a, b, x, c, d, y), Image.Resampling.BILINEAR
    )
    return np.asarray(canvas)

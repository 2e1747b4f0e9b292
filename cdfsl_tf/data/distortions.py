"""Small changes of shape and pen to square drawings, light on dark, drawn afresh for each."""

import functools
from collections.abc import Collection

import numpy as np
from scipy import ndimage

from tfds_builders.noise import Noise

STEPS = ("rotate", "stretch", "shear", "bend", "crop", "pen")


def distorted(images: np.ndarray, noise: Noise, steps: Collection[str]) -> np.ndarray:
    """uint8 `[n, S, S]` after those of `STEPS` that are given."""
    size = images.shape[1]
    pixels, controls = _grids(size)

    def amount(step: str, deviation: float, *shape: int) -> np.ndarray:
        return noise.normal(*shape) * np.float32(deviation * (step in steps))

    angle, slant = amount("rotate", 0.13), amount("shear", 0.1)
    linear = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle) + slant, np.cos(angle)], 1)
    linear = linear.reshape(-1, 2, 2) * np.exp(amount("stretch", 0.07, 2, 1))
    places = linear.reshape(-1, 2) @ pixels + amount("bend", 0.6, 32).reshape(-1, 16) @ controls
    places = places.reshape(len(images), 2, -1)

    # One in eight is cropped close to its ink, as users' files often are.
    cropped, fill = noise.uniform() < 0.125 * ("crop" in steps), 0.8 + 0.2 * noise.uniform(1, 1)
    inked = np.stack([images[cropped].max(axis) > 64 for axis in (2, 1)], 1)
    before, after = (x.argmax(2, keepdims=True) for x in (inked, inked[..., ::-1]))
    span = (size - before - after).max(1, keepdims=True)
    places[cropped] = places[cropped] * span / (size * fill[cropped]) + (before - after) / 2
    x = _sampled(images, places + np.float32((size - 1) / 2))

    # A broader pen spreads the ink. A finer one keeps only the middle of each stroke.
    pen = np.clip(amount("pen", 0.35, 1, 1), -0.6, 1)
    spread = np.maximum(x, np.roll(x, 1, 1))
    spread = np.maximum(spread, np.roll(spread, 1, 2))
    x += np.abs(pen) * (np.where(pen > 0, spread, x * x * x / 255**2) - x)
    return np.rint(x).astype(np.uint8)


@functools.cache
def _grids(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's place from the centre, and its weights on a 4×4 grid of control points."""
    pixels = np.indices((size, size), np.float32).reshape(2, -1) - (size - 1) / 2
    corners = np.eye(16, dtype=np.float32).reshape(16, 4, 4)
    return pixels, ndimage.zoom(corners, (1, size / 4, size / 4)).reshape(16, -1)


def _sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each image read bilinearly at its own (row, column) `places` `[n, 2, pixels]`, 0 outside."""
    size = images.shape[1]
    side, padded = size + 3, np.pad(images, [(0, 0), (1, 2), (1, 2)]).astype(np.float32).ravel()
    places = np.clip(places + 1, 0, size + 1)
    corner = np.floor(places)
    down, right = np.moveaxis(places - corner, 1, 0)
    at = (corner[:, 0] * side + corner[:, 1]).astype(np.intp)
    at += np.arange(len(images))[:, None] * side**2
    a, b, c, d = (padded[offset:].take(at) for offset in (0, 1, side, side + 1))
    top = a + right * (b - a)
    return (top + down * (c + right * (d - c) - top)).reshape(images.shape)

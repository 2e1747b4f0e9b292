"""Plasma fractals (diamond-square on a torus), the haze of the fog corruption."""

import numpy as np

from tfds_builders.noise import Noise


def refine(grid: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    """One diamond-square level on tori: `[h, w, n]` becomes `[2h, 2w, n]`.

    `jitter` `[3, h, w, n]` is added to the new points: the squares' centres, the midpoints of
    their top edges and the midpoints of their left edges.
    """
    across = grid + np.roll(grid, -1, axis=1)
    down = grid + np.roll(grid, -1, axis=0)
    centres = (across + np.roll(across, -1, axis=0)) / 4 + jitter[0]
    height, width, count = grid.shape
    fine = np.empty((2 * height, 2 * width, count), grid.dtype)
    fine[::2, ::2] = grid
    fine[1::2, 1::2] = centres
    fine[::2, 1::2] = (across + centres + np.roll(centres, 1, axis=0)) / 4 + jitter[1]
    fine[1::2, ::2] = (down + centres + np.roll(centres, 1, axis=1)) / 4 + jitter[2]
    return fine


def fog(x: np.ndarray, haze: np.ndarray, strength: float) -> np.ndarray:
    """Adds haze to each float image, and rescales by the clean image's maximum."""
    peak = x.max(axis=tuple(range(1, x.ndim)), keepdims=True)
    return (x + strength * haze) * (peak / (peak + strength))


def whole(noise: Noise, levels: int, decay: float) -> np.ndarray:
    """Plasmas `[n, 2**levels, 2**levels]` that span [0, 1]."""
    grid = _grow(noise, levels, decay)
    low, high = grid.min(axis=(0, 1)), grid.max(axis=(0, 1))
    return np.moveaxis((grid - low) / (high - low), -1, 0)


def corner(noise: Noise, decay: float = 1.4) -> np.ndarray:
    """The top-left `[n, 32, 32]` of 256x256 plasmas, each scaled so that the whole spans [0, 1].

    Only every eighth row and column of the whole map is computed; the last three levels are
    computed around the corner alone. The corner's heights have exactly the distribution of a
    complete map's. The map's minimum and maximum are those of the coarse grid, whose range is
    about 0.1% narrower on average.
    """
    grid = _grow(noise, 5, decay)
    low, high = grid.min(axis=(0, 1)), grid.max(axis=(0, 1))

    # A patch with a margin of one point. It is no torus, so each level drops the points that were
    # computed across its seam, which leaves a margin of one finer point.
    patch = np.roll(grid, (1, 1), axis=(0, 1))[:7, :7]
    for level in range(5, 8):
        patch = _next_level(patch, level, noise, decay)[1:-2, 1:-2]
    return np.moveaxis(np.clip((patch[1:33, 1:33] - low) / (high - low), 0, 1), -1, 0)


def _grow(noise: Noise, levels: int, decay: float) -> np.ndarray:
    grid = np.zeros((1, 1, len(noise)), np.float32)
    for level in range(levels):
        grid = _next_level(grid, level, noise, decay)
    return grid


def _next_level(grid: np.ndarray, level: int, noise: Noise, decay: float) -> np.ndarray:
    """The noise of each level is decay² times weaker than that of the level before."""
    draws = np.moveaxis(noise.uniform(3, *grid.shape[:2]), 0, -1).copy()
    return refine(grid, (draws - 0.5) * (2 / (decay**2) ** level))

"""Noise that acts on single pixels."""

import numpy as np

from tfds_builders.noise import Noise


def shot(x: np.ndarray, photons: int, noise: Noise) -> np.ndarray:
    """min(Poisson(photons * x) / photons, 1), for float images in [0, 1]."""
    # Inverts the distribution function. Counts above `photons` clip to 1, so the sum ends there.
    rate = photons * x
    remaining = noise.uniform(*x.shape[1:])
    probability = np.exp(-rate)
    counts = np.zeros_like(x)
    for count in range(1, photons + 1):
        remaining -= probability
        counts += remaining > 0
        probability *= rate / count
    return counts / photons


def impulse(x: np.ndarray, amount: float, noise: Noise) -> np.ndarray:
    """Replaces each value, with probability `amount`, by 0 or 1."""
    draws = noise.uniform(*x.shape[1:])
    return x * (draws >= amount) + (draws < amount / 2)


def swap_neighbours(x: np.ndarray, sweeps: int, noise: Noise) -> np.ndarray:
    """The local shuffle of glass blur, for images `[n, H, W]`.

    A sweep runs from the last row and column back to row and column 2. With probability 1/2, each
    pixel swaps with the one at a random offset of -1 or 0 on each axis.
    """
    count, height, width = x.shape
    visits = [r * width + c for r in range(height - 1, 1, -1) for c in range(width - 1, 1, -1)]
    visits *= sweeps
    # Half of the eight equally likely outcomes are "no swap", and one is a swap with itself.
    distances = np.array([0, 0, 0, 0, 0, 1, width, width + 1])
    outcomes = noise.integers(len(distances), len(visits)).astype(np.uint8).T.copy()

    # A swap depends on those before it, so the loop is over pixels, each a row of all the images.
    pixels = x.reshape(count, height * width).T.copy()
    flat = pixels.reshape(-1)
    steps = distances * count
    images = np.arange(count)
    for pixel, outcome in zip(visits, outcomes, strict=True):
        partners = images + (pixel * count - steps).take(outcome)
        taken = flat[partners]
        flat[partners] = pixels[pixel]
        pixels[pixel] = taken
    return pixels.T.reshape(x.shape)

"""Blurs of float images `[n, H, W]`, with edges replicated."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage


def gaussian(x: np.ndarray, sigma: float, axes: tuple[int, ...] = (1, 2)) -> np.ndarray:
    """Gaussian smoothing along `axes`, cut at 4 sigma."""
    return ndimage.gaussian_filter(x, sigma, mode="nearest", axes=axes)


def motion(x: np.ndarray, radius: int, sigma: float, angles: np.ndarray) -> np.ndarray:
    """ImageMagick's motion blur: a one-sided streak of 2 * radius + 1 Gaussian-weighted taps.

    `angles` `[n]` is the direction in which each image's taps lie, in radians from the column
    axis towards the row axis.
    """
    reach = 2 * radius
    taps = np.arange(reach + 1)
    weights = np.exp(-(taps**2) / (2 * sigma**2))
    weights = (weights / weights.sum()).astype(x.dtype)
    angles = angles.astype(np.float64)
    rows = reach + np.ceil(np.outer(taps, np.sin(angles)) - 0.5).astype(int)
    columns = reach + np.ceil(np.outer(taps, np.cos(angles)) - 0.5).astype(int)

    padded = np.pad(x, ((0, 0), (reach, reach), (reach, reach)), mode="edge")
    shifted = sliding_window_view(padded, (1, *x.shape[1:]))[:, :, :, 0]
    images = np.arange(len(x))
    blurred = np.zeros_like(x)
    for weight, row, column in zip(weights, rows, columns, strict=True):
        blurred += weight * shifted[images, row, column]
    return blurred


def defocus(x: np.ndarray, radius: float, sigma: float) -> np.ndarray:
    """A disc of pixels, its rim softened by a 3×3 Gaussian. Edges are mirrored here."""
    offsets = np.arange(-int(radius) - 1, int(radius) + 2)
    disc = (offsets[:, None] ** 2 + offsets**2 <= radius**2).astype(np.float64)
    kernel = ndimage.gaussian_filter(disc / disc.sum(), sigma, mode="constant", radius=1)
    return ndimage.correlate(x, kernel[None], mode="mirror")

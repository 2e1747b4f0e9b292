"""Canny's edge detector on a whole batch, with scikit-image's conventions and defaults."""

import numpy as np
from scipy import ndimage

_SIGMA = 1.0
_LOW, _HIGH = 0.1, 0.2


def edges(x: np.ndarray) -> np.ndarray:
    """Boolean edge maps of float images `[n, H, W]`. The outer ring of pixels is never an edge."""
    # Dividing by a smoothed blank page keeps the zero border from looking like an edge.
    smooth = _smooth(x) / _smooth(np.ones_like(x[:1]))
    down, right = _sobel(smooth)
    magnitude = np.sqrt(down * down + right * right)
    ridges = _ridges(magnitude, down, right)

    # Hysteresis: keep the ridges that touch a strong pixel of the same image.
    within_image = np.zeros((3, 3, 3), bool)
    within_image[1] = True
    components, count = ndimage.label(ridges, within_image)
    keep = np.zeros(count + 1, bool)
    keep[components[ridges & (magnitude >= _HIGH)]] = True
    return keep[components]


def _smooth(x: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(x, _SIGMA, mode="constant", axes=(1, 2))


def _sobel(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unnormalised gradient along rows and along columns."""
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1)), mode="edge")
    down = padded[:, 2:] - padded[:, :-2]
    right = padded[:, :, 2:] - padded[:, :, :-2]
    return (
        down[:, :, :-2] + down[:, :, 2:] + 2 * down[:, :, 1:-1],
        right[:, :-2] + right[:, 2:] + 2 * right[:, 1:-1],
    )


def _ridges(magnitude: np.ndarray, down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The inner pixels above the low threshold that are a maximum along their gradient."""
    width = magnitude.shape[2]
    candidates = np.zeros(magnitude.shape, bool)
    candidates[:, 1:-1, 1:-1] = magnitude[:, 1:-1, 1:-1] >= _LOW
    at = np.flatnonzero(candidates)
    down, right = down.take(at), right.take(at)

    # The gradient leaves a pixel between one straight neighbour and one diagonal neighbour.
    row_step = np.where(down >= 0, width, -width)
    column_step = np.where(right >= 0, 1, -1)
    down, right = np.abs(down), np.abs(right)
    straight = np.where(down > right, row_step, column_step)
    diagonal = row_step + column_step
    slant = np.minimum(down, right) / np.maximum(down, right)
    ahead = magnitude.take(at + straight) * (1 - slant) + magnitude.take(at + diagonal) * slant
    behind = magnitude.take(at - straight) * (1 - slant) + magnitude.take(at - diagonal) * slant
    candidates.put(at, magnitude.take(at) >= np.maximum(ahead, behind))
    return candidates

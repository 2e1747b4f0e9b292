"""Deals source images to domains, where storing every image in every domain would be too much."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfds_builders import base
from tfds_builders.noise import Noise

# Makes the images `[n, H, W, C]` of the given source ids at the given coordinates.
Painter = Callable[[np.ndarray, Mapping[str, np.ndarray]], np.ndarray]


def spread(labels: np.ndarray, sizes: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image and the domain of each example, as indices into `labels` and `sizes`.

    The images stand in a ring, with each class evenly spaced around it, and each domain in turn
    takes the next `sizes[d]`. So a domain has distinct images in the classes' own proportions,
    and all images are used equally often, give or take one.
    """
    shuffled, places = _shuffle(len(labels), "images"), np.empty(len(labels))
    for label in np.unique(labels):
        members = shuffled[labels[shuffled] == label]
        places[members] = (np.arange(len(members)) + 0.5) / len(members)
    ring = np.lexsort((labels, places))
    turns = _shuffle(len(sizes), "domains")  # Or an image would keep to one slice of the grid.
    domains = np.repeat(turns, np.asarray(sizes)[turns])
    return ring[np.arange(len(domains)) % len(ring)], domains


def equal_sizes(total: int, used: np.ndarray) -> np.ndarray:
    """`total` examples shared among the domains that the boolean array `used` marks."""
    bounds = np.cumsum(used.ravel()) * total // used.sum()
    return np.diff(bounds, prepend=0)


def spread_split(
    source_ids: np.ndarray,
    labels: np.ndarray,
    dimensions: Mapping[str, Sequence[str]],
    sizes: np.ndarray,
    paint: Painter,
) -> base.Split:
    """A split of these source images, with `sizes[d]` in the d-th cell of the grid."""
    images, domains = spread(labels, sizes)
    grid = [len(names) for names in dimensions.values()]

    def render(indices: np.ndarray) -> base.Examples:
        ids = source_ids[images[indices]]
        cells = dict(zip(dimensions, np.unravel_index(domains[indices], grid), strict=True))
        return base.Examples(paint(ids, cells), labels[images[indices]], cells, ids)

    return base.Split(len(images), render)


def _shuffle(count: int, what: str) -> np.ndarray:
    return np.argsort(Noise(np.arange(count), f"spreading {what}").words(1)[:, 0])

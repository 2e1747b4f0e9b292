"""A dataset's description, and one split of it as arrays."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Mapping

import numpy as np

from tfds_builders.noise import Noise


@dataclasses.dataclass(frozen=True)
class DatasetInfo:
    """What all splits of a dataset share.

    Attributes:
        name: the TFDS name with its version, such as `corrupted_omniglot:1.0.0`.
        dimensions: the value names of each domain dimension. A domain is one cell of their grid.
        folds: the unseen domains of each fold.
        filled: the domains that have images, if not all do.
    """

    name: str
    image_shape: tuple[int, ...]
    class_names: tuple[str, ...]
    dimensions: Mapping[str, tuple[str, ...]]
    folds: tuple[tuple[str, ...], ...] = ()
    filled: frozenset[str] | None = None

    @functools.cached_property
    def domain_names(self) -> tuple[str, ...]:
        """Every cell of the grid, in row-major order: `fog`, or `20/fog` in two dimensions."""
        return tuple("/".join(cell) for cell in itertools.product(*self.dimensions.values()))

    @functools.cached_property
    def coordinates(self) -> dict[str, np.ndarray]:
        """For each dimension, every domain's index among its values."""
        grid = np.indices([len(names) for names in self.dimensions.values()])
        return dict(zip(self.dimensions, grid.reshape(len(grid), -1), strict=True))


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """The n examples of one split.

    Attributes:
        pixels: uint8 images `[n, H, W, C]`, usually memory-mapped.
        labels: indices `[n]` into `info.class_names`.
        domains: indices `[n]` into `info.domain_names`.
        source_ids: `[n]`, shared by all variants of one original image.
        embeddings: float32 `[n, D]` from a frozen embedder, if the run has one.
        share: of the source images that tasks are drawn from. A larger one holds a smaller one.
    """

    info: DatasetInfo
    split: str
    pixels: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    source_ids: np.ndarray
    embeddings: np.ndarray | None = None
    share: float = 1.0

    @property
    def domain_names(self) -> tuple[str, ...]:
        """The domains in which this split has examples."""
        return tuple(itertools.compress(self.info.domain_names, self.cells.sizes.sum(1)))

    def rows_in(self, domains: Collection[str]) -> np.ndarray:
        """The examples of these domains, in an order that is independent of their storage."""
        wanted = np.isin(self.info.domain_names, list(domains))
        return self.cells.rows[wanted[self.domains[self.cells.rows]]]

    @functools.cached_property
    def cells(self) -> Cells:
        shape = (len(self.info.domain_names), len(self.info.class_names))
        cell = np.ravel_multi_index((self.domains, self.labels), shape)
        # Sorting by source makes tasks independent of the order in which examples were stored.
        rows = np.lexsort((self.source_ids, cell))
        if self.share < 1:
            rows = rows[Noise(self.source_ids[rows], "share").uniform() < self.share]
        sizes = np.bincount(cell[rows], minlength=shape[0] * shape[1])
        return Cells(rows, (np.cumsum(sizes) - sizes).reshape(shape), sizes.reshape(shape))


@dataclasses.dataclass(frozen=True)
class Cells:
    """Class c in domain d has the examples `rows[starts[d, c]:][:sizes[d, c]]`."""

    rows: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

"""Quarter turns of characters as further classes, as is usual on Omniglot."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from tfds_builders import corruptions
from tfds_builders.errors import UserError

_ANGLES = (0, 90, 180, 270)


def turned_info(info: DatasetInfo) -> DatasetInfo:
    """The description with a class for each turn. Upright classes keep their labels."""
    if info.domain_names != corruptions.DOMAINS:
        raise UserError(
            f"--quarter_turns needs characters under the 16 corruptions, and {info.name} has "
            "other domains. Pass --quarter_turns=none."
        )
    names = tuple(f"{name} at {angle}°" for angle in _ANGLES for name in info.class_names)
    return dataclasses.replace(info, class_names=names)


def turned(images: ImageSet, domains: Sequence[str]) -> ImageSet:
    """Every turn of every drawing in these domains, in memory. `images` has the `turned_info`.

    Clean drawings are turned and then corrupted. Turning a corrupted image would turn its
    streaks and stripes too, and their direction would give the class away.
    """
    rows, info = images.rows_in(["identity"]), images.info
    clean, labels, sources = images.pixels[rows], images.labels[rows], images.source_ids[rows]
    blocks = list(itertools.product(dict.fromkeys(domains), range(len(_ANGLES))))
    pixels = np.empty((len(blocks), *clean.shape), np.uint8)
    columns = np.empty((3, len(blocks), len(rows)), np.int64)
    for i, (domain, turn) in enumerate(blocks):
        ids = sources + (turn << 32)
        pixels[i, ..., 0] = corruptions.corrupt(np.rot90(clean[..., 0], turn, (1, 2)), domain, ids)
        columns[0, i] = labels + turn * len(info.class_names) // len(_ANGLES)
        columns[1, i], columns[2, i] = info.domain_names.index(domain), ids
    return ImageSet(
        info, images.split, pixels.reshape(-1, *info.image_shape), *columns.reshape(3, -1)
    )

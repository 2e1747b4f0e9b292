"""Handwritten characters under every corruption: what Omniglot and the glyphs have in common."""

import functools

import numpy as np
from PIL import Image

from tfds_builders import base, corruptions

IMAGE_SHAPE = (corruptions.SIZE, corruptions.SIZE, 1)
DIMENSIONS = {"corruption": corruptions.DOMAINS}
SPLITS = ("train", "validation", "test")

# Every domain is unseen in exactly one fold.
FOLDS = (
    ("zigzag", "impulse_noise", "fog", "rotate"),
    ("dotted_line", "shot_noise", "brightness", "scale"),
    ("spatter", "glass_blur", "stripe", "shear"),
    ("canny_edges", "motion_blur", "translate", "identity"),
)


def shrink(ink: np.ndarray) -> np.ndarray:
    """A boolean drawing `[H, W]`, true where inked, as uint8 `[28, 28]` with ink 255 on 0."""
    image = Image.fromarray(ink.astype(np.uint8) * 255)
    return np.asarray(image.resize(IMAGE_SHAPE[:2], Image.Resampling.LANCZOS))


def corrupted_splits(drawings: np.ndarray, class_splits: list[str]) -> dict[str, base.Split]:
    """Every drawing in every domain, divided by class.

    Args:
        drawings: uint8 `[classes, writers, 28, 28]`. A drawing's `source_id`, which also keys its
            noise, is `label * writers + writer`.
        class_splits: the name of each class's split.
    """
    writers = drawings.shape[1]
    domain_count = len(corruptions.DOMAINS)

    def render(split_ids: np.ndarray, indices: np.ndarray) -> base.Examples:
        source_ids, domains = split_ids[indices // domain_count], indices % domain_count
        labels = source_ids // writers
        images = drawings[labels, source_ids % writers]
        for index, domain in enumerate(corruptions.DOMAINS):
            chosen = domains == index
            images[chosen] = corruptions.corrupt(images[chosen], domain, source_ids[chosen])
        return base.Examples(images[..., None], labels, {"corruption": domains}, source_ids)

    splits = {}
    for name in SPLITS:
        split_ids = np.flatnonzero(np.repeat(class_splits, writers) == name)
        size = len(split_ids) * domain_count
        splits[name] = base.Split(size, functools.partial(render, split_ids))
    return splits

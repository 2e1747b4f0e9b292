"""A user's images, listed, hashed and split, but not yet decoded."""

import hashlib
import json
import math
from collections.abc import Sequence

import numpy as np
from absl import logging

from tfds_builders.domain_folder import splitting
from tfds_builders.domain_folder.corrupting import RECIPES
from tfds_builders.domain_folder.listing import Entry
from tfds_builders.errors import UserError

MAX_DOMAINS = 4096
MAX_CELLS = 10**7
# With fewer, the held-out classes would be too few to score a task on.
_CLASSES_FOR_A_CLASS_SPLIT = 20


class Collection:
    """What `domain_folder` is built from.

    Args:
        corruptions: one of `RECIPES`.
        split_by: `class`, `image`, or `auto` for `class` where each domain has enough classes.

    Attributes:
        dimensions: the value names of each domain dimension, in the order of their names.
        digest: of all that decides the dataset. Moving the folder does not change it.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        image_shape: tuple[int, int, int] = (64, 64, 3),
        corruptions: str = "none",
        split_by: str = "auto",
        seed: int = 0,
    ) -> None:
        self.image_shape, self.recipe = image_shape, RECIPES[corruptions]
        self.classes = sorted({x.label for x in entries})
        if len(self.classes) < 2:
            raise UserError(f"Every image has the label {self.classes[0]!r}. Add a second class.")
        if not entries[0].domain and not self.recipe.dimensions:
            entries = [x._replace(domain={"domain": "all"}) for x in entries]
        self.dimensions = self._dimensions(entries)

        self.entries, digests = _distinct(entries)
        self.source_ids = splitting.source_ids(self.entries, digests)
        classes: dict[tuple[str, ...], set[str]] = {}
        for entry in self.entries:
            classes.setdefault(tuple(entry.domain.values()), set()).add(entry.label)
        enough = min(map(len, classes.values())) >= _CLASSES_FOR_A_CLASS_SPLIT
        if split_by == "class" or (split_by == "auto" and enough):
            self.splits = splitting.by_class(self.entries, self.source_ids, seed)
        else:
            self.splits = splitting.by_image(self.entries, self.source_ids, digests, seed)

        facts = [image_shape, corruptions, [x[1:] for x in self.entries]]
        content = hashlib.sha256(json.dumps(facts, sort_keys=True).encode() + b"".join(digests))
        content.update(np.array([self.source_ids, self.splits], "<i8").tobytes())
        self.digest = content.hexdigest()[:16]

    def domain(self, entry: Entry, cell: Sequence[str]) -> dict[str, str]:
        """The coordinates of an image in one of the recipe's cells, in the dimensions' order."""
        values = entry.domain | dict(zip(self.recipe.dimensions, cell, strict=True))
        return {name: values[name] for name in self.dimensions}

    def _dimensions(self, entries: Sequence[Entry]) -> dict[str, Sequence[str]]:
        own = {name: sorted({x.domain[name] for x in entries}) for name in entries[0].domain}
        if twice := own.keys() & self.recipe.dimensions.keys():
            raise UserError(f"--corruptions adds a dimension {min(twice)!r}. Rename your own.")
        dimensions = dict(sorted({**own, **self.recipe.dimensions}.items()))
        domains = math.prod(map(len, dimensions.values()))
        if domains > min(MAX_DOMAINS, MAX_CELLS // len(self.classes)):
            sizes = ", ".join(f"{name} ({len(values):,})" for name, values in dimensions.items())
            raise UserError(
                f"The dimensions {sizes} make {domains:,} domains. The limit is {MAX_DOMAINS:,}, "
                f"and {MAX_CELLS:,} for domains × classes. Remove columns that are no domain."
            )
        for name, values in own.items():
            if slashed := [value for value in values if "/" in value]:
                raise UserError(
                    f"The {name} {slashed[0]!r} has a slash, which is what divides the dimensions "
                    "in a domain's name. Write it another way."
                )
        return dimensions


def _distinct(entries: Sequence[Entry]) -> tuple[list[Entry], list[bytes]]:
    """The entries and their files' digests in a fixed order, with one of each file in a cell."""
    kept: dict[tuple, Entry] = {}
    for entry in sorted(entries, key=lambda x: x.path):
        with open(entry.path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        kept.setdefault((entry.label, tuple(sorted(entry.domain.items())), digest), entry)
    if copies := len(entries) - len(kept):
        logging.warning("Leaving out %d files that repeat another of their class.", copies)
    order = sorted(kept)
    return [kept[key] for key in order], [key[-1] for key in order]

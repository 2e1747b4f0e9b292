"""Seeded splits of a user's images, in which no picture has a variant in another split."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
from scipy import sparse

from tfds_builders.domain_folder.listing import Entry
from tfds_builders.errors import UserError

# Of the images or classes, for validation and again for the test.
_HELD_SHARE = 0.2
# A support image and a query, or the two classes of the smallest task.
_FEWEST = 2


def source_ids(entries: Sequence[Entry], digests: Sequence[bytes]) -> np.ndarray:
    """A number for each original picture.

    Identical files share one. So do files of one class and name in different domains, as when a
    folder is a treated copy of another.
    """
    names = [(x.label, PurePath(x.path).stem) for x in entries]
    places = [(name, *x.domain.values()) for name, x in zip(names, entries, strict=True)]
    counts, nodes = Counter(places), dict[object, int]()
    links = [
        [nodes.setdefault(key, len(nodes)) for key in (digest, name if counts[x] == 1 else digest)]
        for digest, name, x in zip(digests, names, places, strict=True)
    ]
    starts, ends = np.transpose(links)
    graph = sparse.coo_array((np.ones(len(links)), (starts, ends)), (len(nodes),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1][starts]


def by_class(entries: Sequence[Entry], sources: np.ndarray, seed: int) -> np.ndarray:
    """Each entry's index in `characters.SPLITS`, or -1 for a picture that another split has."""
    labels = sorted({x.label for x in entries}, key=lambda label: _rank(seed, label.encode()))
    if len(labels) < 3 * _FEWEST:
        raise UserError(
            f"Splitting by class needs {3 * _FEWEST} classes; there are {len(labels)}. "
            "Pass --split_by=image."
        )
    held = _held(len(labels))
    split_of = {label: max(0, 2 - i // held) for i, label in enumerate(labels)}
    splits = np.array([split_of[x.label] for x in entries])
    _, first, inverse = np.unique(sources, return_index=True, return_inverse=True)
    return np.where(splits == splits[first][inverse], splits, -1)


def by_image(
    entries: Sequence[Entry], sources: np.ndarray, digests: Sequence[bytes], seed: int
) -> np.ndarray:
    """Each entry's index in `characters.SPLITS`. Each split gets its share of every cell."""
    cells = [(x.label, *x.domain.values()) for x in entries]
    sizes = Counter(cells)
    (label, *domain), size = min(sizes.items(), key=lambda item: item[1])
    if size < 3 * _FEWEST:
        place = f" in {'/'.join(domain)!r}" if domain else ""
        raise UserError(
            f"Class {label!r} has {size} distinct images{place}; training, validation and the "
            f"test need {_FEWEST} each. Add images or leave it out. `predict` needs only one."
        )
    members: dict[int, list[int]] = {}
    for i in sorted(range(len(entries)), key=lambda i: _rank(seed, digests[i])):
        members.setdefault(sources[i], []).append(i)
    lacking = {split: {cell: _held(size) for cell, size in sizes.items()} for split in (2, 1)}
    splits = np.zeros(len(entries), int)
    # Pictures with many variants go first, while the cells that they touch all have room.
    for rows in sorted(members.values(), key=len, reverse=True):
        for split, room in lacking.items():
            if all(room[cells[i]] > 0 for i in rows):
                splits[rows] = split
                for i in rows:
                    room[cells[i]] -= 1
                break
    return splits


def _held(count: int) -> int:
    return max(_FEWEST, round(_HELD_SHARE * count))


def _rank(seed: int, content: bytes) -> bytes:
    return hashlib.sha256(b"%d " % seed + content).digest()

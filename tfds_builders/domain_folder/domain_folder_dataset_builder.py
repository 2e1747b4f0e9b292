"""The TFDS builder of `domain_folder`."""

import functools
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import archives, base, characters, pictures
from tfds_builders.domain_folder.collection import Collection
from tfds_builders.errors import UserError

_READERS = 4
_NAMED_FAILURES = 5


class Builder(base.DomainBuilder):
    """A user's images. The config is named after their digest, so no build is ever stale.

    >>> Builder(collection=Collection(listing.from_tree("photos"))).download_and_prepare()
    """

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "Initial release."}
    url_infos: dict[str, Any] = {}

    def __init__(self, *, collection: Collection | None = None, **arguments: Any) -> None:
        if collection is None:
            raise UserError("domain_folder needs images. Train with --image_dir or --manifest.")
        self._collection = collection
        super().__init__(**arguments)

    def _create_builder_config(self, *_: Any, **__: Any) -> tfds.core.BuilderConfig:
        """TFDS would take this as an argument too, but warn that it is not one of the class's."""
        return tfds.core.BuilderConfig(self._collection.digest)

    def folds(self) -> tuple[tuple[str, ...], ...]:
        return characters.FOLDS if self._collection.dimensions == characters.DIMENSIONS else ()

    def filled_domains(self) -> frozenset[str]:
        own = self._collection
        kinds = {tuple(x.domain.items()): x for x in own.entries}.values()
        return frozenset(
            "/".join(own.domain(x, cell).values()) for x in kinds for cell in own.recipe.cells
        )

    def _info(self) -> tfds.core.DatasetInfo:
        own = self._collection
        return self._domain_info(own.image_shape, own.classes, own.dimensions)

    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, base.Split]:
        own, clean = self._collection, self._decoded()
        labels = np.array(list(map(_indices(own.classes).get, (x.label for x in own.entries))))
        places = {name: _indices(values) for name, values in own.dimensions.items()}
        cells = own.recipe.cells

        def render(members: np.ndarray, indices: np.ndarray) -> base.Examples:
            rows, kinds = members[indices // len(cells)], indices % len(cells)
            images, ids = np.array(clean[rows]), own.source_ids[rows]
            for kind in np.unique(kinds):
                chosen = kinds == kind
                images[chosen] = own.recipe.apply(images[chosen], cells[kind], rows[chosen])
            named = [own.domain(own.entries[i], cells[k]) for i, k in zip(rows, kinds, strict=True)]
            domains = {name: np.array([x[d[name]] for d in named]) for name, x in places.items()}
            return base.Examples(images, labels[rows], domains, ids)

        members = {
            name: np.flatnonzero(own.splits == i) for i, name in enumerate(characters.SPLITS)
        }
        if empty := [name for name, rows in members.items() if not len(rows)]:
            raise UserError(f"The images are too alike to fill a {empty[0]} split. Add others.")
        return {
            name: base.Split(len(rows) * len(cells), functools.partial(render, rows))
            for name, rows in members.items()
        }

    def _decoded(self) -> np.ndarray:
        """Every image at the dataset's size, in a mapped file that vanishes with the array."""
        own = self._collection
        with tempfile.TemporaryFile(dir=self.data_dir) as file:
            failures = []

            def read(path: str) -> bytes:
                try:
                    return pictures.read(path, own.image_shape).tobytes()
                except UserError as error:
                    failures.append(str(error))
                    return b""

            with ThreadPoolExecutor(_READERS) as pool:
                for start in range(0, len(own.entries), 256):
                    file.writelines(
                        pool.map(read, [x.path for x in own.entries[start : start + 256]])
                    )
            if failures:
                more = [f"There are {len(failures):,} such files."] * (len(failures) > 1)
                raise UserError("\n".join(sorted(failures)[:_NAMED_FAILURES] + more))
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=(len(own.entries), *own.image_shape))


def _indices(names: Any) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}

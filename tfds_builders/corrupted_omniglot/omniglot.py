"""Omniglot's classes, and its drawings as read from the source archives."""

import csv
import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from tfds_builders import archives, characters

# Digests of the drawings' names and decoded pixels, which repacking an archive does not change.
CONTENT_SHA256 = {
    "images_background.zip": "6fc6ea88438c54f4578e2d75f006b4a3a08061caf28479112a8da779b6b7eab0",
    "images_evaluation.zip": "d3a2a24e3d8c6232bfd4d028a264ad5f550993fccd9f437fe1835ef2200bb500",
}

_DRAWING_SIZE = (105, 105)


def class_splits() -> dict[str, str]:
    """The split of each class, such as "Greek/character01", in label order."""
    with Path(__file__).with_name("classes.tsv").open(encoding="utf-8") as file:
        return {
            f"{row['alphabet']}/character{number:02d}": row["split"]
            for row in csv.DictReader(file, delimiter="\t")
            for number in range(int(row["first"]), int(row["last"]) + 1)
        }


def read_drawings(sources: Iterable[archives.Source]) -> np.ndarray:
    """All drawings as uint8 `[classes, 20, 28, 28]`, ink 255 on 0, in label and writer order.

    Raises:
        UserError: an archive is unreadable, or does not hold exactly the official drawings.
    """
    by_class: dict[str, list[np.ndarray]] = {}
    for source in sources:
        drawings, digest = read_archive(source)
        if digest != CONTENT_SHA256[source.archive.filename]:
            raise source.refusal(
                f"its {len(drawings):,} drawings are not those of the official archive "
                "(some are missing, added or changed)"
            )
        for name, drawing in drawings.items():
            by_class.setdefault(name.rpartition("/")[0], []).append(drawing)
    return np.array([by_class[name] for name in class_splits()])


def read_archive(source: archives.Source) -> tuple[dict[str, np.ndarray], str]:
    """One archive's 28x28 drawings by "alphabet/character/file", sorted, and its content digest."""
    files = sorted(("/".join(path.parts[-3:]), data) for path, data in source.zip_members(".png"))
    drawings = {}
    digest = hashlib.sha256()
    for name, data in files:
        try:
            image = Image.open(io.BytesIO(data), formats=["PNG"])
            if image.size != _DRAWING_SIZE:
                raise source.refusal(f"{name} is {image.width}x{image.height}, not 105x105")
            ink = np.asarray(image.convert("L")) < 128
        # Pillow reports some damaged PNG chunks as SyntaxError.
        except OSError, SyntaxError, Image.DecompressionBombError:
            raise source.refusal(f"{name} is not a readable PNG image") from None
        digest.update(name.encode() + np.packbits(ink).tobytes())
        drawings[name] = characters.shrink(ink)
    return drawings, digest.hexdigest()

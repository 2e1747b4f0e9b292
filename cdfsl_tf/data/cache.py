"""A built TFDS split as flat arrays on disk, so that tasks are gathered without decoding.

The images are memory-mapped, so a dataset may exceed the machine's memory. The cache holds
nothing that the TFDS files do not; one that fails its checksum is written again.
"""

import zipfile
import zlib
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from cdfsl_tf import files
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from tfds_builders.errors import UserError

FORMAT_VERSION = 1
_BLOCK_BYTES = 2**22


def open_split(builder: tfds.core.DatasetBuilder, info: DatasetInfo, split: str) -> ImageSet:
    """Maps the split's cache, writing it first if it is missing or damaged."""
    folder = Path(builder.data_dir) / f"arrays-v{FORMAT_VERSION}"
    pixels, index = folder / f"{split}.uint8", folder / f"{split}.npz"
    columns = _read_index(pixels, index)
    if columns is None:
        with filelock.FileLock(folder / f"{split}.lock"):
            columns = _read_index(pixels, index) or _write(builder, info, split, pixels, index)
    images = np.memmap(pixels, np.uint8, "r", shape=(len(columns["labels"]), *info.image_shape))
    labels, domains, source_ids = (columns[name] for name in ("labels", "domains", "source_ids"))
    return ImageSet(info, split, np.asarray(images), labels, domains, source_ids)


def _read_index(pixels: Path, index: Path) -> dict[str, np.ndarray] | None:
    """The columns other than the images, if both files are intact."""
    try:
        with index.open("rb") as file, np.load(file) as archive:
            columns = dict(archive)
        checksum = 0
        with pixels.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
        return columns if checksum == columns.pop("checksum") else None
    except FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile:
        return None


def _write(
    builder: tfds.core.DatasetBuilder, info: DatasetInfo, split: str, pixels: Path, index: Path
) -> dict[str, np.ndarray]:
    coordinates = [f"domain/{dimension}" for dimension in info.dimensions]
    integers = ["label", "source_id", *coordinates]
    spec = {name: tf.io.FixedLenFeature([], tf.int64) for name in integers}
    spec["image"] = tf.io.FixedLenFeature([], tf.string)
    shards = builder.info.splits[split]
    # Parsing whole batches is several times faster than the builder's example-by-example reader.
    records = tf.data.TFRecordDataset([str(path) for path in shards.filepaths], buffer_size=2**22)
    records = records.batch(max(1, _BLOCK_BYTES // int(np.prod(info.image_shape))))
    damaged = UserError(f"The dataset in {builder.data_dir} is damaged. Delete it and run again.")

    checksum, parts = 0, []
    with files.replacing(pixels) as file:
        try:
            for batch in records.prefetch(1):
                parsed = tf.io.parse_example(batch, spec)
                block = tf.io.decode_raw(parsed["image"], tf.uint8).numpy()
                file.write(block)
                checksum = zlib.crc32(block, checksum)
                parts.append(np.stack([parsed[name] for name in integers]))
        except (tf.errors.DataLossError, tf.errors.NotFoundError) as error:
            raise damaged from error
        if sum(part.shape[1] for part in parts) != shards.num_examples:
            raise damaged
    labels, source_ids, *cell = np.concatenate(parts, axis=1)
    grid = [len(names) for names in info.dimensions.values()]
    columns = dict(labels=labels, source_ids=source_ids, domains=np.ravel_multi_index(cell, grid))
    with files.replacing(index) as file:
        np.savez(file, checksum=checksum, **columns)
    return columns

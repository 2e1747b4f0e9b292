"""Reads MNIST's idx files."""

import gzip
import hashlib
import zlib

import numpy as np

from tfds_builders import archives

CLASSES = tuple("0123456789")

# Of the decompressed files, so that a recompressed copy is accepted.
CONTENT_SHA256 = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}
_MAX_BYTES = 2**26


def read(source: archives.Source) -> np.ndarray:
    """uint8 images `[n, 28, 28]` or labels `[n]`."""
    try:
        with gzip.open(source.path) as file:
            content = file.read(_MAX_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise source.refusal(f"it is truncated or not a gzip file ({error})") from None
    name = source.archive.filename.removesuffix("-ubyte.gz")
    if hashlib.sha256(content).hexdigest() != CONTENT_SHA256[name]:
        raise source.refusal("its content is not MNIST's")
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)

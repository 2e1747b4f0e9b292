"""From the folders, files and arrays that users give to batches of a model's images."""

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from cdfsl_tf import runtime
from cdfsl_tf.prediction.served import Served
from tfds_builders import pictures
from tfds_builders.errors import UserError
from tfds_builders.pictures import Picture

# A folder, one picture, several, or an array with a first axis of images.
Pictures = Picture | Sequence[Picture]
OnError = Callable[[UserError], None] | None

_PIXELS_PER_BATCH = 2**18
_PIXELS_PER_FRAMING = 2**19
_SIZE_STEP = 40


def listed(images: Pictures) -> Sequence[Any]:
    if isinstance(images, str | os.PathLike):
        if not os.path.exists(path := os.path.expanduser(images)):
            raise UserError(f"There is no file or folder {images}. Check the path.")
        return pictures.find(path) if os.path.isdir(path) else [path]
    if isinstance(images, np.ndarray | tf.Tensor):
        array: Any = np.asarray(images)
        single = array.ndim < 3 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
        return [array] if single and array.dtype.kind not in "OU" else array
    return [images] if isinstance(images, Image.Image) else list(images)


def class_folders(folder: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The images at any depth of a folder that has a subfolder for each class, and their labels."""
    paths = pictures.find(folder := os.path.expanduser(folder))
    places = [Path(path).relative_to(folder).parts for path in paths]
    if loose := [path for path, place in zip(paths, places, strict=True) if len(place) == 1]:
        raise UserError(f"{loose[0]} is in no class's folder. Give each class a subfolder.")
    return paths, [place[0] for place in places]


def in_batches[T](
    served: Served,
    items: Sequence[Picture],
    function: Callable[[np.ndarray], T],
    on_error: OnError = None,
) -> Iterator[tuple[list[int], T]]:
    """In order, the indices of each batch of readable items and `function` of their images.

    Batches are read and computed on all cores, and only a few are in memory at a time. An
    unreadable item raises its error, unless `on_error` takes it.
    """

    def job(span: range) -> tuple[list[int], T | None, list[UserError]]:
        read, errors = {}, []
        for i in span:
            try:
                read[i] = pictures.read(items[i], served.reading_shape, bool(served.frame))
            except UserError as error:
                errors.append(error)
        return list(read), function(_stacked(served, [*read.values()])) if read else None, errors

    size = min(256, max(1, _PIXELS_PER_BATCH // (served.image_shape[0] * served.image_shape[1])))
    spans = (range(len(items))[start : start + size] for start in range(0, len(items), size))
    with ThreadPoolExecutor(runtime.cores()) as pool:
        pending: collections.deque[Future] = collections.deque()
        while True:
            while len(pending) <= runtime.cores() and (span := next(spans, None)):
                pending.append(pool.submit(job, span))
            if not pending:
                return
            indices, result, errors = pending.popleft().result()
            for error in errors:
                if on_error is None:
                    raise error
                on_error(error)
            if indices:
                yield indices, result


def _stacked(served: Served, images: Sequence[np.ndarray]) -> np.ndarray:
    """`[n, H, W, C]`. Pictures of about one size are padded, and framed in one call."""
    batch, groups = np.empty((len(images), *served.image_shape), np.uint8), dict[Any, list]()
    for i, image in enumerate(images):
        if image.shape == served.image_shape:
            batch[i] = image
        else:
            groups.setdefault(tuple(side // _SIZE_STEP for side in image.shape), []).append(i)
    for rows in groups.values():
        count = max(1, _PIXELS_PER_FRAMING // images[rows[0]].size)
        for part in (rows[start : start + count] for start in range(0, len(rows), count)):
            sizes = np.array([images[i].shape[:2] for i in part], np.int32)
            padded = np.zeros((len(part), *sizes.max(0), 1), np.uint8)
            for place, i, (height, width) in zip(padded, part, sizes, strict=True):
                place[:height, :width] = images[i]
            sizes = sizes[:1] if (sizes == sizes[0]).all() else sizes  # Then they share filters.
            batch[part] = served.frame(images=tf.constant(padded), sizes=tf.constant(sizes))[
                "images"
            ]
    return (
        served.match_ink(images=tf.constant(batch))["images"].numpy() if served.match_ink else batch
    )

"""Labelling a user's images with any model."""

import dataclasses
import hashlib
import heapq
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from cdfsl_tf import runtime
from cdfsl_tf.prediction import inputs, sources
from cdfsl_tf.prediction.export import export
from cdfsl_tf.prediction.inputs import OnError, Pictures
from cdfsl_tf.prediction.served import Adapted
from cdfsl_tf.settings import check_names
from tfds_builders import pictures
from tfds_builders.errors import UserError

MAX_CLASSES = 2000
MAX_SUPPORT_IMAGES = 20_000
MAX_SUPPORT_BYTES = 2**31
UNLABELLED_SAMPLE = 256


class Prediction(NamedTuple):
    """`path` is None for an image in memory. `top` pairs the likeliest labels and probabilities."""

    path: str | None
    label: str
    probability: float
    top: tuple[tuple[str, float], ...]


class Predictor:
    """A model that is shown a few examples, and then labels images.

    Wherever images are asked for, give a folder, a file, a uint8 array or Pillow image, a list of
    files or images, or an array `[n, H, W]` or `[n, H, W, C]`.

    Args:
        model: `characters`, `photos`, a work directory or a SavedModel.

    >>> predictor = Predictor("characters").adapt("examples")
    >>> labels = [x.label for x in predictor.predict("new")]
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        runtime.share_cores(runtime.cores())
        self._served = sources.open_model(model)
        self._adapted = self._served.ready

    @property
    def adapts_on_queries(self) -> bool:
        """Whether it has no support set yet, and can do with unlabelled images."""
        return self._adapted is None and not self._served.needs_labels

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._served.class_names or self._state().class_names

    def adapt(
        self, support: Pictures, labels: Sequence[Any] | None = None, on_error: OnError = None
    ) -> Predictor:
        """Adapts to a support set, in place of any earlier one, and returns itself.

        Args:
            support: without `labels`, a folder with a subfolder for each class. Models that need
                no labels take any images, and use a fixed sample of `UNLABELLED_SAMPLE`.
            labels: one for each image. They become text.
            on_error: as for `stream`, and only for models that need no labels.
        """
        if self._served.needs_labels:
            self._adapted = self._on_labelled(support, labels)
        elif not self._served.ignores_support:
            self._adapted = self._on_unlabelled(inputs.listed(support), on_error)
        return self

    def predict(self, images: Pictures, top_k: int = 1) -> list[Prediction]:
        """A prediction for each image, in order. A folder's images are in the order of names."""
        return list(self.stream(images, top_k))

    def stream(
        self, images: Pictures, top_k: int = 1, on_error: OnError = None
    ) -> Iterator[Prediction]:
        """`predict`, in constant memory.

        Args:
            on_error: if given, takes each unreadable image's error, and the image is left out.
        """
        if top_k < 1:
            raise UserError(f"top_k must be 1 or more; got {top_k}.")
        if not len(items := inputs.listed(images)):
            return
        ignore = on_error and (lambda error: None)  # They are reported when they are classified.
        adapted = self._on_unlabelled(items, ignore) if self.adapts_on_queries else self._state()

        def rank(batch: np.ndarray) -> list[np.ndarray]:
            answer = self._served.classify(query_images=tf.constant(batch), **adapted.state)
            best = tf.math.top_k(answer["probabilities"], min(top_k, len(adapted.class_names)))
            return [best.indices.numpy().tolist(), best.values.numpy().tolist()]

        for rows, ranked in inputs.in_batches(self._served, items, rank, on_error):
            for row, classes, probabilities in zip(rows, *ranked, strict=True):
                top = tuple(
                    zip((adapted.class_names[i] for i in classes), probabilities, strict=True)
                )
                path = os.fspath(items[row]) if isinstance(items[row], str | os.PathLike) else None
                yield Prediction(path, *top[0], top)

    def save_state(self, path: str | os.PathLike[str]) -> None:
        """Stores the adaptation and its class names. It replaces only an earlier state."""
        if (path := Path(path).expanduser()).exists():
            sources.read_state(path)
        sources.write_state(path, self._served, self._state())

    def load_state(self, path: str | os.PathLike[str]) -> Predictor:
        digest, adapted = sources.read_state(Path(path).expanduser())
        if digest != self._served.digest or set(adapted.state) != self._served.state_names:
            raise UserError(f"{path} was saved by another model. Use that one, or adapt again.")
        self._adapted = adapted
        return self

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes a SavedModel, with any adaptation inside. It replaces only another SavedModel."""
        folder = Path(folder).expanduser()
        own = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
        found = set(os.listdir(folder)) if folder.exists() else set()
        if found and not ("saved_model.pb" in found and found <= own):
            raise UserError(
                f"{folder} holds other files than a SavedModel. Export to a new folder."
            )
        export(dataclasses.replace(self._served, adapted=self._adapted), folder.resolve())

    def _state(self) -> Adapted:
        if self._adapted is None:
            raise UserError("This model needs examples first. Give it a support set or a state.")
        return self._adapted

    def _on_labelled(self, support: Pictures, labels: Sequence[Any] | None) -> Adapted:
        served = self._served
        if labels is None and not isinstance(support, str | os.PathLike):
            raise UserError("These examples need labels. Pass one for each image.")
        if labels is None:
            support, labels = inputs.class_folders(str(support))
        items, texts = inputs.listed(support), [pictures.name_of(str(x)) for x in labels]
        if len(items) != len(texts) or not texts:
            raise UserError(f"There are {len(items)} examples and {len(texts)} labels. Pair them.")
        names = served.class_names or tuple(sorted(set(texts)))
        check_names("class for this model", set(texts), dict.fromkeys(names))
        if not served.classes and not 2 <= len(names) <= MAX_CLASSES:
            raise UserError(
                f"The examples must be of 2 to {MAX_CLASSES:,} classes; got {len(names):,}. "
                "Give each class a subfolder of its own."
            )
        most = min(MAX_SUPPORT_IMAGES, MAX_SUPPORT_BYTES // math.prod(served.image_shape))
        if len(items) > most:
            raise UserError(f"This model takes {most:,} examples; got {len(items):,}. Use fewer.")
        images = np.concatenate([x for _, x in inputs.in_batches(served, items, np.asarray)])
        numbers = np.array(list(map({x: i for i, x in enumerate(names)}.get, texts)), np.int32)
        order = sorted(range(len(images)), key=lambda i: (numbers[i], _rank(images[i])))
        return self._adapt(names, support_images=images[order], support_labels=numbers[order])

    def _on_unlabelled(self, items: Sequence[Any], on_error: OnError) -> Adapted:
        batches = inputs.in_batches(self._served, items, np.asarray, on_error)
        images = (image.copy() for _, batch in batches for image in batch)
        if not (sample := heapq.nsmallest(UNLABELLED_SAMPLE, images, key=_rank)):
            raise UserError("There is no readable image to adapt on. Check the files.")
        return self._adapt(self._served.class_names, support_images=np.stack(sample))

    def _adapt(self, names: tuple[str, ...], **support: np.ndarray) -> Adapted:
        try:
            state = self._served.adapt(**{name: tf.constant(x) for name, x in support.items()})
        except tf.errors.InvalidArgumentError as error:  # One of the graph's own rules.
            _, found, rule = error.message.partition("assertion failed: [")
            if not found:
                raise
            raise UserError(f"{rule.partition(']')[0]} Change the examples.") from None
        return Adapted(state, names)


def _rank(image: np.ndarray) -> bytes:
    """A random order that follows from the pixels, and not from the files' names."""
    return hashlib.sha256(image.tobytes()).digest()

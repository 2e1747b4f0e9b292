"""A model as the few graphs that prediction and export need, wherever it came from."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message

from cdfsl_tf.methods.base import Method, State, Support
from cdfsl_tf.networks import framing
from tfds_builders.errors import UserError

# Beyond this, a picture is shrunk before its drawing is looked for.
_LARGEST_UNFRAMED = 448


@dataclasses.dataclass(frozen=True)
class Adapted:
    """The state for one support set, and the name of each column of the probabilities."""

    state: State
    class_names: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Served:
    """The first four fields are concrete functions, as the SavedModel has them.

    Attributes:
        frame: from pictures of any size to the model's, if it finds the drawing in a picture.
        match_ink: inverts dark ink on paper, for a model that knows only light ink on black.
        class_names: of a model that answers in its training set's classes.
        adapted: an adaptation that was exported with the model.
    """

    adapt: Any
    classify: Any
    frame: Any
    match_ink: Any
    weights: Sequence[tf.Variable]
    class_names: tuple[str, ...] = ()
    adapted: Adapted | None = None

    @classmethod
    def of(cls, method: Method, class_names: Sequence[str] = (), light_ink: bool = False) -> Served:
        shape = method.blueprint.image_shape
        images = tf.TensorSpec([None, *shape], tf.uint8)
        support = {"support_images": images}
        if method.needs_labels:
            support["support_labels"] = tf.TensorSpec([None], tf.int32)

        def adapt(support_images: tf.Tensor, support_labels: tf.Tensor | None = None) -> State:
            return method.adapt(_checked(method, support_images, support_labels))

        def classify(query_images: tf.Tensor, **state: tf.Tensor) -> State:
            return {"probabilities": tf.nn.softmax(method.classify(state, query_images))}

        def frame(images: tf.Tensor, sizes: tf.Tensor) -> State:
            return {"images": framing.reframed(images, sizes)}

        pictures, sizes = (
            tf.TensorSpec([None] * 3 + [1], tf.uint8),
            tf.TensorSpec([None, 2], tf.int32),
        )
        adapting = traced(adapt, **support)
        layers = method.embedder._flatten_layers() if method.embedder else []
        framed = any(isinstance(x, framing.FramedNet) for x in layers) and shape == framing.SHAPE
        return cls(
            adapting,
            traced(classify, query_images=images, **_specs(adapting.structured_outputs)),
            traced(frame, images=pictures, sizes=sizes) if framed else None,
            traced(_match_ink, images=images) if light_ink and not framed else None,
            [weight.value for weight in method.weights],
            tuple(class_names),
        )

    @classmethod
    def load(cls, folder: Path) -> Served:
        """From a SavedModel that any version of cdfsl-tf exported."""
        try:
            loaded = tf.saved_model.load(str(folder))
            graphs = loaded.signatures
            optional = graphs.get("frame"), graphs.get("match_ink")
            served = cls(graphs["adapt"], graphs["classify"], *optional, loaded.weights)
        except (
            OSError,
            KeyError,
            IndexError,
            ValueError,
            message.Error,
            tf.errors.OpError,
        ) as error:
            raise UserError(
                f"{folder} is damaged, or is no SavedModel of cdfsl-tf. Export it again."
            ) from error
        names = graphs["class_names"]()["class_names"].numpy() if "class_names" in graphs else ()
        names = tuple(name.decode() for name in names)
        return dataclasses.replace(
            served,
            class_names=names if served.classes else (),
            adapted=Adapted(graphs["state"](), names) if "state" in graphs else None,
        )

    @property
    def support_inputs(self) -> dict[str, tf.TensorSpec]:
        specs = tf.nest.flatten(self.adapt.structured_input_signature)
        return _specs({spec.name: spec for spec in specs if spec is not None})

    @property
    def needs_labels(self) -> bool:
        return "support_labels" in self.support_inputs

    @property
    def ignores_support(self) -> bool:
        return self.state_names == {"nothing"}

    @property
    def ready(self) -> Adapted | None:
        """What it can classify with before it is shown a support set, if anything."""
        if self.ignores_support and self.class_names:
            return Adapted({"nothing": tf.zeros([0])}, self.class_names)
        return self.adapted

    @property
    def state_names(self) -> set[str]:
        return set(self.adapt.structured_outputs)

    @property
    def classes(self) -> int | None:
        """How many it answers in, unless they are the support set's."""
        return self.classify.structured_outputs["probabilities"].shape[1]

    @functools.cached_property
    def image_shape(self) -> tuple[int, ...]:
        return tuple(self.support_inputs["support_images"].shape[1:])

    @functools.cached_property
    def reading_shape(self) -> tuple[int, ...]:
        """What a picture is resized to or, before `frame`, made to fit in."""
        return (_LARGEST_UNFRAMED, _LARGEST_UNFRAMED, 1) if self.frame else self.image_shape

    @functools.cached_property
    def digest(self) -> str:
        """Of the weights."""
        content = hashlib.sha256()
        for weight in self.weights:
            content.update(weight.numpy().tobytes())
        return content.hexdigest()


def traced(function: Callable[..., State], **inputs: tf.TensorSpec) -> Any:
    return tf.function(function, autograph=False).get_concrete_function(**inputs)


def _match_ink(images: tf.Tensor) -> State:
    """Paper is mostly light, and its marks are darker. Fog and glare have lighter marks."""
    x, axes = tf.cast(images, tf.float32), [1, 2, 3]
    mostly_light = tf.reduce_mean(tf.cast(x > 127, tf.float32), axes, True) > 0.7
    middle = (tf.reduce_min(x, axes, True) + tf.reduce_max(x, axes, True)) / 2
    paper = mostly_light & (tf.reduce_mean(x, axes, True) > middle + 20)
    return {"images": tf.cast(tf.where(paper, 255 - x, x), tf.uint8)}


def _specs(tensors: Any) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec(x.shape, x.dtype) for name, x in tensors.items()}


def _checked(method: Method, images: tf.Tensor, labels: tf.Tensor | None) -> Support:
    """The support set with one-hot labels, after checks that travel with the graph."""
    rules, count = {}, tf.shape(images)[0]
    if method.adapts_unlabelled:
        rules["support_images needs at least one image."] = count > 0
    if labels is not None:
        one_each = (tf.size(labels) == count) & (count > 0)
        rules["support_labels needs one label for each support image, and at least one."] = one_each
        way, rule = (
            tf.size(tf.unique(labels).y),
            "number the classes 0, 1, 2, ... with none left out",
        )
        if method.dataset_classes:
            way, rule = method.blueprint.classes, f"be from 0 to {method.blueprint.classes - 1}"
        rules[f"support_labels must {rule}."] = tf.reduce_all((labels >= 0) & (labels < way))
        if method.max_way is not None:
            rules[f"This model tells at most {method.max_way} classes apart."] = (
                way <= method.max_way
            )
    with tf.control_dependencies([tf.Assert(holds, [rule]) for rule, holds in rules.items()]):
        return Support(tf.identity(images), None if labels is None else tf.one_hot(labels, way))

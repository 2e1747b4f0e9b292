"""Writing a method as a SavedModel that needs only TensorFlow."""

import shutil
from pathlib import Path

import tensorflow as tf

from cdfsl_tf.methods.base import Method, State, Support


def export(method: Method, path: Path) -> None:
    """Writes the signatures `serving_default`, `adapt` and `classify` to the folder `path`."""
    images = tf.TensorSpec([None, *method.blueprint.image_shape], tf.uint8)
    support = {"support_images": images}
    if method.needs_labels:
        support["support_labels"] = tf.TensorSpec([None], tf.int32)

    @tf.function(autograph=False)
    def adapt(support_images: tf.Tensor, support_labels: tf.Tensor | None = None) -> State:
        return method.adapt(_checked(method, support_images, support_labels))

    @tf.function(autograph=False)
    def classify(query_images: tf.Tensor, **state: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(method.classify(state, query_images))}

    @tf.function(autograph=False)
    def serve(query_images: tf.Tensor, **support: tf.Tensor) -> dict[str, tf.Tensor]:
        return classify(query_images=query_images, **adapt(**support))

    signatures = {"adapt": adapt.get_concrete_function(**support)}
    state = tf.nest.map_structure(
        lambda x: tf.TensorSpec(x.shape, x.dtype), signatures["adapt"].structured_outputs
    )
    signatures["classify"] = classify.get_concrete_function(query_images=images, **state)
    signatures["serving_default"] = serve.get_concrete_function(query_images=images, **support)
    module = tf.Module()
    module.weights = [weight.value for weight in method.weights]

    partial, old = (path.with_name(f".{path.name}.{suffix}") for suffix in ("partial", "old"))
    shutil.rmtree(partial, ignore_errors=True)
    # The inner loop's gradients are already ordinary operations in these graphs.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(partial), signatures, options)
    if path.exists():
        shutil.rmtree(old, ignore_errors=True)
        path.rename(old)
    partial.rename(path)
    shutil.rmtree(old, ignore_errors=True)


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

"""Writing a model as a SavedModel that needs only TensorFlow."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from cdfsl_tf import files
from cdfsl_tf.methods.base import State
from cdfsl_tf.prediction import decoding
from cdfsl_tf.prediction.served import Served, traced

_FILES = tf.TensorSpec([None], tf.string)


def export(served: Served, path: Path) -> None:
    """Writes the folder `path`, with the signatures that docs/deployment.md lists."""
    module = tf.Module()
    module.weights = list(served.weights)
    # The inner loop's gradients are already ordinary operations in these graphs.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with files.replacing_folder(path) as partial:
        tf.saved_model.save(module, str(partial), _signatures(served), options)


def _signatures(served: Served) -> dict[str, Any]:
    support = served.support_inputs
    labels = {name: spec for name, spec in support.items() if name == "support_labels"}

    def decode(files: tf.Tensor) -> State:
        def one(file: tf.Tensor) -> tf.Tensor:
            image = decoding.read(file, served.reading_shape, keep_aspect=bool(served.frame))
            if not served.frame:
                return image
            return served.frame(images=image[None], sizes=tf.shape(image)[None, :2])["images"][0]

        spec = tf.TensorSpec(served.image_shape, tf.uint8)
        images = tf.map_fn(one, files, fn_output_signature=spec)
        return served.match_ink(images=images) if served.match_ink else {"images": images}

    def serve(query_images: tf.Tensor, **support: tf.Tensor) -> State:
        return served.classify(query_images=query_images, **served.adapt(**support))

    def serve_files(support_files: tf.Tensor, query_files: tf.Tensor, **labels: tf.Tensor) -> State:
        support, query = (graphs["decode"](files=x)["images"] for x in (support_files, query_files))
        return serve(query, support_images=support, **labels)

    graphs = {"adapt": served.adapt, "classify": served.classify}
    graphs["decode"] = traced(decode, files=_FILES)
    graphs["serving_default"] = traced(serve, query_images=support["support_images"], **support)
    graphs["serving_files"] = traced(
        serve_files, support_files=_FILES, query_files=_FILES, **labels
    )
    graphs |= {name: x for name in ("frame", "match_ink") if (x := getattr(served, name))}
    adapted = served.ready
    if names := adapted.class_names if adapted else served.class_names:
        graphs["class_names"] = traced(lambda: {"class_names": tf.constant(names)})
    if adapted:
        values = {name: x.numpy() for name, x in adapted.state.items()}
        graphs["state"] = traced(lambda: {name: tf.constant(x) for name, x in values.items()})

        def predict(files: tf.Tensor) -> State:
            images = graphs["decode"](files=files)["images"]
            answer = served.classify(query_images=images, **graphs["state"]())
            return {**answer, "labels": tf.gather(names, tf.argmax(answer["probabilities"], 1))}

        graphs["predict"] = traced(predict, files=_FILES)
    return graphs

"""The model-based baseline of the DDML paper, MBB: an LSTM reads the labelled support set."""

from typing import Any

import keras
import tensorflow as tf

from cdfsl_tf.data.rounds import joined
from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss
from cdfsl_tf.methods.base import State, Support, support_of
from cdfsl_tf.methods.erm import Erm, query_loss
from cdfsl_tf.networks.block import glorot
from cdfsl_tf.noise import TaskNoise

_UNITS = 256


class Hashed(keras.layers.Layer):
    """A backbone's features, and last a hash of the image.

    Reading a set in the order of its hashes shuffles it, in the same way however it was given.
    """

    def __init__(self, backbone: keras.Layer) -> None:
        super().__init__(name="hashed", dtype="float32")
        self.backbone = backbone

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        digits = tf.cast(tf.fingerprint(images)[:, :3], tf.float32)  # 24 bits fit a float32.
        hashes = tf.reduce_sum(digits * [1, 2**8, 2**16], 1, keepdims=True)
        return tf.concat([self.backbone(images, training=training), hashes], 1)


class Mbb(Erm):
    """The LSTM's last output gives a FiLM of the predictor's features and an offset of its logits.

    `adapt` and `classify` accept a leading axis of tasks.
    """

    needs_labels = True

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options)
        self.hashed = Hashed(self.backbone)
        self.lstm = keras.layers.LSTM(
            _UNITS,
            kernel_initializer=glorot(blueprint.rng),
            recurrent_initializer=glorot(blueprint.rng),
            use_cudnn=False,  # Or a SavedModel from a GPU would run only on one.
            dtype="float32",
            name="lstm",
        )
        outputs = 2 * self.feature_size + blueprint.classes
        self.emit = keras.layers.Dense(
            outputs, kernel_initializer="zeros", dtype="float32", name="emit"
        )
        self.adapt(Support(blueprint.blank_image(), tf.one_hot([0], blueprint.classes)))

    @property
    def embedder(self) -> keras.layers.Layer:
        return self.hashed

    def adapt(self, support: Support) -> State:
        embeddings = self.embed(support.images)
        examples = tf.concat([embeddings[..., :-1], support.labels], -1)
        tasks = embeddings.shape.rank - 2
        examples = tf.gather(examples, tf.argsort(embeddings[..., -1]), batch_dims=tasks)
        last = self.lstm(examples)[:, None] if tasks else self.lstm(examples[None])
        parts = tf.split(self.emit(last), [self.feature_size] * 2 + [self.blueprint.classes], -1)
        return dict(zip(("scale", "shift", "offset"), parts, strict=True))

    def features(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return (1 + state["scale"]) * self.embed(images)[..., :-1] + state["shift"]

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return super().classify(state, images) + state["offset"]

    def task_logits(self, tasks: Tasks, classes: int) -> tf.Tensor:
        return self.classify(self.adapt(support_of(tasks, classes)), tasks.query)

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        # All the images pass through the backbone together, to share batch-norm moments.
        sets = [tf.concat([tasks.support, tasks.query], 1) for tasks in batch]
        sizes = [x.shape[0] * x.shape[1] for x in sets]
        embedded, logits = tf.split(self.embed(joined(sets), training=True), sizes), []
        for tasks, images, vectors in zip(batch, sets, embedded, strict=True):
            vectors, shots = tf.reshape(vectors, [*images.shape[:2], -1]), tasks.support.shape[1]
            tasks = tasks._replace(support=vectors[:, :shots], query=vectors[:, shots:])
            logits.append(self.task_logits(tasks, self.blueprint.classes))
        return query_loss(batch, joined(logits))

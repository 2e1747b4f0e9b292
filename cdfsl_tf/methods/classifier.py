"""A plain classifier over the dataset's classes: DIVA's z_y encoder and class head alone."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.data.tasks import Examples, TaskSampler
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.base import Method, State, Support
from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.networks.variational import LATENT_SIZE, Gaussian, Means
from cdfsl_tf.noise import TaskNoise


class Classifier(Method):
    """Trains on single images with cross-entropy, and ignores the support set."""

    LATENTS: ClassVar[tuple[str, ...]] = ("z_y",)
    default_backbone = "diva_conv"
    needs_labels = False
    dataset_classes = True

    def __init__(self, blueprint: Blueprint, options: Any) -> None:
        super().__init__(blueprint, options)
        self.encoders = {
            latent: Gaussian(blueprint.make_backbone(f"{latent}_backbone"), blueprint.rng, latent)
            for latent in self.LATENTS
        }
        for encoder in self.encoders.values():
            encoder(blueprint.blank_image())
        self.z_y_mean = self.encoder(["z_y"])
        self.class_head = dense(blueprint.classes, blueprint.rng, "class_head")
        self.class_head(tf.zeros([1, LATENT_SIZE]))

    def encoder(self, latents: Sequence[str]) -> keras.layers.Layer:
        """The network from images to the concatenated means of these latents."""
        return Means([self.encoders[latent] for latent in latents])

    @property
    def embedder(self) -> keras.layers.Layer:
        return self.z_y_mean

    def batches(self, *samplers: TaskSampler) -> Callable[[np.ndarray], Examples]:
        return samplers[0].examples

    def adapt(self, support: Support) -> State:
        return {"nothing": tf.zeros([0])}  # A SavedModel's signature must return something.

    def classify(self, state: State, images: tf.Tensor) -> tf.Tensor:
        return self.class_logits(self.embed(images))

    def class_logits(self, z_y: tf.Tensor) -> tf.Tensor:
        return self.class_head(tf.nn.relu(z_y))

    def training_loss(self, batch: Examples, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        z_y = self.embed(batch.images, training=True)
        return cross_entropy(batch.labels, self.class_logits(z_y))

"""The domain-invariant variational autoencoder, DIVA (Ilse, Tomczak, Louizos and Welling, 2020)."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf
from tensorflow_probability.python.distributions import Normal

from cdfsl_tf.data.tasks import Examples
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.networks.backbones import dense
from cdfsl_tf.networks.variational import LATENT_SIZE, Decoder, DenseBlock, Gaussian
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting

# Filters of the two transposed convolutions, and grey levels; one level means a Bernoulli pixel.
_DECODERS = {"slim": ((64, 16), 1), "published": ((128, 256), 256)}


@dataclasses.dataclass(frozen=True)
class DivaOptions(Settings):
    decoder: str = setting("slim", "The decoder's size and likelihood.", choices=_DECODERS)
    domain_weight: float = setting(
        2000.0, "Weight of the domain classifier (α_d).", low=0, high=1e6
    )
    class_weight: float = setting(3500.0, "Weight of the class classifier (α_y).", low=0, high=1e6)
    beta: float = setting(1.0, "Weight of the three KL terms (β).", low=0, high=1e6)
    kl_warm_up: float = setting(0.2, "Share of training over which β rises from 0.", low=0, high=1)


class Terms(NamedTuple):
    """The terms of DIVA's loss, each a mean over the images."""

    reconstruction: tf.Tensor
    kl: dict[str, tf.Tensor]
    domain: Loss
    label: Loss


class Diva(Classifier):
    """A VAE with latents for the domain (z_d), the class (z_y) and what is left (z_x).

    Training uses samples of the latents; classifying and embedding use their means.
    """

    Options = DivaOptions
    LATENTS = ("z_d", "z_x", "z_y")

    def __init__(self, blueprint: Blueprint, options: DivaOptions) -> None:
        super().__init__(blueprint, options)
        rng = blueprint.rng
        self.domain_prior = Gaussian(DenseBlock(LATENT_SIZE, rng), rng, "domain_prior")
        self.class_prior = Gaussian(DenseBlock(LATENT_SIZE, rng), rng, "class_prior")
        self.domain_head = dense(blueprint.domains, rng, "domain_head")
        self.decoder = Decoder(blueprint.image_shape, *_DECODERS[options.decoder], rng)
        self.domain_prior(tf.zeros([1, blueprint.domains]))
        self.class_prior(tf.zeros([1, blueprint.classes]))
        self.domain_head(tf.zeros([1, LATENT_SIZE]))
        self.decoder(tf.zeros([1, 3 * LATENT_SIZE]))

    def training_loss(self, batch: Examples, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        options, terms = self.options, self.terms(batch, noise)
        warmth = tf.minimum(1.0, progress / options.kl_warm_up) if options.kl_warm_up else 1.0
        value = (
            terms.reconstruction
            + options.beta * warmth * tf.add_n(list(terms.kl.values()))
            + options.domain_weight * terms.domain.value
            + options.class_weight * terms.label.value
        )
        return Loss(value, terms.label.accuracy)

    def terms(self, batch: Examples, noise: TaskNoise) -> Terms:
        domains = tf.one_hot(batch.domains, self.blueprint.domains)
        labels = tf.one_hot(batch.labels, self.blueprint.classes)
        priors = {
            "z_d": Normal(*self.domain_prior(domains, training=True)),
            "z_x": Normal(0.0, 1.0),
            "z_y": Normal(*self.class_prior(labels, training=True)),
        }
        z, kl = {}, {}
        for name, prior in priors.items():
            posterior = Normal(*self.encoders[name](batch.images, training=True))
            z[name] = posterior.loc + posterior.scale * noise.normal(posterior.loc.shape)
            kl[name] = _per_image(posterior.log_prob(z[name]) - prior.log_prob(z[name]))

        logits = self.decoder(tf.concat(list(z.values()), 1), training=True)
        if self.decoder.levels == 1:
            targets = tf.cast(batch.images, tf.float32) / 255
            pixels = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits[..., 0])
        else:
            targets = tf.cast(batch.images, tf.int32)
            pixels = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        return Terms(
            reconstruction=_per_image(pixels),
            kl=kl,
            domain=cross_entropy(batch.domains, self.domain_head(tf.nn.relu(z["z_d"]))),
            label=cross_entropy(batch.labels, self.class_logits(z["z_y"])),
        )

    def reconstruct(self, images: tf.Tensor, latents: tuple[str, ...] = LATENTS) -> tf.Tensor:
        """The expected pixels, from 0 to 1, given the means of `latents` and zeros for the rest."""
        means = [self.encoders[name](images)[0] * float(name in latents) for name in self.LATENTS]
        logits = self.decoder(tf.concat(means, 1))
        if self.decoder.levels == 1:
            return tf.sigmoid(logits[..., 0])
        return tf.reduce_sum(tf.nn.softmax(logits) * tf.linspace(0.0, 1.0, logits.shape[-1]), -1)


def _per_image(values: tf.Tensor) -> tf.Tensor:
    """The sum over each image's values, averaged over the images."""
    return tf.reduce_sum(values) / values.shape[0]

"""Latent embedding optimisation (Rusu et al., 2019)."""

import dataclasses
import math
from collections.abc import Callable

import keras
import tensorflow as tf
from tensorflow_probability.python.distributions import Normal

from cdfsl_tf.data.tasks import Tasks
from cdfsl_tf.learner import Blueprint, Loss, cross_entropy
from cdfsl_tf.methods.base import State, class_means, support_of
from cdfsl_tf.methods.embedding import EmbeddingMethod
from cdfsl_tf.networks.block import glorot
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting

# A departure from the paper. The latent loop can raise a deviation, which lengthens its next
# step; unbounded, that overflows at the learning rates that a short run needs.
_MOST_RAW_DEVIATION = 2.0
_MOST_PAIRED_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class LeoOptions(Settings):
    inner_steps: int = setting(5, "Gradient steps on the latent codes.", low=0, high=100)
    finetune_steps: int = setting(5, "Gradient steps on the class weights.", low=0, high=100)
    latent_size: int = setting(64, "Size of a class's code z.", low=1, high=1024)
    dropout: float = setting(0.5, "Dropout on the embeddings.", low=0, high=0.99)
    kl_weight: float = setting(1e-3, "Weight of the codes' KL term (β).", low=0, high=1000)
    encoder_penalty: float = setting(
        1e-9, "Weight of the gap between initial and adapted codes (γ).", low=0, high=1000
    )
    l2_penalty: float = setting(1e-8, "Weight decay on LEO's matrices (λ₁).", low=0, high=1000)
    orthogonality_penalty: float = setting(
        1e-3, "Weight of the correlation among the decoder's rows (λ₂).", low=0, high=1000
    )


class Leo(EmbeddingMethod):
    """Adapts a low-dimensional code for each class, and decodes it into a linear classifier.

    Each support example carries its own copy of its class's code. With `noise`, codes and
    weights are sampled and the embeddings dropped out; without, every sample is its mean.
    """

    Options = LeoOptions

    def __init__(self, blueprint: Blueprint, options: LeoOptions) -> None:
        super().__init__(blueprint, options)
        size, latent = self.embedding_size, options.latent_size

        def matrix(name: str, rows: int, columns: int) -> keras.Variable:
            return self.add_weight((rows, columns), glorot(blueprint.rng), name=name)

        def rates(name: str, count: int, initial: float) -> keras.Variable:
            return self.add_weight((count,), keras.initializers.Constant(initial), name=name)

        self.encoder = matrix("encoder", size, latent)
        self.relation = [matrix(f"relation{i}", 2 * latent, 2 * latent) for i in range(3)]
        self.decoder = matrix("decoder", latent, 2 * size)
        self.latent_rates = rates("latent_rates", latent, 1.0)
        self.finetune_rates = rates("finetune_rates", size, 0.001)

    def fit_head(self, embeddings: tf.Tensor, labels: tf.Tensor) -> State:
        return self._fit(embeddings, labels, noise=None)[0]

    def head_logits(self, state: State, embeddings: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.math.l2_normalize(embeddings, -1), state["weights"], transpose_b=True)

    def head_loss(self, tasks: Tasks, noise: TaskNoise) -> Loss:
        options = self.options
        state, code_penalty = self._fit(*support_of(tasks, self.blueprint.classes), noise)
        query = self._dropout(tf.math.l2_normalize(tasks.query, -1), noise)
        loss = cross_entropy(tasks.query_labels, tf.matmul(query, state["weights"], False, True))

        matrices = [self.encoder, *self.relation, self.decoder]
        l2 = tf.add_n([tf.nn.l2_loss(matrix.value) for matrix in matrices])
        rows = tf.math.l2_normalize(self.decoder.value, 1)
        overlap = tf.matmul(rows, rows, transpose_b=True) - tf.eye(options.latent_size)
        weight_penalty = options.l2_penalty * l2
        weight_penalty += options.orthogonality_penalty * tf.reduce_mean(tf.square(overlap))
        return loss._replace(value=loss.value + code_penalty + weight_penalty)

    def clip_gradient(self, gradient: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_norm(tf.clip_by_value(gradient, -0.1, 0.1), 0.1)

    def _fit(
        self, embeddings: tf.Tensor, labels: tf.Tensor, noise: TaskNoise | None
    ) -> tuple[State, tf.Tensor]:
        """The class weights `[..., N, D]`, and the weighted KL and encoder penalties."""
        options = self.options
        embeddings = tf.math.l2_normalize(embeddings, -1)
        way = tf.cast(tf.shape(labels)[-1], tf.float32)
        glorot_deviation = tf.sqrt(2 / (self.embedding_size + way))

        def decode(codes: tf.Tensor) -> tf.Tensor:
            return _sample(_normal(_linear(codes, self.decoder.value), glorot_deviation), noise)[0]

        def support_loss(weights: tf.Tensor) -> tf.Tensor:
            dropped = self._dropout(embeddings, noise)
            logits = tf.matmul(dropped, class_means(labels, weights), transpose_b=True)
            return -tf.reduce_sum(labels * tf.nn.log_softmax(logits))

        posterior = self._encode(self._dropout(embeddings, noise), labels, noise is not None)
        initial, standardised = _sample(posterior, noise)
        codes = _descend(
            lambda codes: support_loss(decode(codes)),
            initial,
            self.latent_rates.value,
            options.inner_steps,
        )
        weights = _descend(
            support_loss, decode(codes), self.finetune_rates.value, options.finetune_steps
        )

        # log q(z) from the noise itself: z − μ is all rounding error when σ is at its floor.
        prior = Normal(0.0, 1.0)
        log_q = prior.log_prob(standardised) - tf.math.log(posterior.scale)
        kl = tf.reduce_mean(log_q - prior.log_prob(initial))
        gap = tf.reduce_mean(tf.square(tf.stop_gradient(codes) - initial))
        penalty = options.kl_weight * kl + options.encoder_penalty * gap
        return {"weights": class_means(labels, weights)}, penalty

    def _encode(self, embeddings: tf.Tensor, labels: tf.Tensor, training: bool = False) -> Normal:
        """The distribution of each support example's code, `[..., S, latent]`.

        The relation net's first and last layers are linear, so the first is applied before
        pairing and the last after averaging. Only the middle one sees all S² pairs. Outside
        training, a large support set goes through it a row at a time, in memory linear in S.
        """
        first, middle, last = (matrix.value for matrix in self.relation)
        u = _linear(embeddings, self.encoder.value)
        left, right = (_linear(u, half) for half in tf.split(first, 2))

        def relate(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
            pairs = tf.nn.relu(left[..., None, :] + right)
            return tf.reduce_mean(tf.nn.relu(_linear(pairs, middle)), -2)

        if training or (u.shape[-2] or math.inf) <= _MOST_PAIRED_AT_ONCE:
            related = relate(left, right[..., None, :, :])
        else:
            rows = tf.map_fn(lambda row: relate(row, right), keras.ops.moveaxis(left, -2, 0))
            related = keras.ops.moveaxis(rows, 0, -2)
        return _normal(labels @ _linear(class_means(labels, related), last), 0.0)

    def _dropout(self, x: tf.Tensor, noise: TaskNoise | None) -> tf.Tensor:
        return x if noise is None else noise.dropout(x, self.options.dropout)


def _descend(
    loss: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, rates: tf.Tensor, steps: int
) -> tf.Tensor:
    """Gradient descent that can itself be differentiated. Tasks in a batch do not interact."""
    for _ in range(steps):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss(x)
        x = x - rates * tape.gradient(value, x)
    return x


def _linear(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    return tf.tensordot(x, matrix, 1)


def _normal(parameters: tf.Tensor, deviation_at_zero: tf.Tensor | float) -> Normal:
    mean, raw = tf.split(parameters, 2, -1)
    raw = tf.minimum(raw, _MOST_RAW_DEVIATION)
    return Normal(mean, tf.maximum(tf.exp(raw) - 1 + deviation_at_zero, 1e-10))


def _sample(normal: Normal, noise: TaskNoise | None) -> tuple[tf.Tensor, tf.Tensor]:
    """A reparameterised sample μ + σε, and its ε."""
    if noise is None:
        return normal.loc, tf.zeros_like(normal.loc)
    standardised = noise.normal(normal.loc.shape)
    return normal.loc + normal.scale * standardised, standardised

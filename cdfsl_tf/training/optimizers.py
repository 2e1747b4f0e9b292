"""The optimisers and their learning-rate schedule."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cdfsl_tf.config import Config

_WARM_UP_SHARE = 0.02
_FINAL_RATE_SHARE = 0.01


class Adam(keras.optimizers.Adam):
    """Adam for gradients that are already summed over replicas.

    Keras would sum them itself, but only after the point at which they must be clipped. A
    weight that has a `rate_share` learns at that share of the rate, and does not decay.
    """

    def build(self, weights: Sequence[keras.Variable]) -> None:
        super().build(weights)
        self._shares = tuple(getattr(weight, "rate_share", 1.0) for weight in weights)

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        share = self._shares[self._get_variable_index(variable)]
        self.move(gradient, variable, share * learning_rate)

    def move(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        super().update_step(gradient, variable, learning_rate)

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars


class Muon(Adam):
    """Muon (Jordan et al., 2024) for kernels and matrices, and Adam for vectors.

    A kernel moves along its momentum with all singular values made equal, and about as far as
    Adam would move it, so that one rate serves both. Keras's own Muon leaves out convolutions.
    """

    def move(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if len(variable.shape) < 2:
            return super().move(gradient, variable, learning_rate)
        momentum = self._momentums[self._get_variable_index(variable)]
        moved = self.beta_1 * momentum + (1 - self.beta_1) * gradient
        self.assign(momentum, moved)
        ahead = self.beta_1 * moved + (1 - self.beta_1) * gradient
        direction = orthogonalised(tf.reshape(ahead, [-1, variable.shape[-1]]))
        length = 0.2 * math.sqrt(max(direction.shape)) * learning_rate
        self.assign_sub(variable, tf.reshape(length * direction, variable.shape))


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """U Vᵀ of the matrix's U S Vᵀ, roughly: five Newton-Schulz steps bring S to about 0.7-1.2."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(orthogonalised(tf.transpose(matrix)))
    x = matrix / (tf.norm(matrix) + 1e-12)
    # Each step multiplies x by a polynomial in xᵀx, so all five can work on that small matrix.
    gram, identity = tf.matmul(x, x, transpose_a=True), tf.eye(x.shape[1])
    product = identity
    for _ in range(5):
        factor = 3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram
        product, gram = product @ factor, factor @ gram @ factor
    return x @ product


def make_optimizer(config: Config, schedule_steps: int, weights: Sequence[keras.Variable]) -> Adam:
    """The config's optimiser, built for these weights. Vectors have no weight decay."""
    kind = {"adam": Adam, "muon": Muon}[config.optimizer]
    rate, decay = _learning_rate(config, schedule_steps), config.weight_decay or None
    optimizer = kind(rate, weight_decay=decay, name=config.optimizer)
    kept = [weight for weight in weights if weight.ndim < 2 or hasattr(weight, "rate_share")]
    optimizer.exclude_from_weight_decay(kept)
    optimizer.build(weights)
    return optimizer


def _learning_rate(config: Config, schedule_steps: int) -> Any:
    if config.schedule == "constant":
        return float(config.learning_rate)
    warm_up = int(_WARM_UP_SHARE * schedule_steps)
    return keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=config.learning_rate / (warm_up + 1),
        warmup_target=config.learning_rate,
        warmup_steps=warm_up,
        decay_steps=schedule_steps - warm_up,
        alpha=_FINAL_RATE_SHARE,
    )

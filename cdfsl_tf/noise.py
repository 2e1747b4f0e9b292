"""Training noise that depends on the task, never on the replica or on its neighbours."""

import math
from collections.abc import Sequence

import tensorflow as tf


class TaskNoise:
    """Random tensors `[T, ...]` whose row t is a function of `keys[t]` and the draws before it.

    TensorFlow's stateless generators take one key a call. This hashes a counter under all T keys
    at once, in elementwise operations that XLA fuses.

    Args:
        keys: uint32 `[T, 2]`.
    """

    def __init__(self, keys: tf.Tensor) -> None:
        self.keys = keys
        self._drawn = 0

    def uniform(self, shape: Sequence[int]) -> tf.Tensor:
        """Values strictly between 0 and 1. `shape` starts with T."""
        start, self._drawn = self._drawn, self._drawn + math.prod(shape[1:])
        counters = tf.cast(tf.range(start, self._drawn), tf.uint32)
        bits = _mix(_mix(counters + self.keys[:, :1]) ^ self.keys[:, 1:])
        # 23 bits and a half fit a float32 exactly.
        fraction = tf.cast(tf.bitcast(tf.bitwise.right_shift(bits, 9), tf.int32), tf.float32)
        return tf.reshape((fraction + 0.5) * 2.0**-23, shape)

    def normal(self, shape: Sequence[int]) -> tf.Tensor:
        """Standard normal values."""
        return math.sqrt(2) * tf.math.erfinv(2 * self.uniform(shape) - 1)

    def dropout(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """Zeroes a share `rate` of `x` and rescales the rest."""
        if rate == 0:
            return x
        return x * tf.where(self.uniform(x.shape) < rate, 0.0, 1 / (1 - rate))


def _mix(x: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser, a bijection of uint32."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ tf.bitwise.right_shift(x, shift)) * multiplier
    return x ^ tf.bitwise.right_shift(x, 16)

"""Counter-based random numbers: a batch draws at once, yet each key has its own stream."""

import hashlib
import math

import numpy as np
from scipy import special

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _mix(words: np.ndarray) -> np.ndarray:
    """SplitMix64's output function (Steele et al., 2014), a bijection of uint64. In place."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


class Noise:
    """One SplitMix64 stream per key.

    Every draw returns `[len(keys), *shape]`. Row i depends only on `keys[i]`, `purpose` and the
    shapes drawn before, never on the other keys.
    """

    def __init__(self, keys: np.ndarray, purpose: str) -> None:
        salt = int.from_bytes(hashlib.sha256(purpose.encode()).digest()[:8], "little")
        self._seeds = _mix(np.asarray(keys).astype(np.uint64) ^ np.uint64(salt))
        self._position = 1

    def __len__(self) -> int:
        return len(self._seeds)

    def words(self, count: int) -> np.ndarray:
        """The next `count` uint64 values of each stream."""
        counters = np.arange(self._position, self._position + count, dtype=np.uint64)
        self._position += count
        return _mix(self._seeds[:, None] + counters * _GOLDEN_GAMMA)

    def uniform(self, *shape: int) -> np.ndarray:
        """float32 values strictly between 0 and 1."""
        size = math.prod(shape)
        halves = self.words((size + 1) // 2).astype("<u8", copy=False).view("<u4")[:, :size]
        # 23 bits and a half fit a float32 exactly, so nothing rounds to 0 or 1.
        values = (halves >> 9).view("<i4").astype(np.float32)
        values += 0.5
        values *= 2.0**-23
        return values.reshape(len(self), *shape)

    def normal(self, *shape: int) -> np.ndarray:
        """Standard normal float32 values."""
        return special.ndtri(self.uniform(*shape))

    def integers(self, count: int, *shape: int) -> np.ndarray:
        """int32 values from 0 to `count` - 1, for counts far below 2**23."""
        return (self.uniform(*shape) * count).astype(np.int32)

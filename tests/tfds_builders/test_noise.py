import hashlib

import numpy as np
import pytest
from scipy import stats

from tfds_builders.noise import Noise


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def splitmix64(seed, count):
    return [mix((seed + step * 0x9E3779B97F4A7C15) % 2**64) for step in range(1, count + 1)]


@pytest.mark.parametrize("key", [0, 1, -1, 2**62])
def test_each_key_has_a_splitmix64_stream_that_continues_across_draws(key):
    assert splitmix64(0, 1) == [0xE220A8397B1DCDAF]
    salt = int.from_bytes(hashlib.sha256(b"fog").digest()[:8], "little")
    noise = Noise(np.array([7, key]), "fog")
    drawn = noise.words(3)[1].tolist() + noise.words(2)[1].tolist()
    assert drawn == splitmix64(mix(key % 2**64 ^ salt), 5)


def test_distributions():
    noise = Noise(np.arange(200), "test")
    uniform = noise.uniform(9, 11)
    assert uniform.shape == (200, 9, 11)
    assert uniform.min() > 0 and uniform.max() < 1
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
    assert stats.kstest(noise.normal(99).ravel(), "norm").pvalue > 0.001
    counts = np.bincount(noise.integers(27, 99).ravel())
    assert len(counts) == 27
    assert stats.chisquare(counts).pvalue > 0.001


def test_neighbouring_keys_positions_and_purposes_are_uncorrelated():
    keys = np.arange(20_000)
    a, b = Noise(keys, "a").uniform(3), Noise(keys, "b").uniform(3)
    correlations = np.corrcoef(np.hstack([a, b, Noise(keys + 1, "a").uniform(3)]).T)
    assert np.abs(correlations - np.eye(9)).max() < 0.03

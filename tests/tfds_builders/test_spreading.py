import numpy as np
import pytest

from tfds_builders import spreading


@pytest.mark.parametrize("seed", range(10))
def test_domains_get_distinct_images_in_proportion_and_images_are_used_equally(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, rng.integers(100, 300), p=[0.1, 0.2, 0.3, 0.4])
    sizes = rng.integers(0, 100, 12)
    images, domains = spreading.spread(labels, sizes)
    assert np.ptp(np.bincount(images, minlength=len(labels))) <= 1
    for domain, size in enumerate(sizes):
        own = images[domains == domain]
        assert len(own) == len(set(own)) == size
        expected = size * np.bincount(labels) / len(labels)
        assert np.abs(np.bincount(labels[own], minlength=4) - expected).max() < 2


def test_equal_sizes():
    used = np.array([False, True, True, False, True])
    assert spreading.equal_sizes(10, used).tolist() == [0, 3, 3, 0, 4]

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from cdfsl_tf.noise import TaskNoise

KEYS = tf.constant([[0, 0], [0, 1], [1, 0], [4_000_000_000, 7]], tf.uint32)


@pytest.mark.parametrize("name, reference", [("uniform", "uniform"), ("normal", "norm")])
def test_draws_follow_their_distribution_and_are_uncorrelated(name, reference):
    noise = TaskNoise(KEYS)
    rows = np.concatenate([getattr(noise, name)([4, 20_000]) for _ in range(2)])
    assert stats.kstest(rows.ravel(), reference).pvalue > 0.001
    assert abs(np.corrcoef([*rows[:, 1:], rows[0, :-1]]) - np.eye(9)).max() < 0.03


def test_a_tasks_noise_is_the_same_in_any_company_and_under_xla():
    together = tf.function(lambda keys: TaskNoise(keys).uniform([4, 3, 5]), jit_compile=True)(KEYS)
    np.testing.assert_array_equal(TaskNoise(KEYS[3:]).uniform([1, 3, 5]), together[3:])


def test_dropout_keeps_the_mean():
    dropped = TaskNoise(KEYS).dropout(tf.ones([4, 10_000]), 0.2).numpy()
    assert set(dropped.ravel()) == {0, 1.25}
    assert dropped.mean() == pytest.approx(1, abs=0.01)

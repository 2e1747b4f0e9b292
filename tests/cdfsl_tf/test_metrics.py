import numpy as np
import pytest

from cdfsl_tf import metrics
from cdfsl_tf.evaluation import Scores


def test_a_hand_worked_summary():
    correct = {"a": np.array([6, 8, 10]), "b": np.array([5, 5, 5]), "c": np.array([1, 2, 3])}
    summary = metrics.summarise(Scores(correct, 10, "digest"), seen=["a", "b"])
    assert (summary["average"], summary["worst"], summary["best"]) == (0.5, 0.2, 0.8)
    # Student's t is 4.3027 with 2 degrees of freedom and 2.7764 with 4.
    assert summary["domains"]["a"]["ci95"] == pytest.approx(4.3027 * 0.2 / 3**0.5, abs=1e-4)
    assert summary["seen"] == pytest.approx(
        {"accuracy": 0.65, "ci95": 2.7764 * 0.2 / 3**0.5 / 2}, abs=1e-4
    )
    assert summary["unseen"]["accuracy"] == 0.2
    stored = metrics.task_accuracies({**summary, "way": 5, "queries": 2})
    assert stored["c"].tolist() == [0.1, 0.2, 0.3]


def test_intervals_cover_the_truth_95_times_in_100():
    rng, rates = np.random.default_rng(0), np.array([[0.3], [0.9]])
    estimates = [
        metrics.mean_and_interval(list(rng.binomial(50, rates, (2, 30)) / 50)) for _ in range(2000)
    ]
    covered = np.mean([abs(x["accuracy"] - 0.6) < x["ci95"] for x in estimates])
    assert covered == pytest.approx(0.95, abs=0.015)

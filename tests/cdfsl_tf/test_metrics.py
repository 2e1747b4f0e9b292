import numpy as np
import pytest

from cdfsl_tf import metrics
from cdfsl_tf.evaluation import Scores


def test_a_hand_worked_summary():
    correct = {"a": np.array([6, 8, 10]), "b": np.array([5, 5, 5]), "c": np.array([1, 2, 3])}
    summary = metrics.summarise(
        Scores(correct, dict.fromkeys(correct, 10), "digest"), seen=["a", "b"]
    )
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


def test_a_grid_by_hand():
    correct = {"a/2x1": [2, 2], "a/2x2": [1, 3], "b/2x1": [0, 1], "b/2x2": [4, 2]}
    queries = {name: 2 * int(name[-1]) for name in correct}
    scores = Scores({k: np.array(x) for k, x in correct.items()}, queries, "digest", images=4)
    summary = metrics.summarise(scores, ["a"], {"light": ["a", "b", "c"], "shape": ["2x1", "2x2"]})
    assert (summary["best"], summary["average"], summary["worst"]) == (1, 0.625, 0.25)
    assert (summary["seen"]["accuracy"], summary["unseen"]["accuracy"]) == (0.75, 0.5)
    along = summary["grid"]["dimensions"]
    assert {k: x["accuracy"] for k, x in along["light"].items()} == {"a": 0.75, "b": 0.5}
    assert {k: x["accuracy"] for k, x in along["shape"].items()} == {"2x1": 0.625, "2x2": 0.625}


def test_the_worst_cell_by_chance_matches_a_simulation():
    worst = np.random.default_rng(0).binomial(600, 0.95, (2000, 288)).min(1).mean() / 600
    assert metrics.worst_by_chance(0.95, 600, 288) == pytest.approx(worst, abs=3e-4)

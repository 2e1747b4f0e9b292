import numpy as np
import pytest

from cdfsl_tf import metrics
from cdfsl_tf.evaluation import Scores
from cdfsl_tf.reports import comparison, probes


def result(counts, digest="same"):
    scores = Scores(
        {"old": np.array([9, 9, 9]), "new": np.array(counts)}, {"old": 10, "new": 10}, digest
    )
    return {**metrics.summarise(scores, seen=["old"]), "way": 5, "queries": 2}


def test_pairing_removes_the_spread_between_tasks():
    first, second = result([3, 6, 9]), result([2, 5, 8])
    assert comparison.paired_difference(first, second, seen=False) == {"accuracy": 0.1, "ci95": 0}
    assert comparison.paired_difference(first, second, seen=True)["accuracy"] == 0
    assert comparison.paired_difference(first, result([2, 5, 8], "other"), seen=False) is None


@pytest.mark.parametrize(
    "gap, interval, verdict",
    [
        (0.05, 0.01, "held"),
        (-0.05, 0.01, "failed"),
        (0.02, 0.01, "unresolved"),
        (0.05, 0.06, "unresolved"),
    ],
)
def test_a_verdict_needs_a_gap_beyond_the_interval_and_the_spread(gap, interval, verdict):
    assert comparison.verdict({"accuracy": gap, "ci95": interval}, spread=0.03) == verdict


def test_a_row_with_one_seed_is_given_the_default_spread():
    close, apart = [result([5, 5, 5])] * 2, [result([5, 5, 5]), result([6, 6, 6])]
    assert comparison.seed_spread(close, close) == 0
    assert comparison.seed_spread(close, close[:1]) == 0.03
    assert comparison.seed_spread(apart, close[:1]) == pytest.approx(0.1)


def test_a_probe_finds_what_is_there_and_cannot_recognise_source_images():
    rng, sources = np.random.default_rng(0), np.repeat(np.arange(400), 3)
    fingerprints, targets = rng.standard_normal((400, 250))[sources], sources % 2
    assert probes.probe(fingerprints, targets, sources) < 0.65
    assert probes.probe(fingerprints[:, :5] + 9 * targets[:, None], targets, sources) == 1

"""Two real worker processes on loopback."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cdfsl_tf
from cdfsl_tf import metrics, models
from cdfsl_tf.methods import METHODS
from cdfsl_tf.training import checkpoints

TRAIN = """
import json, sys, cdfsl_tf
for name, settings in json.loads(sys.argv[2]).items():
    cdfsl_tf.train(cdfsl_tf.Config(**settings), f"{sys.argv[1]}/{name}")
"""
ON_EMBEDDER = {"embedder": "diva", "pretrain_steps": 2, "pretrain_batch": 8}
EXTRAS = {
    "film": {**ON_EMBEDDER, "options": {"inner_steps": 1, "finetune_steps": 1}},
    "cosine": {"optimizer": "muon", "backbone": "stroke_net"},
    **dict.fromkeys(("leo", "maml", "maml_global"), {"options": {"inner_steps": 1}}),
    **dict.fromkeys(("classifier", "diva"), {"tasks_per_step": 8, "tasks_per_group": 4}),
}


def ended(workers, timeout=600):
    with ThreadPoolExecutor() as pool:
        logs = list(pool.map(lambda worker: worker.communicate(timeout=timeout)[1], workers))
    return [worker.returncode for worker in workers], logs


def command(settings, **changes):
    return ["-m", "binaries.train", *(f"--{k}={x}" for k, x in (settings | changes).items())]


def momentum(folder):
    """A fixed multiple of the gradients."""
    stored = models.validated_checkpoint(folder).optimizer
    return np.concatenate([x.ravel() for name, x in sorted(stored.items()) if "momentum" in name])


@pytest.mark.parametrize(
    "methods",
    [["protonet"], pytest.param([x for x in METHODS if x != "protonet"], marks=pytest.mark.full)],
    ids=["protonet", "the rest"],
)
def test_two_workers_on_an_unbuilt_dataset_equal_one(methods, own_run, start_workers, tmp_path):
    # With rates of zero, both steps' gradients are at the initial weights.
    still = own_run | {"learning_rate": 0, "pretrain_learning_rate": 0}
    runs = {x: still | {"method": x} | EXTRAS.get(x, {}) for x in methods}
    workers = start_workers(*(["-c", TRAIN, tmp_path / x, json.dumps(runs)] for x in "ab"))
    statuses, logs = ended(workers)
    assert statuses == [0, 0], logs
    assert not (tmp_path / "b").exists()
    assert "".join(logs).count("Building domain_folder") == 1

    for name, settings in runs.items():
        one, two = tmp_path / "alone" / name, tmp_path / "a" / name
        alone, shared = (
            cdfsl_tf.train(cdfsl_tf.Config(**settings), one),
            metrics.read(two / "metrics.json"),
        )
        assert shared["tasks_digest"] == alone["tasks_digest"]
        assert list(shared["domains"]) == list(alone["domains"])
        assert shared["average"] == pytest.approx(alone["average"], abs=0.03)
        for stage in (".", "embedder") if "embedder" in settings else ".":
            expected = momentum(one / stage)
            assert np.linalg.norm(momentum(two / stage) - expected) < 1e-3 * np.linalg.norm(
                expected
            )


@pytest.mark.full
def test_a_mistake_on_one_worker_stops_both_with_its_cause(own_run, start_workers, tmp_path):
    settings = own_run | {"workdir": tmp_path / "run"}
    statuses, logs = ended(start_workers(command(settings), command(settings, seed=1)))
    assert statuses == [1, 1]
    assert all("The workers differ in seed" in log for log in logs)

    (tmp_path / "run/checkpoints").mkdir(parents=True)
    statuses, logs = ended(start_workers(command(settings), command(settings)))
    assert statuses == [1, 1]
    assert all("no run.json" in log for log in logs)


@pytest.mark.full
def test_a_stopped_worker_ends_the_job_and_a_restart_continues_it(own_run, start_workers, tmp_path):
    settings = own_run | {"steps": 800, "validations": 40}
    broken, reached = command(settings, workdir=tmp_path / "broken"), 0
    for victim, number in ((1, signal.SIGTERM), (1, signal.SIGKILL), (0, signal.SIGKILL)):
        workers = start_workers(broken, broken)
        next(line for line in workers[0].stderr if ", loss " in line)
        workers[victim].send_signal(number)
        statuses, logs = ended(workers, timeout=90)
        assert 0 not in statuses
        assert "Traceback" not in "".join(logs), logs
        assert checkpoints.load(tmp_path / "broken/checkpoints").progress.step >= max(1, reached)
        reached = checkpoints.load(tmp_path / "broken/checkpoints").progress.step

    for flags in (broken, command(settings, workdir=tmp_path / "whole")):
        assert ended(start_workers(flags, flags))[0] == [0, 0]
    resumed, unbroken = (models.validated_checkpoint(tmp_path / x) for x in ("broken", "whole"))
    np.testing.assert_equal(resumed.weights, unbroken.weights)

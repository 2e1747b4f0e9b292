"""Runs that are killed, or that fill the disk, and are then started again."""

import multiprocessing
import resource
import signal

import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf import UserError, metrics, models
from cdfsl_tf.training import checkpoints

# Run in a child process: dies at the nth call of a function whose arguments mention `text`.
DOOMED = """
import os, pkgutil, signal, threading, cdfsl_tf

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def fuse(*arguments, **named):
    global nth
    nth -= text in str(arguments[0])
    if nth == 0:
        threading.Timer(delay, die).start() if delay else die()
        nth = -1
    return original(*arguments, **named)

if target:
    owner, _, name = target.rpartition(".")
    original = getattr(pkgutil.resolve_name(owner), name)
    setattr(pkgutil.resolve_name(owner), name, fuse)
cdfsl_tf.train(cdfsl_tf.Config(**settings), folder)
"""
BUILD = ("tfds_builders.base._serialise", "", 2, 0)
CACHE = ("pathlib.Path.replace", "train.uint8", 1, 0)
INDEX = ("pathlib.Path.replace", "validation.npz", 1, 0)
CHECKPOINT = ("pathlib.Path.replace", "step-", 2, 0)
WRITING = ("numpy.savez", "step-", 1, 0.001)
EXPORT = ("pathlib.Path.rename", "saved_model", 1, 0)
SAVING = ("tensorflow.saved_model.save", "", 1, 0.1)
RESULT = ("pathlib.Path.replace", "metrics.json", 1, 0)


def launch(settings, folder, moment=(None, "", 0, 0)):
    """Children are forked from a server that has imported TensorFlow but never used it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cdfsl_tf"])
    names = dict(zip(("target", "text", "nth", "delay"), moment, strict=True))
    process = context.Process(
        target=exec, args=(DOOMED, names | {"settings": settings, "folder": folder})
    )
    process.start()
    process.join()
    return process.exitcode


def at_random(count):
    delays = np.random.default_rng(0).uniform(0.01, 0.4, count)
    return [("cdfsl_tf.training.trainer.Trainer._record", "", 1, delay) for delay in delays]


@pytest.mark.parametrize(
    "steps, moments",
    [
        (8, [BUILD, CACHE, CHECKPOINT, EXPORT]),
        pytest.param(
            2000,
            [
                BUILD,
                CACHE,
                INDEX,
                WRITING,
                *at_random(11),
                CHECKPOINT,
                WRITING,
                SAVING,
                EXPORT,
                RESULT,
            ],
            marks=pytest.mark.full,
        ),
    ],
    ids=["4 kills", "20 kills"],
)
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(steps, moments, own_run, tmp_path):
    settings = own_run | {"steps": steps, "validations": max(4, steps // 20)}
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    for moment in moments:
        assert launch(settings, broken, moment) == -signal.SIGKILL, moment
    assert launch(settings, broken) == 0
    assert launch(settings | {"data_dir": str(tmp_path / "other data")}, whole) == 0

    for part in ("weights", "optimizer", "best_weights"):
        np.testing.assert_equal(
            *(getattr(models.validated_checkpoint(x), part) for x in (broken, whole))
        )
    resumed, unbroken = (metrics.read(x / "metrics.json") for x in (broken, whole))
    assert (resumed["curve"], resumed["domains"]) == (unbroken["curve"], unbroken["domains"])
    assert "classify" in tf.saved_model.load(str(broken / "saved_model")).signatures


def test_a_full_disk_keeps_the_last_good_state(configure, tmp_path):
    before = cdfsl_tf.train(configure(), tmp_path)
    (tmp_path / "checkpoints/.step-0000000008.npz.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left on device.*step-0000000008"):
        cdfsl_tf.train(configure(steps=8), tmp_path)
    assert checkpoints.load(tmp_path / "checkpoints").progress.step == 6
    assert metrics.read(tmp_path / "metrics.json") == before
    assert cdfsl_tf.train(configure(steps=8), tmp_path)["steps"] == 8


@pytest.mark.full
def test_a_write_that_fails_in_any_stage_gets_one_message(binary, own_run, tmp_path):
    flags = [f"--{name}={x}" for name, x in own_run.items()] + [f"--workdir={tmp_path}/run"]

    def train(most_bytes, *more):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

        return binary("train", *flags, *more, preexec_fn=limit)

    def fails(most_bytes, *more):
        done = train(most_bytes, *more)
        assert done.returncode == 1
        assert "Traceback" not in done.stderr, done.stderr
        assert "Free some" in done.stderr.splitlines()[-1]

    fails(20_000)  # While decoding the images.
    fails(3_000_000, "--corruptions=photos", "--image_size=64", "--nogrey")  # Its records.
    fails(200_000)  # At the first checkpoint.
    assert train(10**9).returncode == 0
    exported = (tmp_path / "run/saved_model/saved_model.pb").read_bytes()
    fails(200_000, "--eval_tasks=6")
    assert (tmp_path / "run/saved_model/saved_model.pb").read_bytes() == exported


def test_a_diverging_run_exports_nothing(configure, tmp_path):
    with pytest.raises(UserError, match="diverged.*--learning_rate"):
        cdfsl_tf.train(configure(learning_rate=10**6, weight_decay=100, steps=30), tmp_path)
    assert not (tmp_path / "saved_model").exists()

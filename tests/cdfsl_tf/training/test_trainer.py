"""The trainer on a model of one number, whose updates can be worked out by hand."""

import signal

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf import Config, UserError
from cdfsl_tf.learner import Blueprint, Learner, Loss
from cdfsl_tf.team import make_team
from cdfsl_tf.training import checkpoints
from cdfsl_tf.training.trainer import Objective, Trainer


class Slope(Learner):
    """Its gradient is the batch's mean, of which it also keeps a running mean."""

    def __init__(self):
        super().__init__(Blueprint((), 0, 0, None, None), None)
        self.x = self.add_weight((), "zeros", name="x")
        self.mean = self.add_weight((), "zeros", trainable=False, name="mean")

    def training_loss(self, batch, noise, progress):
        self.mean.assign(0.9 * self.mean + 0.1 * tf.reduce_mean(batch))
        return Loss(self.x * tf.reduce_mean(batch), tf.constant(0.5))


def make_trainer(folder, draw=np.ones_like, validate=lambda: 0.5, steps=4):
    config = Config(steps=steps, schedule="constant", learning_rate=1, validations=4)
    team = make_team("one_device")
    with team.strategy.scope():
        objective = Objective(Slope(), lambda indices: draw(indices).astype(np.float32), validate)
    return Trainer(objective, config, steps, team, folder)


def stored(folder):
    return checkpoints.load(folder / "checkpoints")


def test_a_step_averages_its_groups_and_updates_moments_once(tmp_path):
    make_trainer(tmp_path, draw=lambda indices: indices).run(2)
    # The steps hold tasks 0-3 and 4-7, whose means are 1.5 and 5.5.
    expected = 0.9 * 0.15 + 0.55
    assert stored(tmp_path).weights["slope/mean"] == pytest.approx(expected)
    assert stored(tmp_path).optimizer["adam/slope_x_momentum"] == pytest.approx(expected)


def test_it_keeps_the_weights_that_validated_best(tmp_path):
    make_trainer(tmp_path, validate=iter([0.2, 0.9, 0.5, 0.1]).__next__).run(4)
    checkpoint = stored(tmp_path)
    assert checkpoint.progress.best_step == 2
    # Under a constant gradient, Adam moves by its rate each step.
    assert checkpoint.best_weights["slope/x"] == pytest.approx(-2, abs=1e-3)
    assert checkpoint.weights["slope/x"] == pytest.approx(-4, abs=1e-3)


def test_one_bad_step_is_left_out(tmp_path):
    make_trainer(tmp_path, draw=lambda indices: np.where(indices == 5, np.nan, 1)).run(4)
    assert stored(tmp_path).progress.skipped_steps == 1
    assert stored(tmp_path).weights["slope/mean"] == pytest.approx(1 - 0.9**3)


def test_divergence_stops_with_advice_and_keeps_the_last_good_state(tmp_path):
    trainer = make_trainer(tmp_path, lambda indices: np.where(indices < 400, 1, np.inf), steps=400)
    with pytest.raises(UserError, match="diverged.*--learning_rate"):
        trainer.run(400)
    assert stored(tmp_path).progress.step == 100


def test_ctrl_c_saves_first(tmp_path):
    def draw(indices):
        if indices[0] == 8:
            signal.raise_signal(signal.SIGINT)
        return np.ones_like(indices)

    with pytest.raises(KeyboardInterrupt):
        make_trainer(tmp_path, draw, steps=10**6).run(10**6)
    checkpoint = stored(tmp_path)
    assert 0 < checkpoint.progress.step == checkpoint.optimizer["adam/iteration"] < 250_000


def test_a_truncated_newest_checkpoint_falls_back_to_the_one_before(tmp_path):
    make_trainer(tmp_path).run(4)
    unbroken = stored(tmp_path)
    newest, older = checkpoints.existing(tmp_path / "checkpoints")
    newest.write_bytes(newest.read_bytes()[:-50])
    assert stored(tmp_path).progress.step == 3
    make_trainer(tmp_path).run(4)
    assert stored(tmp_path).weights == unbroken.weights

    newest.write_bytes(b""), older.write_bytes(b"junk")
    with pytest.raises(UserError, match="Every checkpoint"):
        make_trainer(tmp_path)

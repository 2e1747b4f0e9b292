"""The training loop: steps, validation, checkpoints and reporting."""

import collections
import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import auto as tqdm

from cdfsl_tf import runtime
from cdfsl_tf.config import Config
from cdfsl_tf.learner import Learner
from cdfsl_tf.team import Team
from cdfsl_tf.training import checkpoints
from cdfsl_tf.training.feed import Feed
from cdfsl_tf.training.optimizers import make_optimizer
from cdfsl_tf.training.step import Stepper
from tfds_builders.errors import UserError

_CHECKPOINT_SECONDS = 60
_DIVERGENCE_WINDOW = 20


@dataclasses.dataclass(frozen=True)
class Objective:
    """Something to train.

    Attributes:
        model: built in the strategy's scope.
        draw: a pure function from task indices to the nested arrays that the model's loss reads.
        validate: scores the model's present weights from 0 to 1; higher is better.
    """

    model: Learner
    draw: Callable[[np.ndarray], Any]
    validate: Callable[[], float]


class Trainer:
    """Trains an objective, continuing from the newest checkpoint in `folder`.

    Args:
        schedule_steps: the length of the learning-rate schedule. Steps past it use the last rate.
        team: all its workers train, and its chief keeps the folder.
    """

    def __init__(
        self,
        objective: Objective,
        config: Config,
        schedule_steps: int,
        team: Team,
        folder: Path,
    ) -> None:
        self._objective, self._config, self._folder = objective, config, folder
        self._validate_every = -(-schedule_steps // config.validations)
        self._team, model, strategy = team, objective.model, team.strategy
        with strategy.scope():
            self._optimizer = make_optimizer(config, schedule_steps, model.trainable_weights)
        self._feed = Feed(objective.draw, config)
        self._stepper = Stepper(
            model, self._optimizer, strategy, config.groups_per_step, schedule_steps
        )
        self._recent_failures: collections.deque[bool] = collections.deque([], _DIVERGENCE_WINDOW)
        self.progress = checkpoints.Progress()
        self.best_weights: dict[str, np.ndarray] = {}
        if stored := team.by_chief(checkpoints.load, folder / "checkpoints"):
            self.progress, self.best_weights = stored.progress, stored.best_weights
            model.assign_by_path(stored.weights)
            for variable in self._optimizer.variables:
                variable.assign(stored.optimizer[variable.path])

    def run(self, steps: int, progress_bar: bool = True) -> None:
        """Trains up to step `steps`. On SIGINT or SIGTERM it saves, then lets the signal act."""
        progress = self.progress
        if progress.step == steps and progress.curve and progress.curve[-1]["step"] == steps:
            return
        self._saved_at = time.perf_counter()
        chief, writer = self._team.is_chief, tf.summary.create_noop_writer()
        if chief:
            writer = tf.summary.create_file_writer(str(self._folder / "tensorboard"))
        bar = tqdm.tqdm(
            desc=self._objective.model.name,
            initial=progress.step,
            total=steps,
            unit="step",
            mininterval=1,
            disable=not (progress_bar and chief),
        )
        with _deferred_signals() as signals, contextlib.closing(writer), writer.as_default(), bar:
            while True:
                stop = (progress.step // self._validate_every + 1) * self._validate_every
                signalled = self._train_to(min(stop, steps), signals, bar)
                # Even if signalled, or a resumed run would miss this validation.
                if progress.step in (stop, steps):
                    self._validate()
                self._team.by_chief(self._save)
                if signalled or progress.step == steps:
                    break
        if signalled:  # On another worker, or its handler here has returned.
            raise KeyboardInterrupt

    def _train_to(self, stop: int, signals: list[int], bar: tqdm.tqdm) -> bool:
        """Takes steps up to `stop`, unless some worker is signalled. Returns whether one was."""
        for chunk in self._feed.chunks(self.progress.step, stop):
            began = time.perf_counter()
            self._record(scores := self._stepper(*chunk), bar)
            now = time.perf_counter()
            news = (
                (now - began) / len(scores),
                self._team.is_chief * (now - self._saved_at),
                len(signals),
            )
            step_seconds, unsaved_seconds, signalled = np.max(self._team.gather(news), 0)
            if signalled:
                return True
            self._feed.pace(step_seconds)
            if unsaved_seconds > _CHECKPOINT_SECONDS and self.progress.step < stop:
                self._team.by_chief(self._save)
        return False

    def _record(self, scores: np.ndarray, bar: tqdm.tqdm) -> None:
        """Accounts for the steps whose losses and accuracies are `scores`."""
        progress, failed = self.progress, np.isnan(scores[:, 0])
        progress.step += len(scores)
        progress.skipped_steps += int(failed.sum())
        self._recent_failures.extend(failed)
        if sum(self._recent_failures) > min(_DIVERGENCE_WINDOW, self._config.steps) / 2:
            raise UserError(
                f"Training diverged: the loss was not finite in most steps before step "
                f"{progress.step}. Lower --learning_rate, or try --precision=float32, in a new "
                "--workdir."
            )
        if len(good := scores[~failed].astype(np.float64)):
            progress.totals = np.add(progress.totals, [len(good), *good.sum(0)]).tolist()
            loss, accuracy = good.mean(0)
            tf.summary.scalar("train/loss", loss, progress.step)
            tf.summary.scalar("train/accuracy", accuracy, progress.step)
            shown = f"loss {loss:.3f}, accuracy {accuracy:.3f}"
            if progress.curve:
                shown += f", validation {progress.curve[-1]['validation']:.3f}"
            bar.set_postfix_str(shown, refresh=False)
        bar.update(len(scores))

    def _validate(self) -> None:
        progress, score = self.progress, self._objective.validate()
        tf.summary.scalar("validation/accuracy", score, progress.step)
        count, *sums = progress.totals
        loss, accuracy = (round(total / max(count, 1), 5) for total in sums)
        progress.curve.append(
            dict(step=progress.step, loss=loss, accuracy=accuracy, validation=round(score, 5))
        )
        progress.totals = [0.0, 0.0, 0.0]
        if score >= progress.best_score:
            progress.best_step, progress.best_score = progress.step, score
            self.best_weights = self._objective.model.weights_by_path()

    def _save(self) -> None:
        weights = self._objective.model.weights_by_path()
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise UserError(
                f"Training diverged: the weights are not finite at step {self.progress.step}. "
                "Lower --learning_rate, in a new --workdir."
            )
        now = time.perf_counter()
        self.progress.seconds += now - self._saved_at
        self._saved_at, self.progress.commit = now, runtime.commit()
        optimizer = {variable.path: variable.numpy() for variable in self._optimizer.variables}
        checkpoint = checkpoints.Checkpoint(self.progress, weights, optimizer, self.best_weights)
        checkpoints.save(self._folder / "checkpoints", checkpoint)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGINT and SIGTERM in a list, and delivers the first when the block ends."""
    received: list[int] = []
    on_main = threading.current_thread() is threading.main_thread()  # Only it may set handlers.
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main else ())
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])

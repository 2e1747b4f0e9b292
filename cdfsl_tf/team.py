"""The processes that run one job together, and the messages between them."""

import functools
import itertools
import json
import os
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfds_builders.errors import UserError

# Far above the keys that the strategy gives its own collective operations.
_FIRST_KEY = 2**30


class Team:
    """A strategy, and this process's place among `size` workers. Worker 0 is the chief.

    Every worker must make the same calls in the same order. With one worker they cost nothing.
    """

    def __init__(self, strategy: Any = None, index: int = 0, size: int = 1) -> None:
        self.strategy, self.index, self.size = strategy, index, size
        self._keys = itertools.count(_FIRST_KEY)

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def gather[T](self, value: T) -> list[T]:
        """Each worker's value, once all have given one."""
        if self.size == 1:
            return [value]
        # Workers trust each other in any case: TensorFlow's server runs whatever it is sent.
        message = pickle.dumps(value)
        words = np.frombuffer(message + bytes(-len(message) % 8), np.int64)
        ends = np.cumsum(self._sum(len(words) * (np.arange(self.size) == self.index)))
        places = np.zeros(ends[-1], np.int64)
        places[ends[self.index] - len(words) : ends[self.index]] = words
        return [pickle.loads(part.tobytes()) for part in np.split(self._sum(places), ends[:-1])]

    def by_chief[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """A call that the chief alone makes. Every worker gets its result, or its refusal."""
        result: Any = None
        try:
            result = function(*arguments) if self.is_chief else None
        except (UserError, OSError) as error:
            self.gather(error)
            raise
        if isinstance(result := self.gather(result)[0], Exception):
            raise result
        return result

    def _sum(self, values: np.ndarray) -> np.ndarray:
        with tf.device("CPU:0"):
            return tf.raw_ops.CollectiveReduceV2(
                input=values.astype(np.int64),
                group_size=self.size,
                group_key=_FIRST_KEY,
                instance_key=next(self._keys),
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            ).numpy()


ALONE = Team()


# Two strategies of one kind in a process would number their messages alike, and collide.
@functools.cache
def make_team(name: str) -> Team:
    """The team for a `--strategy` value. `auto` follows `TF_CONFIG`, then the GPUs."""
    if name == "multi_worker":
        return _join_workers()
    if name == "auto" and os.environ.get("TF_CONFIG"):
        return make_team("multi_worker")
    gpus = tf.config.list_logical_devices("GPU")
    if name == "auto":
        return make_team("mirrored" if len(gpus) > 1 else "one_device")
    devices = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    if name == "mirrored":
        return Team(tf.distribute.MirroredStrategy(devices))
    return Team(tf.distribute.OneDeviceStrategy(devices[0]))


def _join_workers() -> Team:
    try:
        settings = json.loads(os.environ["TF_CONFIG"])
        cluster, task = settings["cluster"], settings["task"]
        workers = [(x, i) for x in ("chief", "worker") for i in range(len(cluster.get(x, ())))]
        index = workers.index((task["type"], int(task["index"])))
    except KeyError, ValueError, TypeError, AttributeError:
        raise UserError(
            "Training on several workers needs TF_CONFIG to list them and name this one, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
            ". Set it, or pass --strategy=one_device."
        ) from None
    try:
        return Team(tf.distribute.MultiWorkerMirroredStrategy(), index, len(workers))
    except (RuntimeError, ValueError, tf.errors.OpError) as error:
        raise UserError(
            f"Could not join the other workers ({str(error).splitlines()[0]}). Check TF_CONFIG, "
            "and start training before any other use of TensorFlow."
        ) from error

"""Batches for the trainer, drawn in the background, many steps at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
import tensorflow as tf

from cdfsl_tf.config import Config
from tfds_builders.errors import UserError
from tfds_builders.noise import Noise

MAX_STEP_BYTES = 2**30
# No backbone keeps less for the backward pass than this, for each value of an image.
_BYTES_PER_VALUE = 100
_CHUNK_BYTES = 2**25
_CHUNK_SECONDS = 0.5


class Feed:
    """Numbers the tasks of a run and draws them: step s holds those from s × `tasks_per_step`.

    Args:
        draw: maps the task indices of whole groups to nested arrays, along whose first axis the
            groups follow one another.
    """

    def __init__(self, draw: Callable[[np.ndarray], Any], config: Config) -> None:
        self._draw, self._config = draw, config
        fewest = len(config.for_training().shapes or ()) or 1  # One task of each shape.
        sample = tf.nest.flatten(draw(np.arange(fewest)))
        step_bytes = sum(x.nbytes for x in sample) * config.tasks_per_step // fewest
        if step_bytes > MAX_STEP_BYTES:
            raise UserError(
                f"One step would hold {step_bytes:,} bytes of images; the limit is "
                f"{MAX_STEP_BYTES:,}. Lower --tasks_per_step."
            )
        pixels = sum(x.nbytes for x in sample if x.dtype == np.uint8) // fewest
        needed, memory = pixels * config.tasks_per_group * _BYTES_PER_VALUE, psutil.virtual_memory()
        if needed > memory.total:
            raise UserError(
                f"One group of tasks would need over {needed // 2**30:,} GiB of memory. "
                "Lower --tasks_per_group, the size of a task, or --image_size."
            )
        self._most_steps = max(1, _CHUNK_BYTES // step_bytes)
        self._steps = 1

    def chunk(self, start: int, stop: int) -> tuple[Any, np.ndarray]:
        """The batches and noise keys of these steps, as `[steps, groups, ...]`."""
        config = self._config
        indices = np.arange(start * config.tasks_per_step, stop * config.tasks_per_step)
        keys = Noise(indices, f"training noise {config.seed}").words(2).astype(np.uint32)
        shape = (stop - start, config.groups_per_step)
        return tf.nest.map_structure(
            lambda x: x.reshape(*shape, len(x) // math.prod(shape), *x.shape[1:]),
            (self._draw(indices), keys),
        )

    def chunks(self, start: int, stop: int) -> Iterator[tuple[Any, np.ndarray]]:
        """Chunks that cover these steps. Each is drawn while the caller uses the one before."""
        with ThreadPoolExecutor(1) as pool:
            end = min(stop, start + self._steps)
            pending = pool.submit(self.chunk, start, end)
            while start < stop:
                chunk = pending.result()
                start, end = end, min(stop, end + self._steps)
                if start < stop:
                    pending = pool.submit(self.chunk, start, end)
                yield chunk

    def pace(self, step_seconds: float) -> None:
        """Sizes later chunks so that the caller regains control about twice a second."""
        self._steps = max(1, min(int(_CHUNK_SECONDS / step_seconds), self._most_steps))

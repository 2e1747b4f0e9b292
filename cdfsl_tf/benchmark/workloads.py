"""The training jobs that are timed, on random images: arithmetic takes no notice of content."""

import dataclasses
import functools
import math
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from cdfsl_tf import models, objectives, planning, runtime
from cdfsl_tf.config import Config
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.methods.base import Method
from cdfsl_tf.team import make_team
from cdfsl_tf.training.trainer import Objective, Trainer

DRAWINGS = 20


@dataclasses.dataclass(frozen=True)
class Workload:
    """A config and the size of its data; by default, that of Corrupted-Omniglot's training set.

    Each of the `dimensions` has as many values as `domains` says.
    """

    config: Config
    image_shape: tuple[int, ...] = (28, 28, 1)
    classes: int = 1028
    domains: int = 12
    dimensions: int = 1

    def images(self) -> ImageSet:
        frozen = self.config.embedder is not None
        return _random_images(
            self.image_shape, self.classes, (self.domains,) * self.dimensions, frozen
        )

    def model(self, precision: str = "float32") -> Method:
        return models.build(planning.plan(self.config, self.images().info), precision)

    def batches(self, model: Method) -> Callable[[np.ndarray], Any]:
        record = planning.plan(self.config, self.images().info)
        return model.batches(*objectives.samplers(record, self.images(), model))

    def share_cores(self) -> None:
        """Sets the threads as `train` would, with any embedder reused from an earlier run."""
        config = dataclasses.replace(self.config, embedder_dir=self.config.embedder)
        runtime.share_cores(planning.side_by_side(config))

    def changed(self, **changes: Any) -> Workload:
        return dataclasses.replace(self, config=dataclasses.replace(self.config, **changes))


@functools.cache
def _random_images(
    shape: tuple[int, ...], classes: int, grid: tuple[int, ...], embed: bool
) -> ImageSet:
    def names(count: int) -> tuple[str, ...]:
        return tuple(map(str, range(count)))

    rng, count = np.random.default_rng(0), math.prod(grid) * classes * DRAWINGS
    info = DatasetInfo(
        "random", shape, names(classes), {f"dimension{i}": names(x) for i, x in enumerate(grid)}
    )
    pixels = np.frombuffer(rng.bytes(count * math.prod(shape)), np.uint8).reshape(count, *shape)
    domain, source = np.divmod(np.arange(count), classes * DRAWINGS)
    embeddings = rng.standard_normal((count, 64), np.float32) if embed else None
    return ImageSet(info, "train", pixels, source // DRAWINGS, domain, source, embeddings)


_BASE = Workload(Config(steps=10**9, learning_rate=1e-4))
_MAML = _BASE.changed(method="maml", backbone="conv4", queries=1, options={"query_moments": True})
_LEO = _BASE.changed(method="leo")
_FROZEN = _LEO.changed(embedder="classifier", tasks_per_step=12, tasks_per_group=6)
_IMAGES = _BASE.changed(tasks_per_step=100, tasks_per_group=50)
_COLOUR = dataclasses.replace(
    _BASE.changed(way=5, queries=15), image_shape=(84, 84, 3), classes=64, domains=2
)
# ARM's own batches on rotated MNIST: 6 domains with 50 images each.
_ARM = Workload(
    _BASE.changed(method="arm_cml", way=10, shot=5, tasks_per_step=6, tasks_per_group=3).config,
    classes=10,
)

WORKLOADS = {
    "protonet": _BASE,
    "maml": _MAML,
    "leo": _LEO,
    "leo_frozen": _FROZEN,
    "diva": _IMAGES.changed(method="diva"),
    "classifier": _IMAGES.changed(method="classifier"),
    "cosine": _BASE.changed(
        method="cosine",
        backbone="stroke_net",
        optimizer="muon",
        way=96,
        queries=1,
        tasks_per_step=2,
    ),
    "film": _BASE.changed(method="film", embedder="diva", latents=("z_d",)),
    **{
        x: _ARM.changed(method=x)
        for x in ("erm", "arm_cml", "arm_bn", "arm_ll", "mbb", "maml_global")
    },
    "ddml": dataclasses.replace(_ARM.changed(method="ddml"), dimensions=2, domains=4),
    # Shapes that nothing was tuned on.
    "protonet_5way_5shot": _BASE.changed(way=5, shot=5),
    "protonet_100way": _BASE.changed(way=100),
    "protonet_84x84": _COLOUR,
    "maml_5way_5shot": _MAML.changed(way=5, shot=5),
    "maml_100way": _MAML.changed(way=100),
    "maml_84x84": dataclasses.replace(_COLOUR, config=_MAML.changed(way=5).config),
    "leo_frozen_5way_5shot": _FROZEN.changed(way=5, shot=5),
    "leo_frozen_100way": _FROZEN.changed(way=100),
    "leo_84x84": _COLOUR.changed(method="leo"),
    "erm_resnet18": dataclasses.replace(
        _ARM.changed(method="erm", backbone="resnet18"), image_shape=(64, 64, 3)
    ),
    "arm_cml_64x64": dataclasses.replace(_ARM.changed(queries=2), image_shape=(64, 64, 3)),
}


class TrainingTimer:
    """Times the real trainer on a workload, with its sampling, logging and checkpoints."""

    def __init__(self, workload: Workload, precision: str) -> None:
        workload.share_cores()
        self._config, self._folder = workload.config, tempfile.TemporaryDirectory()
        self._team = team = make_team(workload.config.strategy)
        with team.strategy.scope():
            model = workload.model(runtime.resolve_precision(precision))
        objective = Objective(model, workload.batches(model), validate=lambda: 0.0)
        folder = Path(self._folder.name)
        self._trainer = Trainer(objective, self._config, self._config.steps, team, folder)
        self._run(1)  # Traces and compiles.
        self._step_seconds = self._run(2)

    def __call__(self, seconds: float) -> float:
        """Trains for about this long, and returns the milliseconds that a task took."""
        total, steps = 0.0, 0
        while total < seconds * 0.8:
            count = math.ceil((seconds - total) / self._step_seconds)
            self._step_seconds = self._run(count)
            total, steps = total + count * self._step_seconds, steps + count
        return 1000 * total / (steps * self._config.tasks_per_step)

    def _run(self, steps: int) -> float:
        start = time.perf_counter()
        self._trainer.run(self._trainer.progress.step + steps, progress_bar=False)
        return max(self._team.gather(time.perf_counter() - start)) / steps


def time_training(name: str, precision: str, seconds: float) -> float:
    """Milliseconds a task for one of `WORKLOADS`."""
    return TrainingTimer(WORKLOADS[name], precision)(seconds)


def in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    """A call in a process of its own, in which TensorFlow's threads are still to be chosen."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

"""Timings of everything but the training step: scoring, serving, corrupting and launching."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from cdfsl_tf import models, runtime
from cdfsl_tf.benchmark.workloads import WORKLOADS, Workload
from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.evaluation import Evaluator
from cdfsl_tf.methods.base import Support
from cdfsl_tf.prediction.export import export
from cdfsl_tf.prediction.served import Served
from tfds_builders import corruptions
from tfds_builders.errors import UserError

# What was measured, its value and its unit.
Reading = tuple[str, float, str]


def seconds_of(
    function: Callable[..., Any], *arguments: Any, repeats: int = 1, **named: Any
) -> float:
    """The median time of a call. With several repeats, one more comes first to warm up."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        start = time.perf_counter()
        function(*arguments, **named)
        times.append(time.perf_counter() - start)
    return statistics.median(times[-repeats:])


def peak() -> Iterator[Reading]:
    """The best rate of large float32 matrix products, one on each core."""
    size, cores = 2048, runtime.cores()
    matrix = tf.random.stateless_normal([size, size], [0, 0])
    product = tf.function(lambda x: x @ x)
    best = min(seconds_of(runtime.parallel_map, product, [matrix] * cores) for _ in range(10))
    yield "float32 matrix products", cores * 2 * size**3 / best / 1e9, "GFLOP/s"


def scoring() -> Iterator[Reading]:
    """Test sets of Corrupted-Omniglot's size, tracing included."""
    for name, tasks in (("protonet", 1000), ("leo", 1000), ("leo", 10_000), ("maml", 10)):
        workload = Workload(WORKLOADS[name].config, classes=423, domains=16)
        images = workload.images()
        sampler = TaskSampler(images, TaskShape(20, 1, 5), images.info.domain_names)
        evaluator = Evaluator(workload.model(), exams.random_tasks(sampler, tasks))
        yield f"{name}: scoring {16 * tasks:,} tasks", seconds_of(evaluator), "s"


def serving() -> list[Reading]:
    """A 20-way 1-shot model through its SavedModel and through the Python object."""
    readings, rng = [], np.random.default_rng(0)
    queries = tf.constant(rng.integers(0, 256, (10_000, 28, 28, 1), np.uint8))
    support, labels = queries[-20:], tf.range(20)
    for name in ("protonet", "leo", "maml"):
        model = models.for_inference(WORKLOADS[name].changed(options={}).model())
        with tempfile.TemporaryDirectory() as folder:
            export(Served.of(model), Path(folder, "model"))
            loaded = tf.saved_model.load(str(Path(folder, "model")))
        adapt, classify = loaded.signatures["adapt"], loaded.signatures["classify"]
        inputs = {"support_images": support, "support_labels": labels}
        state, one_hot = adapt(**inputs), Support(support, tf.one_hot(labels, 20))
        times = {"SavedModel adapt": seconds_of(adapt, repeats=9, **inputs)}
        times["Python adapt"] = seconds_of(model.adapt, one_hot, repeats=3)
        for count in (1, 1000, 10_000):
            images, repeats = queries[:count], 21 if count == 1 else 3
            times[f"SavedModel classify {count:,}"] = seconds_of(
                classify, repeats=repeats, query_images=images, **state
            )
            times[f"Python classify {count:,}"] = seconds_of(
                model.classify, state, images, repeats=repeats
            )
        readings += [(f"{name}: {what}", 1000 * value, "ms") for what, value in times.items()]
    return readings


def corrupting(dataset: Dataset) -> Iterator[Reading]:
    """One core, over all 16 domains."""
    train = dataset.split("train")
    for count in (1000, 10_000):
        clean = train.pixels[train.rows_in(["identity"])[:count], ..., 0]
        keys = np.arange(len(clean))
        total = sum(seconds_of(corruptions.corrupt, clean, x, keys) for x in corruptions.DOMAINS)
        yield f"corruptions, {count:,} images", 16 * len(clean) / total, "images/s"


def command_line(train_command: Sequence[str]) -> Iterator[Reading]:
    """Whole runs of 100 steps, with the full evaluation and export, on a dataset that is built."""
    for name in ("protonet", "leo", "maml"):
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--workdir={folder}", f"--method={name}", "--steps=100", "--validations=1"]
            flags += ["--eval_tasks=10", "--validation_tasks=2"] if name == "maml" else []
            start, first_step, log = time.perf_counter(), 0.0, ""
            process = subprocess.Popen(
                [*train_command, *flags],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            for line in process.stderr or ():
                log = line
                if not first_step and ", loss " in line:  # The progress bar's first report.
                    first_step = time.perf_counter() - start
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise UserError(f"The timed run failed: {log}")
        yield f"{name}: launch to first step", first_step, "s"
        unit = 1 if sys.platform == "darwin" else 1024
        yield f"{name}: peak memory", usage.ru_maxrss * unit / 1e9, "GB"

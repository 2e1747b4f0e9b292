"""`make benchmark`: our training loop and the PyTorch peers', in turns, on the same work.

First it checks that each twin gives our loss and gradient. Then it tries each twin's variants
briefly, and times the fastest in alternating rounds with ours and the libraries.
"""

import argparse
import dataclasses
import itertools
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import binaries  # noqa: F401 (quietens TensorFlow)

# isort: split
import numpy as np
import tensorflow as tf

from cdfsl_tf import files, runtime
from cdfsl_tf.benchmark import interfaces
from cdfsl_tf.benchmark.workloads import DRAWINGS, WORKLOADS, TrainingTimer, in_new_process
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.training.step import group_update

MAIN = ("protonet", "maml", "leo", "leo_frozen", "diva", "arm_cml")
# The convolutions of 120 images: forward, kernel gradient and, past the first, input gradient.
PROTONET_GFLOP = 120 * 2 * 9 * 64 * (2 * 28**2 + 3 * 64 * (14**2 + 7**2 + 3**2)) / 1e9
LIBRARIES = {"protonet": "easyfsl", "maml": "higher"}
# Without these, glibc hands PyTorch's large buffers back to the kernel after every use.
TUNED_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**32), "MALLOC_TRIM_THRESHOLD_": str(2**33)}


class Peer:
    """A process in the peers' environment. It is idle between requests."""

    def __init__(self, python, environment):
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("torch_side.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **environment, "OMP_NUM_THREADS": str(runtime.cores())},
        )

    def __call__(self, do, workload, **request):
        work = {**dataclasses.asdict(workload), "drawings": DRAWINGS}
        work = {**work.pop("config"), **work}
        print(json.dumps({"do": do, "work": work, **request}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def check_twin(peer, workload):
    """Hands the twin our weights, batch and noise, and compares the results."""
    if workload.config.method == "maml":
        # On random pixels, five full-size steps amplify rounding errors through the ReLUs' kinks.
        workload = workload.changed(options={**workload.config.options, "inner_rate": 0.003})
    model, size = workload.model(), workload.config.tasks_per_group
    batch = workload.batches(model)(np.arange(size))
    keys = tf.constant(np.arange(2 * size, dtype=np.uint32).reshape(size, 2))
    values = [tf.constant(weight.numpy()) for weight in model.weights]
    update = tf.function(lambda batch: group_update(model, values, batch, keys, 1.0))(batch)
    arrays = {f"weight/{path}": x for path, x in model.weights_by_path().items()}
    for weight, gradient in zip(model.trainable_weights, update.gradients, strict=True):
        arrays[f"gradient/{weight.path}"] = gradient
    batch = batch[0] if isinstance(batch, list) else batch  # The tasks of the only shape.
    arrays |= {f"batch/{name}": x for name, x in batch._asdict().items()}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            loss=update.loss.value,
            noise=TaskNoise(keys).uniform([size, 10**5]),
            **arrays,
        )
        errors = peer("gradients", workload, file=file.name)
    # One unit rounded to the other side of a kink can move MAML's gradient by a percent or two.
    # Leaving out its second-order terms moves it by about 100%.
    tolerance = 0.05 if workload.config.method == "maml" else 0.005
    assert errors["loss"] < 1e-4 and errors["gradient"] < tolerance, errors
    return errors


def variants(config):
    """The ways in which a twin can arrange the same work."""
    if config.embedder:
        return [{"whole_step": True}, {"whole_step": False}]
    if config.method == "maml":
        return [{"channels_last": True}, {}, {"whole_step": True, "vmap": True}]
    both = itertools.product((True, False), repeat=2)
    layouts = [{"channels_last": a, "whole_step": b} for a, b in both]
    if config.method in ("arm_cml", "ddml"):
        return layouts[:3]
    if config.method == "diva":
        return [{**layout, "merged": True} for layout in layouts] + [layouts[0]]
    return layouts


def compare(name, python, rounds, seconds):
    """Median milliseconds a task for everything that can run this workload."""
    workload, timers, chosen = WORKLOADS[name], {}, {}
    workload.share_cores()
    tuned = Peer(python, TUNED_ALLOCATOR)
    errors = {"twin_error": check_twin(tuned, workload)} if name in MAIN else {}
    precisions = {runtime.resolve_precision("auto"), "float32"}
    if workload.config.embedder:
        precisions = {"float32"}  # No convolutions, so nothing would be in bfloat16.
    elif name not in (*MAIN, "ddml"):
        precisions = {runtime.resolve_precision("auto")}

    def peer_timer(process, peer, variant):
        return lambda seconds: process(
            "time", workload, peer=peer, variant=variant, seconds=seconds
        )

    for precision in sorted(precisions):
        options = [{**x, "bf16": precision != "float32"} for x in variants(workload.config)]
        if name not in MAIN:
            options = options[: 3 if workload.config.method == "maml" else 2]
        chosen[precision] = min(options, key=lambda x: peer_timer(tuned, "twin", x)(seconds / 3))
        timers[f"ours {precision}"] = TrainingTimer(workload, precision)
        timers[f"twin {precision}"] = peer_timer(tuned, "twin", chosen[precision])
        if name == "arm_cml":
            shortcuts = {**chosen[precision], "merged": True}
            timers[f"twin with our shortcuts, {precision}"] = peer_timer(tuned, "twin", shortcuts)
    if name in LIBRARIES:
        timers[LIBRARIES[name]] = peer_timer(Peer(python, {}), LIBRARIES[name], {})
        timers[f"{LIBRARIES[name]}, tuned allocator"] = peer_timer(tuned, LIBRARIES[name], {})
    if name == "protonet":
        timers["arithmetic float32"] = lambda _: 1000 * PROTONET_GFLOP / next(interfaces.peak())[1]
    runs = [{who: timer(seconds) for who, timer in timers.items()} for _ in range(rounds)]
    medians = {who: round(statistics.median(run[who] for run in runs), 4) for who in timers}
    return {"ms_per_task": medians, "twin_variant": chosen, **errors}


def main():
    methods = ("protonet", "maml", "leo", "diva", "arm_cml", "ddml")  # DDML races ARM-CML's twin.
    twinned = [name for name, x in WORKLOADS.items() if x.config.method in methods]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of the peers' environment")
    parser.add_argument("--only", nargs="+", default=twinned, choices=twinned)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()

    results = {}
    for name in arguments.only:
        results[name] = in_new_process(
            compare, name, arguments.python, arguments.rounds, arguments.seconds
        )
        print(name, json.dumps(results[name]), flush=True)
        if arguments.output:
            files.write_json(
                arguments.output, {"hardware": runtime.hardware(), "workloads": results}
            )


if __name__ == "__main__":
    main()

"""The machine: its threads, precision and devices."""

import contextlib
import functools
import os
import platform
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import tensorflow as tf


def cores() -> int:
    """The processor cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def share_cores(jobs: int) -> None:
    """Divides the cores among `jobs` computations that run side by side.

    Few-shot tensors are small, so one task on each core beats all cores on each task.
    TensorFlow fixes its threads at its first operation; after that, this does nothing.
    """
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(max(1, cores() // jobs))
        tf.config.threading.set_inter_op_parallelism_threads(cores())
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    # By default a GPU multiplies float32 with 10 bits, too few for our Gram matrices.
    tf.config.experimental.enable_tensor_float_32_execution(False)


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Calls `function` on each item, a thread to a core. TensorFlow calls release the GIL."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))


@functools.cache
def _processor() -> dict[str, str]:
    """Linux's description of the processor; empty on other systems."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}


def resolve_precision(precision: str) -> str:
    """Turns `auto` into bfloat16 where oneDNN can use the processor's instructions for it."""
    if precision != "auto":
        return precision
    native = {"avx512_bf16", "amx_bf16"} & set(_processor().get("flags", "").split())
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    on_cpu = not tf.config.list_physical_devices("GPU")
    return "mixed_bfloat16" if native and onednn and on_cpu else "float32"


def hardware() -> str:
    """A line that describes this machine, for result files."""
    name = _processor().get("model name", platform.machine())
    gpus = len(tf.config.list_physical_devices("GPU"))
    memory = round(psutil.virtual_memory().total / 2**30)
    return f"{name}, {cores()} cores, {memory} GiB, {gpus or 'no'} GPU"


@functools.cache
def commit() -> str | None:
    """The git commit of this package, when it runs from a checkout."""
    root = Path(__file__).parent.parent
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

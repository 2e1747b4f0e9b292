"""Training on one and on two workers, each with a core of its own, over loopback."""

import functools
import json
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from cdfsl_tf.benchmark.interfaces import Reading
from cdfsl_tf.benchmark.workloads import WORKLOADS, TrainingTimer, in_new_process


def workers(precision: str, seconds: float) -> Iterator[Reading]:
    for name in ("maml", "protonet"):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            addresses = [f"127.0.0.1:{x.getsockname()[1]}" for x in (a, b)]
        one = in_new_process(_as_worker, name, precision, seconds, [], 0)
        with ThreadPoolExecutor(2) as pool:
            job = functools.partial(in_new_process, _as_worker, name, precision, seconds, addresses)
            two = max(pool.map(job, (0, 1)))
        yield f"{name}: one worker on one core", one, "ms/task"
        yield f"{name}: two workers on a core each", two, "ms/task"
        yield f"{name}: speed-up from the second worker", one / two, "×"


def _as_worker(
    name: str, precision: str, seconds: float, addresses: list[str], index: int
) -> float:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[index % len(cores)]])
    if addresses:
        task = {"type": "worker", "index": index}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    return TrainingTimer(WORKLOADS[name], precision)(seconds)

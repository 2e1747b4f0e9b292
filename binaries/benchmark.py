"""Times training, scoring, serving and predicting on this machine. Leave it otherwise idle.

  python -m binaries.benchmark
  python -m binaries.benchmark --only=maml,serving

`make benchmark` runs this side by side with the PyTorch peers.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from absl import flags

from binaries import cli
from cdfsl_tf import files, runtime
from cdfsl_tf.benchmark import interfaces, predicting, scaling
from cdfsl_tf.benchmark.workloads import WORKLOADS, in_new_process, time_training
from cdfsl_tf.config import Config
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.prediction import builtin
from cdfsl_tf.settings import check_names

FLAGS = flags.FlagValues()
flags.DEFINE_list("only", None, "The parts to time; all by default.", flag_values=FLAGS)
flags.DEFINE_float("seconds", 3, "How long to train each workload.", 0.1, 600, flag_values=FLAGS)
flags.DEFINE_string("output", None, "A file for the readings, as JSON.", flag_values=FLAGS)
cli.define_settings(FLAGS, ("precision", "dataset", "data_dir", "manual_dir"))


def main(settings: dict[str, Any]) -> None:
    only, seconds, output = (settings.pop(name, None) for name in ("only", "seconds", "output"))
    config = Config(**settings)
    runtime.share_cores(runtime.cores())
    dataset = Dataset(config.dataset, config.data_dir, config.manual_dir)

    def training(name: str) -> Iterator[interfaces.Reading]:
        milliseconds = in_new_process(time_training, name, config.precision, seconds)
        yield f"{name}: training", milliseconds, "ms/task"

    def command_line() -> Iterator[interfaces.Reading]:
        for split in ("train", "validation", "test"):
            dataset.split(split)
        given = [f"--{name}={value}" for name, value in settings.items()]
        return interfaces.command_line([sys.executable, "-m", "binaries.train", *given])

    predict = [sys.executable, "-m", "binaries.predict"]
    parts: dict[str, Callable[[], Iterable[interfaces.Reading]]] = {
        "command_line": command_line,  # First: a child's peak memory starts from its parent's.
        "peak": interfaces.peak,
        **{name: partial(training, name) for name in WORKLOADS},
        "scoring": interfaces.scoring,
        "serving": partial(in_new_process, interfaces.serving),
        **{x: partial(in_new_process, predicting.built_in, x, predict) for x in builtin.MODELS},
        "workers": partial(scaling.workers, config.precision, seconds),
        "corruptions": partial(interfaces.corrupting, dataset),
    }
    check_names("part", only or (), parts)
    print(f"{runtime.hardware()}; training in {runtime.resolve_precision(config.precision)}")
    readings = {}
    for part in only or parts:
        for what, value, unit in parts[part]():
            print(f"{what:50}{value:12,.2f} {unit}", flush=True)
            readings[what] = {"value": round(value, 3), "unit": unit}
    if output:
        header = {"hardware": runtime.hardware(), "dataset": dataset.info.name}
        files.write_json(Path(output), {**header, "readings": readings})


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__)

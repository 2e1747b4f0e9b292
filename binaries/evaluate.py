"""Scores a trained run again: on another way, shot, dataset or set of domains.

  python -m binaries.evaluate --workdir=runs/quickstart --way=5 --shot=5

Flags that are left out keep the run's values. The work directory is not changed.
"""

from pathlib import Path
from typing import Any

from absl import flags

import cdfsl_tf
from binaries import cli
from cdfsl_tf import files, metrics, run

FLAGS = flags.FlagValues()
flags.DEFINE_string("workdir", None, "The run's folder.", flag_values=FLAGS)
flags.DEFINE_string("output", None, "A new file for the result, as JSON.", flag_values=FLAGS)
cli.define_settings(FLAGS, run.RESCORING_SETTINGS)


def main(settings: dict[str, Any]) -> None:
    folder, output = cli.required(settings, "workdir"), settings.pop("output", None)
    if output and Path(output).exists():
        raise cdfsl_tf.UserError(f"{output} exists. Delete it or choose another --output.")
    result = cdfsl_tf.evaluate(folder, **settings)
    print(metrics.format_table(result))
    if output:
        files.write_json(Path(output), result)


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__)

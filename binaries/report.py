"""Writes a self-contained HTML page about one or several runs, with its pictures beside it.

  python -m binaries.report --workdir=runs/leo --output=report
  python -m binaries.report --workdir=runs/leo --workdir=runs/maml --output=report

A result file, or a folder of runs or of result files, serves as --workdir too.
"""

from pathlib import Path
from typing import Any

from absl import flags

from binaries import cli
from cdfsl_tf import runtime
from cdfsl_tf.reports import page

FLAGS = flags.FlagValues()
flags.DEFINE_multi_string("workdir", None, "A run; repeat it for more.", flag_values=FLAGS)
flags.DEFINE_string("output", None, "The folder for the page and pictures.", flag_values=FLAGS)
cli.define_settings(FLAGS, ("data_dir", "manual_dir"))


def main(settings: dict[str, Any]) -> None:
    runtime.share_cores(runtime.cores())
    paths = [Path(path) for path in cli.required(settings, "workdir")]
    output = Path(cli.required(settings, "output"))
    print(f"Report: {page.write_report(paths, output, **settings)}")


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__)

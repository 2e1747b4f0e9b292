"""Runs the rows of a published table and writes our figures beside the published ones.

  python -m binaries.reproduce --suite=thesis --workdir=runs/thesis
  python -m binaries.reproduce --suite=ddml --workdir=runs/smoke --steps=5

Rows share their pre-training. Run again, it resumes. Further flags override every flagfile.
"""

import sys
from pathlib import Path
from typing import Any

from absl import flags

from binaries import cli
from cdfsl_tf import files, metrics, suites
from cdfsl_tf.config import Config
from cdfsl_tf.reports import tables
from cdfsl_tf.settings import check_names
from cdfsl_tf.suites import running
from cdfsl_tf.team import make_team

FLAGS = flags.FlagValues()
flags.DEFINE_string("suite", None, f"One of: {', '.join(suites.SUITES)}.", flag_values=FLAGS)
flags.DEFINE_string("workdir", None, "The folder for all rows' outputs.", flag_values=FLAGS)
flags.DEFINE_list("rows", None, "The rows to run; all by default.", flag_values=FLAGS)
flags.DEFINE_integer(
    "steps", None, "For a smoke run: the steps of every stage, and test tasks.", flag_values=FLAGS
)
cli.define_settings(
    FLAGS,
    (
        "dataset",
        "data_dir",
        "manual_dir",
        "fold",
        "domains",
        "eval_split",
        "eval_tasks",
        "eval_images",
        "precision",
    ),
)


def row_config(name: str, overrides: dict[str, Any]) -> Config:
    values = flags.FlagValues()
    cli.define_config(values)
    cli.parse(values, [f"--config={name}"])
    return cli.make_config(cli.given(values) | overrides)


def main(settings: dict[str, Any]) -> None:
    name, folder = cli.required(settings, "suite"), Path(cli.required(settings, "workdir"))
    check_names("suite", [name], suites.SUITES)
    suite = suites.SUITES[name]
    rows = {row.name: row for row in suite.rows}
    chosen = settings.pop("rows", rows)
    check_names("row", chosen, rows)
    if steps := settings.get("steps"):
        if suite.grid:
            smoke = {
                "validation_cells": min(steps, 64),
                "eval_cells": max(2, steps),
                "eval_images": min(steps, 1000),
            }
        else:
            smoke = {
                "pretrain_steps": steps,
                "validation_tasks": min(steps, 50),
                "eval_tasks": min(max(2, steps), 1000),
            }
        settings = {"validations": 1, **smoke, **settings}

    configs = {rows[x]: row_config(f"{suite.folder}/{rows[x].config}", settings) for x in chosen}
    for row, result in running.run_rows(configs, folder):
        print(f"{row.name}: average accuracy {result['average']:.3f}", file=sys.stderr)
    if not make_team("auto").is_chief:
        return
    paths = {row: folder / row / "metrics.json" for row in rows}
    results = {row: metrics.read(path) for row, path in paths.items() if path.exists()}
    text = f"{tables.suite_table(suite, results)}\n\n{tables.claims_table(suite, results)}\n"
    with files.replacing(folder / "results.md") as file:
        file.write(text.encode())
    print(f"{text}\nWritten to {folder / 'results.md'}")


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__)

"""Builds the dataset if needed, then trains, evaluates and exports. Run again, it resumes.

  python -m binaries.train --config=quickstart --workdir=runs/quickstart
  python -m binaries.train --flagfile=my.cfg --workdir=runs/mine --steps=2000

--config names a shipped flagfile. Later flags override earlier ones. --helpfull lists the
less common flags, and each method's options.
"""

from pathlib import Path
from typing import Any

from absl import flags

import cdfsl_tf
from binaries import cli
from cdfsl_tf import metrics
from cdfsl_tf.team import make_team

FLAGS = flags.FlagValues()
flags.DEFINE_string("workdir", None, "The folder for the run's outputs.", flag_values=FLAGS)
cli.define_config(FLAGS)
_COMMON = (
    *("workdir", "dataset", "data_dir", "manual_dir", "image_dir", "manifest", "image_size"),
    *("fold", "unseen_domains", "method", "backbone", "embedder", "way", "shot", "queries"),
    *("tasks_per_step", "steps", "learning_rate", "seed", "precision", "strategy"),
    *("eval_tasks", "eval_split"),
)


def main(settings: dict[str, Any]) -> None:
    folder = Path(cli.required(settings, "workdir"))
    result = cdfsl_tf.train(config := cli.make_config(settings), folder)
    if make_team(config.strategy).is_chief:
        print(metrics.format_table(result))
        print(f"\nSavedModel: {folder / 'saved_model'}\nMetrics:    {folder / 'metrics.json'}")


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__, _COMMON)

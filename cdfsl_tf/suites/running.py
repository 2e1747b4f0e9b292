"""Running a suite's rows in order, with shared pre-training."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cdfsl_tf import files, metrics, models, planning, run
from cdfsl_tf.config import Config
from cdfsl_tf.suites.suite import Row
from cdfsl_tf.team import make_team

# Rows with another support set show a large gap or none, so a tenth of the usual is enough.
_RESCORED_IMAGES = 100


def run_rows(configs: Mapping[Row, Config], folder: Path) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Trains or resumes each row in a subfolder of its name, and yields its result.

    A row's seed is that of its last stage. Rows whose configs describe the same pre-training
    share one, in `folder/embedders`, which is trained when the first of them needs it.
    """
    for row, config in configs.items():
        if config.embedder:
            stage = run.pretrain(config, folder / "embedders" / _stage_name(config))
            config = dataclasses.replace(config, embedder_dir=str(stage))
        config = dataclasses.replace(config, seed=config.seed + row.seed)
        result = run.train(config, folder / row.run_name)
        if row.support:
            result = make_team(config.strategy).by_chief(_rescored, row, config, result, folder)
        yield row, result


def _rescored(row: Row, config: Config, trained: dict[str, Any], folder: Path) -> dict[str, Any]:
    path = folder / row.name / "metrics.json"
    changes = {"support": row.support, "eval_images": min(config.eval_images, _RESCORED_IMAGES)}
    wanted = {name: trained[name] for name in ("curve", "split", "eval_cells")} | changes
    if path.exists() and wanted.items() <= (stored := metrics.read(path)).items():
        return stored
    result = run.evaluate(folder / row.run_name, **changes)
    files.write_json(path, result)
    return result


def _stage_name(config: Config) -> str:
    """From the settings that are not at their defaults, so that a new setting renames nothing."""
    stage, defaults = planning.stage_config(models.with_defaults(config)), vars(Config())
    settings = sorted((name, x) for name, x in vars(stage).items() if x != defaults[name])
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
    return f"{'oracle_' if stage.oracle == 'all' else ''}{stage.method}-{digest}"

"""The rows of a published table, and running them in order with shared pre-training."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cdfsl_tf import models, planning, run
from cdfsl_tf.config import Config


@dataclasses.dataclass(frozen=True)
class Row:
    """A flagfile in the suite's folder, with the published seen and unseen accuracies."""

    config: str
    published: tuple[float, ...] = ()
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.config}.seed{self.seed}" if self.seed else self.config


@dataclasses.dataclass(frozen=True)
class Claim:
    """That the row `better` scores higher than `worse` on unseen domains."""

    text: str
    better: str
    worse: str


@dataclasses.dataclass(frozen=True)
class Suite:
    rows: tuple[Row, ...]
    claims: tuple[Claim, ...]


SUITES = {
    "thesis": Suite(
        rows=(
            Row("diva", (0.91, 0.72)),
            Row("classifier", (0.88, 0.64)),
            Row("meta_trained", (0.95, 0.76)),
            Row("meta_trained_zy"),
            Row("oracle_diva", (0.91, 0.87)),
            Row("oracle_classifier", (0.94, 0.90)),
            Row("meta_oracle", (0.94, 0.93)),
            Row("oracle_diva_zd_zy", (0.90, 0.64)),
            Row("oracle_diva", (0.88, 0.85), seed=1),
            Row("film", (0.95, 0.70)),
        ),
        claims=(
            Claim("DIVA beats Classifier", "diva", "classifier"),
            Claim("Meta-Trained beats DIVA", "meta_trained", "diva"),
            Claim("Meta-Trained beats Classifier", "meta_trained", "classifier"),
            Claim("On the same encoder, it beats DIVA", "meta_trained_zy", "diva"),
            Claim("On the same encoder, it beats Classifier", "meta_trained_zy", "classifier"),
            Claim("Oracle Classifier beats Oracle DIVA", "oracle_classifier", "oracle_diva"),
            Claim("Adding z_d hurts", "oracle_diva", "oracle_diva_zd_zy"),
            Claim("FiLM hurts", "meta_trained", "film"),
        ),
    ),
}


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
        yield row, run.train(config, folder / row.name)


def _stage_name(config: Config) -> str:
    stage = planning.stage_config(models.with_defaults(config))
    digest = hashlib.sha256(repr(stage).encode()).hexdigest()[:8]
    return f"{'oracle_' if stage.oracle == 'all' else ''}{stage.method}-{digest}"

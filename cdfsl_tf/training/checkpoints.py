"""Checkpoints: one checksummed file holds all that a run needs to continue."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
from absl import logging

from cdfsl_tf import files
from tfds_builders.errors import UserError

_ARRAY_SETS = ("weights", "optimizer", "best_weights")


@dataclasses.dataclass
class Progress:
    """How far training has come.

    Attributes:
        commit: of the code that took the last step, if that ran from a checkout.
        curve: one entry for each validation.
        totals: the count, summed loss and summed accuracy of the steps since the last one.
    """

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_score: float = -1.0
    skipped_steps: int = 0
    commit: str | None = None
    curve: list[dict[str, float]] = dataclasses.field(default_factory=list)
    totals: list[float] = dataclasses.field(default_factory=lambda: [0.0, 0.0, 0.0])


@dataclasses.dataclass
class Checkpoint:
    """Arrays are keyed by their variables' paths. `best_weights` is empty before validation."""

    progress: Progress
    weights: dict[str, np.ndarray]
    optimizer: dict[str, np.ndarray]
    best_weights: dict[str, np.ndarray]


def existing(folder: Path) -> list[Path]:
    """The folder's checkpoint files, newest first."""
    return sorted(folder.glob("step-*.npz"), reverse=True)


def save(folder: Path, checkpoint: Checkpoint) -> None:
    """Writes a checkpoint, and keeps the one before it in case this one is damaged later."""
    arrays = {"progress": np.array(json.dumps(dataclasses.asdict(checkpoint.progress)))}
    for name in _ARRAY_SETS:
        arrays |= {f"{name}/{path}": x for path, x in getattr(checkpoint, name).items()}
    path = folder / f"step-{checkpoint.progress.step:010}.npz"
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)
    for old in [other for other in existing(folder) if other < path][1:]:
        old.unlink()


def load(folder: Path) -> Checkpoint | None:
    """The newest intact checkpoint, or None if none was ever written."""
    paths = existing(folder)
    for path in paths:
        try:
            with path.open("rb") as file, np.load(file) as archive:
                sets: dict[str, dict[str, np.ndarray]] = {name: {} for name in _ARRAY_SETS}
                for key in set(archive) - {"progress"}:
                    name, _, variable = key.partition("/")
                    sets[name][variable] = archive[key]
                return Checkpoint(Progress(**json.loads(archive["progress"].item())), **sets)
        except EOFError, KeyError, ValueError, zipfile.BadZipFile:
            logging.warning("The checkpoint %s is damaged; trying the one before it.", path)
    if paths:
        raise UserError(f"Every checkpoint in {folder} is damaged. Delete it to train afresh.")
    return None

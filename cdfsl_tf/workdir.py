"""A run's folder, and the record of the settings that made it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from cdfsl_tf import files
from cdfsl_tf.config import Config
from cdfsl_tf.networks.backbones import PRETRAINED
from cdfsl_tf.training import checkpoints
from tfds_builders import BUILDERS
from tfds_builders.errors import UserError

# Formats 2 to 5 only add settings and fields, whose defaults are what the earlier ones meant.
FORMAT_VERSION = 5
_OUTPUTS = ("embedder", "head", "checkpoints", "tensorboard", "saved_model", "metrics.json")


@dataclasses.dataclass(frozen=True)
class Record:
    """The contents of `run.json`: all that rebuilding a run's model takes, without its data.

    Attributes:
        config: with every default and `auto` precision resolved.
        dataset: its name and version.
        seen_domains: those that are not held out.
        trained_domains: those that it trains on; more than the seen ones in an oracle.
        classes: how many the model tells apart in training.
        domains: how many the dataset has.
        schedule_steps: `steps` at the first launch.
        embedder: the record of the pre-trained stage, if there is one.
        dimensions: the domain dimensions along which its training tasks differ.
        class_names: the dataset's, if the model answers in them. Formats 1 and 2 have none.
        grid: how many values each of the dataset's dimensions has. Formats 1 to 3 have none.
    """

    config: Config
    dataset: str
    image_shape: tuple[int, ...]
    seen_domains: tuple[str, ...]
    trained_domains: tuple[str, ...]
    classes: int
    domains: int
    schedule_steps: int
    embedder: Record | None = None
    dimensions: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()
    grid: tuple[int, ...] = ()

    @property
    def pretrained(self) -> bool:
        """Whether any stage starts from weights that were trained on other data."""
        own = self.config.backbone in PRETRAINED or self.config.initial_weights
        return bool(own or (self.embedder and self.embedder.pretrained))

    @property
    def light_ink(self) -> bool:
        """Whether it trains on light drawings on a dark ground."""
        builder = BUILDERS.get(self.config.dataset.partition("/")[0])
        return bool(builder and builder.LIGHT_INK)

    @property
    def oracle(self) -> bool:
        """Whether any stage trains on a held-out domain."""
        stages = [self, self.embedder] if self.embedder else [self]
        return any(x not in self.seen_domains for stage in stages for x in stage.trained_domains)

    def stage_folder(self, folder: Path) -> Path:
        """Where in the work directory `folder` the method's checkpoints and events are."""
        return folder / "head" if self.embedder else folder

    def fixed_settings(self) -> dict[str, Any]:
        """The settings that a resumed run must share with this one."""
        fixed = {
            field.name: getattr(self.config, field.name)
            for field in dataclasses.fields(Config)
            if field.metadata and not field.metadata["free_on_resume"]
        }
        if self.embedder:
            fixed |= {f"embedder's {k}": x for k, x in self.embedder.fixed_settings().items()}
        return {**fixed, **self.config.options, "dataset": self.dataset}


def read_record(folder: Path) -> Record:
    path = folder / "run.json"
    if not path.is_file():
        raise UserError(f"{folder} is not a work directory: it has no run.json.")
    return parse_record(path.read_bytes(), path)


def parse_record(text: bytes, path: Path) -> Record:
    """The record in the `text` of the file `path`."""

    def with_tuples(entries: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(x) if isinstance(x, list) else x for key, x in entries.items()}

    def record(entries: dict[str, Any]) -> Record:
        embedder = entries["embedder"] and record(entries["embedder"])
        return Record(**{**entries, "config": Config(**entries["config"]), "embedder": embedder})

    try:
        stored = json.loads(text, object_hook=with_tuples)
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise UserError(f"{path} has format {version}, from a later cdfsl-tf. Upgrade it.")
        return record(stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or train afresh.") from error


def started_record(folder: Path) -> Record | None:
    """The record of the run in `folder`, if it has got as far as a checkpoint."""
    if (folder / "run.json").exists():
        return read_record(folder) if _has_results(folder) else None
    if taken := [name for name in _OUTPUTS if (folder / name).exists()]:
        raise UserError(
            f"{folder} already holds {taken[0]}, but no run.json to say where it came from. "
            "Use another --workdir."
        )
    return None


def _has_results(folder: Path) -> bool:
    return (folder / "saved_model").exists() or any(
        checkpoints.existing(folder / stage / "checkpoints") for stage in (".", "embedder", "head")
    )


def begin(folder: Path, wanted: Record, lock: contextlib.ExitStack) -> Record:
    """Takes the folder until `lock` closes, and records the run that starts or continues there."""
    lock.enter_context(locked(folder))
    record = _continued(started_record(folder), wanted, folder)
    write_record(folder, record)
    return record


def _continued(stored: Record | None, wanted: Record, folder: Path) -> Record:
    """`wanted` on the schedule of the `stored` run, provided that it is the same run."""
    if stored is None:
        return wanted
    old, new = stored.fixed_settings(), wanted.fixed_settings()
    changes = [
        f"{name} was {old[name]}, now {new[name]}"
        for name in old
        if name in new and old[name] != new[name]
    ]
    if changes:
        raise UserError(
            f"{folder} holds a run with other settings: {'; '.join(changes[:5])}. "
            "Repeat its settings to resume it, or use another --workdir."
        )
    done = checkpoints.load(stored.stage_folder(folder) / "checkpoints")
    if done and done.progress.step > wanted.config.steps:
        raise UserError(
            f"{folder} has already trained for {done.progress.step} steps, more than "
            f"--steps={wanted.config.steps}. Raise --steps or use another --workdir."
        )
    return dataclasses.replace(wanted, schedule_steps=stored.schedule_steps)


def write_record(folder: Path, record: Record) -> None:
    files.write_json(
        folder / "run.json", {"format_version": FORMAT_VERSION, **dataclasses.asdict(record)}
    )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other runs out of `folder`. The lock ends with the process, however that ends."""
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another run is using {folder}. Wait, or use another --workdir.") from None
    with lock:
        yield

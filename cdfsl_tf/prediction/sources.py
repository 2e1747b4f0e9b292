"""Opening a model by name or folder, and storing what it has adapted to."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from cdfsl_tf import files, models, workdir
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.prediction import builtin
from cdfsl_tf.prediction.served import Adapted, Served
from tfds_builders.errors import UserError

STATE_FORMAT_VERSION = 1


def open_model(model: str | os.PathLike[str]) -> Served:
    """A built-in model, a work directory or a SavedModel."""
    if isinstance(model, str) and model in builtin.MODELS:
        return Served.of(builtin.MODELS[model]())
    folder = Path(model).expanduser()
    if (folder / "run.json").exists():
        return _from_work_directory(folder)
    if (folder / "saved_model.pb").exists():
        return _from_saved_model(folder)
    raise UserError(
        f"{model} is no work directory, SavedModel or built-in model. Check the path, or choose "
        f"from: {', '.join(builtin.MODELS)}."
    )


def _from_work_directory(folder: Path) -> Served:
    record, method = workdir.read_record(folder), models.load(folder)
    method.transductive = False  # An answer may not depend on which files share its batch.
    names = record.class_names
    if method.dataset_classes and not names:
        names = Dataset(record.config.dataset, record.config.data_dir).info.class_names
    return Served.of(method, names, record.light_ink)


def _from_saved_model(folder: Path) -> Served:
    served = Served.load(folder)
    if served.classes and not served.class_names:
        served = dataclasses.replace(served, class_names=tuple(map(str, range(served.classes))))
    # MAML with --query_moments has the adapted head in its state, and no moments.
    state = served.state_names
    if "kernel" in state and len(state) > 2 and not any(name.endswith("mean") for name in state):
        raise UserError(
            f"{folder} lets each answer depend on the other images in its batch. Pass its work "
            "directory as the model, which then normalises by the support set."
        )
    return served


def write_state(path: Path, served: Served, adapted: Adapted) -> None:
    about = {
        "format_version": STATE_FORMAT_VERSION,
        "model": served.digest,
        "class_names": adapted.class_names,
    }
    arrays = {f"state/{name}": x.numpy() for name, x in adapted.state.items()}
    with files.replacing(path) as file:
        np.savez(file, allow_pickle=False, about=json.dumps(about), **arrays)


def read_state(path: Path) -> tuple[str, Adapted]:
    """The digest of the model that made the state, and the state."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            about = json.loads(archive["about"].item())
            if (version := about["format_version"]) > STATE_FORMAT_VERSION:
                raise UserError(f"{path} has format {version}, from a later cdfsl-tf. Upgrade it.")
            state = {x.partition("/")[2]: tf.constant(archive[x]) for x in archive if x != "about"}
            return about["model"], Adapted(state, tuple(about["class_names"]))
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged, or is no saved state. Use another file.") from error

"""The models that need no training: `characters` and `photos`."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cdfsl_tf import files, models, workdir
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.cosine import Cosine, CosineOptions
from cdfsl_tf.networks import dinov2

CHARACTERS = Path(__file__).with_name("characters.npz")


def characters() -> Method:
    """For handwriting, symbols and line drawings. `configs/best/characters.cfg` trained it."""
    with np.load(CHARACTERS) as archive:
        weights = dict(archive)
    model = models.build(workdir.parse_record(weights.pop("run.json").tobytes(), CHARACTERS))
    model.assign_by_path(weights)
    return model


def pack(folder: Path, path: Path = CHARACTERS) -> None:
    """Stores the best weights of the run in `folder` as `characters`, with kernels in float16."""
    best = models.validated_checkpoint(folder).best_weights
    arrays = {name: x.astype(np.float16) if x.ndim > 1 else x for name, x in sorted(best.items())}
    record = json.loads((folder / "run.json").read_bytes())
    record["config"] |= dict.fromkeys(("data_dir", "manual_dir", "initial_weights"))  # Paths.
    arrays["run.json"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    with files.replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def photos() -> Method:
    """The cosine method on a frozen DINOv2-small."""
    rng = np.random.default_rng(0)
    blueprint = Blueprint(dinov2.IMAGE_SHAPE, 0, 0, None, rng, frozen=dinov2.Dinov2())
    return Cosine(blueprint, CosineOptions(sharpness=20))


MODELS: dict[str, Callable[[], Method]] = {"characters": characters, "photos": photos}

import dataclasses
import functools
import os
import subprocess
import sys
from pathlib import Path

import cdfsl_tf  # Before TensorFlow, whose kernels it chooses.

# isort: split
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

from cdfsl_tf import runtime
from cdfsl_tf.data.dataset import Dataset
from tfds_builders import BUILDERS, base

# Both must come before TensorFlow's first operation.
runtime.share_cores(2)
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


class Toy(base.DomainBuilder):
    """Eight blocky 16×16 patterns under heavy noise, twelve of each in three domains."""

    VERSION = tfds.core.Version("1.0.0")
    FOLDS = (("faint",), ("plain",))
    url_infos = {}

    def _info(self):
        return self._domain_info(
            (16, 16, 1), list("abcdefgh"), {"light": ["plain", "bright", "faint"]}
        )

    def dataset_info_from_configs(self, **entries):
        return tfds.core.DatasetInfo(builder=self, **entries)

    def _splits(self, sources):
        rng = np.random.default_rng(0)
        patterns = np.kron(rng.random((8, 4, 4)) < 0.5, np.ones((4, 4)))
        drawings = 0.3 * patterns[np.arange(288) % 8] + 0.5 * rng.random((288, 16, 16))

        def render(first, indices):
            ids, domains = first + indices // 3, indices % 3
            gain, offset = np.array([[1, 0], [1, 0.2], [0.7, 0]])[domains].T[..., None, None]
            images = (255 * (gain * drawings[ids] + offset)).astype(np.uint8)
            return base.Examples(images[..., None], ids % 8, {"light": domains}, ids)

        names = ("train", "validation", "test")
        return {x: base.Split(288, functools.partial(render, 96 * i)) for i, x in enumerate(names)}


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory, worker_id):
    """One for all of pytest's workers, so that each dataset is built once."""
    root = tmp_path_factory.getbasetemp()
    return str((root if worker_id == "master" else root.parent) / "data")


@pytest.fixture(scope="session")
def toy(data_dir):
    BUILDERS["toy"] = Toy
    yield Dataset("toy", data_dir)
    del BUILDERS["toy"]


@pytest.fixture(scope="session")
def configure(toy, data_dir):
    """Makes the config of a run on the toy dataset that takes a few seconds."""
    config = cdfsl_tf.Config(
        dataset="toy",
        data_dir=data_dir,
        way=4,
        queries=2,
        steps=6,
        pretrain_steps=6,
        pretrain_batch=16,
        validations=3,
        validation_tasks=4,
        eval_tasks=10,
        precision="float32",
    )
    return functools.partial(dataclasses.replace, config)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real source archives."""
    if not os.environ.get("CDFSL_TEST_DATA"):
        pytest.skip("needs real data: set CDFSL_TEST_DATA, as the README says")
    return Path(os.environ["CDFSL_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def omniglot_dir(real_data):
    """The folder that holds the real Omniglot archives."""
    folder = real_data / "omniglot"
    # A builder would download an archive that is missing.
    assert (folder / "images_background.zip").is_file()
    assert (folder / "images_evaluation.zip").is_file()
    return folder


@pytest.fixture(scope="session")
def binary(data_dir):
    """Runs `python -m binaries.NAME` as a user would."""

    def run(name, *flags, **options):
        environment = {k: x for k, x in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
        return subprocess.run(
            [sys.executable, "-m", f"binaries.{name}", *map(str, flags)],
            env={**environment, "TFDS_DATA_DIR": data_dir},
            capture_output=True,
            text=True,
            **options,
        )

    return run


@pytest.fixture(scope="session")
def draw_tree():
    """Writes noisy 24×24 patterns as `folder/[domain/]class/number.png`, and returns the folder."""

    def draw(folder, classes=("ash", "oak", "yew"), domains=("",), count=8, seed=0):
        patterns = np.random.default_rng(0).random((len(classes), 4, 4)) < 0.5
        rng = np.random.default_rng(seed + 1)
        for shade, domain in enumerate(domains):
            for name, pattern in zip(classes, patterns, strict=True):
                (folder / domain / name).mkdir(parents=True)
                for number in range(count):
                    x = 120 * np.kron(pattern, np.ones((6, 6))) + 60 * rng.random((24, 24))
                    image = Image.fromarray((x + 20 * shade).astype(np.uint8))
                    image.save(folder / domain / name / f"{number}.png")
        return folder

    return draw

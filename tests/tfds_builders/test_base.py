"""The shared builder, on a toy dataset with colour images and two domain dimensions."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core import example_serializer
from tensorflow_datasets.proto import tf_example_pb2

from tfds_builders import base
from tfds_builders.corrupted_glyphs import corrupted_glyphs_dataset_builder as glyphs

IMAGES = np.random.default_rng(0).integers(0, 256, (50, 4, 5, 3), np.uint8)


def render(indices):
    domains = {"angle": indices % 2, "light": indices % 3}
    return base.Examples(IMAGES[indices], indices % 4, domains, indices + 2**40)


class Toy(base.DomainBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = glyphs.Builder.code_path.parent
    url_infos = None

    def _info(self):
        return self._domain_info(
            (4, 5, 3), list("abcd"), {"angle": ["0", "9"], "light": list("xyz")}
        )

    def _splits(self, sources):
        return {"train": base.Split(len(IMAGES), render)}


def build(data_dir, **options):
    builder = Toy(data_dir=data_dir)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(**options))
    return builder


def test_records_are_those_of_the_tfds_encoder(tmp_path):
    features = Toy(data_dir=tmp_path).info.features
    serializer = example_serializer.ExampleSerializer(features.get_serialized_info())
    example = {
        "image": IMAGES[7],
        "label": "d",
        "domain": {"angle": "9", "light": "y"},
        "source_id": 2**40 + 7,
    }
    expected = serializer.serialize_example(features.encode_example(example))
    (actual,) = base._serialise(render(np.array([7])))
    assert tf_example_pb2.Example.FromString(actual) == tf_example_pb2.Example.FromString(expected)


def test_every_example_is_written_once_and_shuffled(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_BYTES_PER_BATCH", 7 * IMAGES[0].size)
    builder = tfds.builder_from_directory(build(tmp_path, num_shards=3).data_dir)
    assert builder.info.splits["train"].shard_lengths == [17, 17, 16]
    data = tfds.as_numpy(builder.as_dataset("train", batch_size=-1))
    indices = data["source_id"] - 2**40
    assert sorted(indices) == list(range(50))
    assert len(set(np.diff(indices))) > 20
    np.testing.assert_array_equal(data["image"], IMAGES[indices])
    np.testing.assert_array_equal(data["label"], indices % 4)
    np.testing.assert_array_equal(data["domain"]["light"], indices % 3)
    assert len(list(builder.as_dataset("train[10:30]"))) == 20


def test_two_builds_are_identical(tmp_path):
    first, second = (build(tmp_path / name).info.splits["train"].filepaths[0] for name in "ab")
    assert first.read_bytes() == second.read_bytes()


def test_max_examples_per_split(tmp_path):
    assert len(list(build(tmp_path, max_examples_per_split=5).as_dataset("train"))) == 5


def test_a_failed_build_leaves_no_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(Toy, "_splits", lambda *_: {"train": base.Split(51, render)})
    with pytest.raises(IndexError):
        build(tmp_path)
    assert not Toy(data_dir=tmp_path).is_prepared()


def test_importing_registers_the_builders_offline_and_without_tensorflow():
    script = """
import sys
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils
gcs_utils._is_gcs_disabled = False
import tfds_builders
assert gcs_utils._is_gcs_disabled
assert "tensorflow" not in sys.modules
for name in ("corrupted_omniglot", "corrupted_glyphs"):
    assert tfds.builder_cls(name) is tfds_builders.BUILDERS[name]
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

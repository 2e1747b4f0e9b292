import numpy as np
import pytest
import tensorflow_datasets as tfds

from cdfsl_tf import UserError
from cdfsl_tf.data.dataset import Dataset, split_domains


def test_the_arrays_hold_what_tfds_reads(toy, data_dir):
    images = toy.split("validation")
    records = tfds.as_numpy(tfds.load("toy", split="validation", data_dir=data_dir, batch_size=-1))
    np.testing.assert_array_equal(images.pixels, records["image"])
    np.testing.assert_array_equal(images.labels, records["label"])
    np.testing.assert_array_equal(images.domains, records["domain"]["light"])
    np.testing.assert_array_equal(images.source_ids, records["source_id"])


@pytest.mark.parametrize("name", ["test.uint8", "test.npz"])
@pytest.mark.parametrize(
    "damage", [lambda x: x[:-500], lambda x: b"", lambda x: x[:300] + b"?!" + x[302:]]
)
def test_a_damaged_cache_is_written_again(toy, tmp_path, name, damage):
    Dataset("toy", str(tmp_path)).split("test")
    (path,) = tmp_path.rglob(name)
    path.write_bytes(damage(path.read_bytes()))
    mended = Dataset("toy", str(tmp_path)).split("test")
    for column in ("pixels", "labels", "domains", "source_ids"):
        np.testing.assert_array_equal(getattr(mended, column), getattr(toy.split("test"), column))


def test_a_dataset_that_another_run_builds_meanwhile_opens(toy, tmp_path):
    late, early = (Dataset("toy", str(tmp_path)) for _ in range(2))
    early.split("train")
    np.testing.assert_array_equal(late.split("test").pixels, toy.split("test").pixels)


def test_damaged_records_are_refused(toy, tmp_path):
    Dataset("toy", str(tmp_path)).split("train")
    (path,) = tmp_path.rglob("toy-test.tfrecord*")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="is damaged. Delete it"):
        Dataset("toy", str(tmp_path)).split("test")


@pytest.mark.parametrize(
    "settings, used, seen",
    [
        ({}, "plain bright faint", "plain bright"),
        ({"fold": 1}, "plain bright faint", "bright faint"),
        ({"unseen_domains": ("bright",)}, "plain bright faint", "plain faint"),
        ({"unseen_domains": ()}, "plain bright faint", "plain bright faint"),
        ({"domains": ("faint", "plain")}, "plain faint", "plain"),
    ],
)
def test_domain_split(toy, configure, settings, used, seen):
    split = split_domains(toy.info, configure(**settings))
    assert (" ".join(split.all), " ".join(split.seen)) == (used, seen)

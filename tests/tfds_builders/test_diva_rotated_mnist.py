import gzip

import numpy as np
import pytest
import tensorflow_datasets as tfds
from scipy import ndimage

from tfds_builders import archives, mnist
from tfds_builders.errors import UserError


def test_the_same_thousand_digits_appear_at_six_angles(real_data, tmp_path):
    assert (real_data / "mnist/train-images-idx3-ubyte.gz").is_file()  # Or it would be downloaded.
    download = {"download_config": tfds.download.DownloadConfig(manual_dir=real_data / "mnist")}
    test = tfds.load(
        "diva_rotated_mnist",
        split="test",
        data_dir=tmp_path,
        batch_size=-1,
        download_and_prepare_kwargs=download,
    )
    test = tfds.as_numpy(test)
    order = np.lexsort((test["domain"]["angle"], test["source_id"]))
    assert np.bincount(test["label"]).tolist() == [600] * 10
    assert test["label"][order][:30:6].tolist() == [5, 0, 4, 1, 9]  # MNIST's first digits.
    images = test["image"][order].reshape(1000, 6, 28, 28)
    turned = ndimage.rotate(images[:, 0], 30, (1, 2), reshape=False, order=0)
    assert np.mean(turned == images[:, 2]) > 0.995


@pytest.mark.parametrize(
    "content, message",
    [(gzip.compress(b"other"), "not MNIST's"), (gzip.compress(b"other")[:-9], "truncated")],
    ids=["other content", "truncated"],
)
def test_a_wrong_file_is_refused(tmp_path, content, message):
    archive = archives.Archive("train-labels-idx1-ubyte.gz", "address", 0, "")
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match=message):
        mnist.read(archives.Source(archive, tmp_path / "file"))

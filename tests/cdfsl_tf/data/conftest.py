import numpy as np
import pytest

from cdfsl_tf.data.image_set import DatasetInfo, ImageSet


@pytest.fixture
def cube():
    """3 × 4 × 2 domains of 6 classes, each with 8 of 12 sources. A pixel is its row number."""
    dimensions = {"a": tuple("012"), "b": tuple("0123"), "c": tuple("01")}
    domains, labels, places = np.indices((24, 6, 8)).reshape(3, -1)
    info = DatasetInfo("cube", (), tuple("uvwxyz"), dimensions)
    sources = 100 * labels + (places + domains) % 12
    return ImageSet(info, "train", np.arange(len(labels)), labels, domains, sources)

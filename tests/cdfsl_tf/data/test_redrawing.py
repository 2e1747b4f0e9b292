import numpy as np
import pytest
from scipy import ndimage

from cdfsl_tf.data import redrawing
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.data.tasks import TaskShape
from tfds_builders import characters


@pytest.fixture
def redraw():
    """Six classes, each of four identical, lopsided, clean images."""
    patterns = np.pad(np.random.default_rng(0).integers(0, 100, (6, 14, 14)), [(0,), (7,), (7,)])
    labels, info = np.arange(24) % 6, DatasetInfo("x", (28, 28, 1), "abcdef", characters.DIMENSIONS)
    pixels = patterns[labels, ..., None].astype(np.uint8)
    images = ImageSet(info, "train", pixels, labels, 0 * labels, np.arange(24))
    return lambda steps, domains=("fog", "zigzag"): redrawing.Redrawer(
        images, TaskShape(3, 1, 1), domains, 0, steps
    )


def test_a_task_depends_on_its_index_alone(redraw):
    many, one = (redraw(redrawing.STEPS)(x) for x in (np.arange(200), np.array([150])))
    np.testing.assert_allclose(many.query[150].astype(int), one.query[0], atol=1)
    assert not np.array_equal(many.query[150], many.support[150])


def test_a_class_keeps_one_of_its_eight_mirror_images_within_a_task(redraw):
    tasks = redraw(["mirror"])(np.arange(300))
    np.testing.assert_array_equal(tasks.support, tasks.query)
    assert len(np.unique(tasks.support.reshape(900, -1), axis=0)) == 6 * 8


def test_only_the_training_domains_are_drawn(redraw):
    corners = redraw(["corrupt"], ["identity", "brightness"])(np.arange(50)).query[:, :, 0, 0]
    assert set(corners.ravel()) == {0, 128}


def test_sampling_is_bilinear_with_zeros_outside():
    rng = np.random.default_rng(0)
    images, places = rng.integers(0, 256, (2, 28, 28)), rng.uniform(-3, 31, (2, 2, 784))
    expected = [
        ndimage.map_coordinates(image, at, float, order=1, mode="grid-constant").reshape(28, 28)
        for image, at in zip(images, places, strict=True)
    ]
    np.testing.assert_allclose(redrawing._sampled(images, places), expected, atol=1e-3)

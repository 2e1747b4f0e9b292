import numpy as np
import pytest
from scipy import ndimage

from cdfsl_tf.methods.upright import slant, turned
from tfds_builders.corruptions.geometry import turn_pixels

ANGLES = np.array([-42, -25, -8, 7, 15, 33, 41])


def photos(count, height=64, width=64):
    noise = np.random.default_rng(0).normal(size=(count, height, width, 3))
    return np.clip(128 + 600 * ndimage.gaussian_filter(noise, (0, 4, 4, 0)), 1, 255).astype("u1")


@pytest.mark.parametrize("size", [(64, 64), (60, 90), (200, 200)])
@pytest.mark.parametrize("padding", [0, 5])
def test_the_slant_is_the_angle_by_which_pillow_turned_the_picture(size, padding):
    images = turn_pixels(photos(len(ANGLES), *size), ANGLES)
    images = np.pad(images, [(0, 0), (padding, 0), (0, padding), (0, 0)])
    np.testing.assert_allclose(np.degrees(slant(images)), ANGLES, atol=2)


def test_pictures_without_slanted_margins_stay_as_they_are():
    images = photos(6)
    images[1] = 0
    images[2, :12] = images[2, -12:] = 0
    images[3][np.hypot(*(np.indices((64, 64)) - 31.5)) > 28] = 0
    images[4][np.random.default_rng(0).random((64, 64)) < 0.2] = 0
    images[5, 30:33, 30:32] = 0
    np.testing.assert_array_equal(turned(images, -slant(images)), images)


def test_turning_agrees_with_pillow():
    images = photos(len(ANGLES), 40, 56)
    ours = turned(images, np.radians(ANGLES, dtype=np.float32)).numpy()
    assert np.mean(ours == turn_pixels(images, ANGLES)) > 0.995

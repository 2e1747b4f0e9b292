import itertools

import numpy as np
import pytest
from scipy import ndimage

from cdfsl_tf import Config
from cdfsl_tf.data import distortions, redrawing
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.data.tasks import TaskShape
from tfds_builders import characters, corruptions


@pytest.fixture
def redraw():
    """Six classes, each of four identical, lopsided, clean images."""
    patterns = np.pad(np.random.default_rng(0).integers(0, 100, (6, 14, 14)), [(0,), (7,), (7,)])
    labels, info = np.arange(24) % 6, DatasetInfo("x", (28, 28, 1), "abcdef", characters.DIMENSIONS)
    pixels = patterns[labels, ..., None].astype(np.uint8)
    images = ImageSet(info, "train", pixels, labels, 0 * labels, np.arange(24))
    return lambda steps, domains=corruptions.DOMAINS, **settings: redrawing.Redrawer(
        images, TaskShape(3, 1, 1), domains, Config(redraw=tuple(steps), **settings)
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


@pytest.mark.parametrize(
    "held_out, step",
    [("rotate", "rotate"), ("scale", "stretch"), ("shear", "shear"), ("translate", "shift")],
)
def test_nothing_imitates_a_held_out_domain(redraw, held_out, step):
    others = [name for name in corruptions.DOMAINS if name != held_out]
    allowed, banned = (redraw([step], x)(np.arange(9)) for x in (corruptions.DOMAINS, others))
    assert not np.array_equal(allowed.support, allowed.query)
    np.testing.assert_array_equal(banned.support, banned.query)


def test_nor_does_it_for_a_method_that_answers_in_the_datasets_classes(redraw):
    images, shape, config = redraw([]).images, TaskShape(3, 1, 1), Config(redraw=("rotate",))
    tasks = redrawing.Redrawer(images, shape, ["identity"], config, True)(np.arange(9))
    np.testing.assert_array_equal(tasks.support, tasks.query)


def test_compositions_are_as_deep_and_as_common_as_asked(redraw):
    # Brightness adds a half, so the corner shows whether it came once or more often.
    sampler = redraw(["compose"], ["brightness"], compose_depth=3, compose_share=0.4)
    corners = sampler(np.arange(1000)).query[:, :, 0, 0]
    shares = [np.mean(corners == x) for x in (0, 128)]
    np.testing.assert_allclose(shares, [0.6**3, 3 * 0.4 * 0.6**2], atol=0.03)


def test_flips_and_shifts_only_move_the_pixels(redraw):
    plain, moved = (redraw(x)(np.arange(300)).query[..., 0] for x in ([], ["flip", "shift"]))
    found = set()
    for before, after in zip(plain.reshape(-1, 28, 28), moved.reshape(-1, 28, 28), strict=True):
        (way,) = [
            (flip, down, right)
            for flip, down, right in itertools.product((1, -1), range(-2, 3), range(-2, 3))
            if np.array_equal(np.roll(before[:, ::flip], (down, right), (0, 1)), after)
        ]
        found.add(way)
    assert len(found) == 50


def test_sampling_is_bilinear_with_zeros_outside():
    rng = np.random.default_rng(0)
    images, places = rng.integers(0, 256, (2, 28, 28)), rng.uniform(-3, 31, (2, 2, 784))
    expected = [
        ndimage.map_coordinates(image, at, float, order=1, mode="grid-constant").reshape(28, 28)
        for image, at in zip(images, places, strict=True)
    ]
    np.testing.assert_allclose(distortions._sampled(images, places), expected, atol=1e-3)


@pytest.mark.parametrize("trained, turns", [(["0"], False), (["0", "5"], True)])
def test_nothing_imitates_a_held_out_angle(redraw, trained, turns):
    images, config = redraw([]).images, Config(redraw=("rotate",))
    info = DatasetInfo("x", (28, 28, 1), "abcdef", {"angle": ("0", "5")})
    twice = [np.concatenate([x, x]) for x in (images.pixels, images.labels)]
    images = ImageSet(info, "train", *twice, np.arange(48) // 24, np.arange(48) % 24)
    tasks = redrawing.Redrawer(images, TaskShape(3, 1, 1), trained, config)(np.arange(9))
    assert np.array_equal(tasks.support, tasks.query) != turns

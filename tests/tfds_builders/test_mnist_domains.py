"""`rotated_mnist` and `affnist`."""

import numpy as np
import pytest
from scipy import ndimage

from cdfsl_tf.data.dataset import Dataset
from tfds_builders import BUILDERS, archives, mnist
from tfds_builders.affnist import transforms
from tfds_builders.noise import Noise

GRID = (8, 4, 4, 4)


def random_cells(count):
    domains = np.random.default_rng(0).integers(512, size=count)
    return dict(zip(transforms.DIMENSIONS, np.unravel_index(domains, GRID), strict=True))


def test_the_linear_maps_fill_their_bins():
    cells = random_cells(4000)
    (a, b), (c, d) = np.moveaxis(transforms.linear_maps(cells, Noise(np.arange(4000), "")), 0, -1)
    # Only rotation and the horizontal stretch touch the first row, and only stretches the area.
    angle, wide = np.degrees(np.arctan2(b, a)), np.hypot(a, b)
    tall = (a * d - b * c) / wide
    shear = (a * c + b * d) / (wide * tall)
    for within in (
        (angle + 20) / 5 - cells["rotation"],
        (wide - 0.8) / 0.1 - cells["stretch_x"],
        (tall - 0.8) / 0.1 - cells["stretch_y"],
        (shear + 0.2) / 0.4,
    ):
        assert (within.min(), within.mean(), within.max()) == pytest.approx((0, 0.5, 1), abs=0.02)


def test_a_positive_rotation_is_counter_clockwise_like_scipy_s(clean_images):
    cos, sin = np.cos(0.3), np.sin(0.3)
    ours = transforms.warp(
        clean_images[0], np.linalg.inv([[cos, sin], [-sin, cos]]), np.array([2, -3])
    )
    turned = ndimage.rotate(
        np.pad(clean_images[0], 6).astype(float), np.degrees(0.3), reshape=False, order=1
    )
    np.testing.assert_allclose(ours[:-3, 2:], turned[3:, :-2], atol=0.01)


def test_a_digit_moves_into_its_quadrant_and_keeps_all_its_ink():
    cells, square = (
        random_cells(500),
        np.pad(np.full((500, 14, 14), 200, np.uint8), [(0, 0), (7, 7), (7, 7)]),
    )
    images = transforms.transform(square, np.arange(500), cells)
    y, x = np.array([ndimage.center_of_mass(image) for image in images]).T - 19.5
    right, down = cells["translation"] % 2, cells["translation"] // 2
    assert (x * (2 * right - 1) > -0.05).all() and (y * (2 * down - 1) > -0.05).all()
    least = 200 * 14**2 * (0.8 + 0.1 * cells["stretch_x"]) * (0.8 + 0.1 * cells["stretch_y"])
    assert (images.sum((1, 2)) > 0.995 * least).all()
    assert images[:, :, 0].any() and images[:, -1].any()  # Some go all the way.

    last = transforms.transform(square[-1:], np.array([499]), {k: v[-1:] for k, v in cells.items()})
    np.testing.assert_array_equal(last[0], images[-1])


def test_which_angles_are_unseen():
    assert Dataset("rotated_mnist").info.folds == (("355",),)
    assert Dataset("rotated_mnist/skewed").info.folds == (tuple(map(str, range(5, 360, 10))),)


@pytest.fixture(scope="module")
def sources(real_data):
    paths = sorted((real_data / "mnist").glob("*.gz"))
    assert len(paths) == 4  # Or a builder would download them.
    return {x.name: archives.Source(archives.Archive(x.name, "", 0, ""), x) for x in paths}


def test_rotated_digits_are_the_sources_turned(sources):
    images, labels = mnist.read_all(sources)
    examples = (
        BUILDERS["rotated_mnist"]()._splits(sources)["test"].render(np.arange(0, 90_000, 900))
    )
    assert labels[60_000:60_005].tolist() == [7, 2, 1, 0, 4]  # MNIST's first test digits.
    np.testing.assert_array_equal(examples.labels, labels[examples.source_ids])
    pairs = zip(images[examples.source_ids], 5 * examples.domains["angle"], strict=True)
    turned = [ndimage.rotate(image, angle, reshape=False, order=0) for image, angle in pairs]
    assert np.mean(turned == examples.images[..., 0]) > 0.995


@pytest.mark.full
@pytest.mark.parametrize(
    "name, originals, tested",
    [
        ("rotated_mnist/skewed", [54_000, 6000, 10_000], 100),
        ("affnist", [50_000, 10_000, 10_000], 60),
    ],
)
def test_the_real_build_fills_every_cell(sources, real_data, data_dir, name, originals, tested):
    dataset = Dataset(name, data_dir, str(real_data / "mnist"))
    splits = [dataset.split(x) for x in ("train", "validation", "test")]
    ids = [np.unique(x.source_ids, return_counts=True) for x in splits]
    assert [len(x) for x, _ in ids] == originals
    assert len(np.unique(np.hstack([x for x, _ in ids]))) == 70_000
    assert all(np.ptp(copies) == 0 for _, copies in ids)
    for images in splits:
        assert images.cells.sizes[images.cells.sizes.any(1)].min() >= 10
    assert splits[2].cells.sizes.min() >= tested
    if "skewed" in name:
        sizes = splits[0].cells.sizes.sum(1)
        assert sizes[::2].tolist() == [135] * 12 + [1350] * 12 + [12_015] * 12

"""Each operator against a reference that shares no code with it."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from skimage import feature, filters, transform

from tfds_builders.corruptions import blur, canny, geometry, lines, pixel_noise, plasma
from tfds_builders.noise import Noise


@pytest.fixture
def x():
    return np.random.default_rng(0).random((6, 28, 28), np.float32)


def test_gaussian_matches_scikit_image(x):
    np.testing.assert_allclose(blur.gaussian(x, 1.5)[2], filters.gaussian(x[2], 1.5), atol=1e-6)
    vertical = filters.gaussian(x[2], 0.7, channel_axis=1)
    np.testing.assert_allclose(blur.gaussian(x, 0.7, axes=(1,))[2], vertical, atol=1e-6)


def test_motion_matches_a_loop(x):
    angles = np.radians([-45, -20, 0, 11, 44, -120])
    weights = [math.exp(-(i**2) / 18) for i in range(21)]
    expected = np.zeros(x.shape)
    for n, r, c, i in itertools.product(range(6), range(28), range(28), range(21)):
        row = min(max(r + math.ceil(i * math.sin(angles[n]) - 0.5), 0), 27)
        column = min(max(c + math.ceil(i * math.cos(angles[n]) - 0.5), 0), 27)
        expected[n, r, c] += weights[i] / sum(weights) * x[n, row, column]
    np.testing.assert_allclose(blur.motion(x, 10, 3, angles), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_warp_matches_scikit_image(seed):
    rng = np.random.default_rng(seed)
    images = rng.random((2, 20, 31), np.float32)
    matrix, offset = np.eye(2) + rng.normal(0, 0.3, (2, 2)), rng.normal(0, 2, 2)
    centre = np.array([15, 9.5])
    inverse = np.eye(3)
    inverse[:2] = np.column_stack([matrix, centre - matrix @ centre + offset])
    warped = geometry.warp(images, geometry.Affine(tuple(map(tuple, matrix)), tuple(offset)))
    for image, actual in zip(images, warped, strict=True):
        expected = transform.warp(image, inverse, order=1, clip=False)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_named_warps_go_the_way_they_say(x):
    turned = geometry.warp(x, geometry.rotation(math.pi / 2))
    np.testing.assert_allclose(turned, np.rot90(x, axes=(1, 2)), atol=1e-6)
    moved = geometry.warp(x, geometry.shift(3, -2))
    np.testing.assert_array_equal(moved, np.pad(x[:, 2:, :-3], ((0, 0), (0, 2), (3, 0))))
    halved = geometry.warp(np.ones_like(x), geometry.zoom(0.5))
    np.testing.assert_allclose(halved[0], np.pad(np.ones((14, 14)), 7), atol=1e-6)
    # Row 3 is 10.5 above the centre. With sin 0.6 and cos 0.8 it reads 6.3 to the right, row 5.1.
    rows, columns = np.indices((28, 28), np.float32)
    sheared = geometry.warp(np.array([rows, columns]), geometry.shear(math.asin(0.6)))
    np.testing.assert_allclose(sheared[:, 3, 10], [5.1, 16.3], atol=1e-5)


def test_canny_matches_scikit_image(clean_images, x):
    # Faint images exercise the hysteresis, and noise the borders.
    images = np.concatenate([clean_images / 255, clean_images / 2000, x]).astype(np.float32)
    expected = np.array([feature.canny(image.astype(np.float64)) for image in images])
    assert expected[200:400].any()
    # Two pixels either side of a symmetric edge can tie, and rounding then decides between them.
    assert (canny.edges(images) != expected).sum() <= 0.001 * expected.sum()


@pytest.mark.parametrize("level", [0.0, 0.2, 0.7, 1.0])
def test_shot_noise_is_clipped_poisson(level):
    noisy = pixel_noise.shot(np.full((200, 28, 28), level, np.float32), 3, Noise(range(200), ""))
    shares = np.bincount(np.rint(noisy * 3).astype(int).ravel(), minlength=4) / noisy.size
    expected = [*stats.poisson.pmf([0, 1, 2], 3 * level), stats.poisson.sf(2, 3 * level)]
    np.testing.assert_allclose(shares, expected, atol=0.005)


def test_impulse_noise_is_half_salt_and_half_pepper():
    grey = np.full((200, 28, 28), 0.5, np.float32)
    noisy = pixel_noise.impulse(grey, 0.17, Noise(range(200), ""))
    values, counts = np.unique(noisy, return_counts=True)
    assert values.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(counts / noisy.size, [0.085, 0.83, 0.085], atol=0.003)


def test_swap_neighbours_matches_a_loop(x):
    outcomes = Noise(range(6), "").integers(8, 2, 26, 26)
    expected = x.copy()
    for n, sweep, i, j in np.ndindex(outcomes.shape):
        swap, up, left = (int(bit) for bit in f"{outcomes[n, sweep, i, j]:03b}")
        if swap:
            here, there = (n, 27 - i, 27 - j), (n, 27 - i - up, 27 - j - left)
            expected[here], expected[there] = expected[there], expected[here]
    np.testing.assert_array_equal(pixel_noise.swap_neighbours(x, 2, Noise(range(6), "")), expected)


def test_segment_by_hand():
    ink = lines.segment((2.5, 10), (6.5, 10))
    side = 1 + math.log(1.3 / 2.3)
    expected = np.zeros((28, 28))
    expected[9:12, 2:7] = [[side], [1], [side]]
    np.testing.assert_allclose(ink, expected, atol=1e-12)


def test_dotted_line_by_hand():
    ink = lines.dotted_lines()[0, 18]
    assert np.flatnonzero(ink.any(axis=0)).tolist() == [
        2,
        3,
        6,
        7,
        10,
        11,
        14,
        15,
        18,
        19,
        22,
        23,
        26,
    ]
    np.testing.assert_allclose(ink[[2, 4, 10, 12], [3, 6, 15, 18]], 1)


def test_zigzag_by_hand():
    level = lines.zigzags()[10, 5]
    assert np.flatnonzero(level.any(axis=0)).tolist() == list(range(2, 25))
    teeth = [0, 1, 2, 1, 0, -1, -2, -1, 0, 1, 2, 1, 0, -1, -2, -1, 0, 1, 2, 1, 0, -1, -2]
    assert (level.argmax(axis=0)[2:25] - 10).tolist() == teeth
    # A drop of 4 over 23 columns puts the ink 2 rows lower on average.
    sloping = lines.zigzags()[10, 9]
    assert np.average(np.arange(28), weights=sloping.sum(axis=1)) == pytest.approx(12, abs=0.3)


def test_refine_matches_a_loop():
    rng = np.random.default_rng(0)
    grid, jitter = rng.random((4, 4, 1)), rng.random((3, 4, 4, 1))
    expected = np.zeros((8, 8, 1))
    expected[::2, ::2] = grid
    diagonal, straight = [(-1, -1), (-1, 1), (1, -1), (1, 1)], [(-1, 0), (1, 0), (0, -1), (0, 1)]
    for kind, (dr, dc, around) in enumerate([(1, 1, diagonal), (0, 1, straight), (1, 0, straight)]):
        for i, j in np.ndindex(4, 4):
            r, c = 2 * i + dr, 2 * j + dc
            mean = np.mean([expected[(r + a) % 8, (c + b) % 8] for a, b in around])
            expected[r, c] = mean + jitter[kind, i, j]
    np.testing.assert_allclose(plasma.refine(grid, jitter), expected)


def test_plasma_corner_is_distributed_like_that_of_a_complete_map():
    rng = np.random.default_rng(0)
    corners = []
    for _ in range(20):
        grid, wibble = np.zeros((1, 1, 50), np.float32), 100.0
        while len(grid) < 256:
            grid = plasma.refine(grid, rng.uniform(-(wibble**2), wibble**2, (3, *grid.shape)))
            wibble /= 1.4
        scaled = (grid[:32, :32] - grid.min(axis=(0, 1))) / np.ptp(grid, axis=(0, 1))
        corners.append(np.moveaxis(scaled, -1, 0))

    def summaries(maps):
        roughness = [np.diff(maps[:, ::s, ::s], 2).std(axis=(1, 2)) for s in (1, 2, 4)]
        borders = [np.diff(edge, 2).std(axis=1) for edge in (maps[:, 0], maps[:, :, -1])]
        return [maps[:, 0, 0], maps[:, -1, -1], maps.std(axis=(1, 2)), *roughness, *borders]

    ours = plasma.corner(Noise(range(2000), ""))
    for actual, expected in zip(summaries(ours), summaries(np.concatenate(corners)), strict=True):
        assert stats.ks_2samp(actual, expected).pvalue > 0.001

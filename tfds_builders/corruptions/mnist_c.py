"""The 16 domains of MNIST-C (Mu and Gilmer, 2019), at its generator's default severities.

Each domain maps float32 images `[n, 28, 28]` in [0, 1], ink 1 on 0, to images of that shape.
"""

import math
from collections.abc import Callable

import numpy as np

from tfds_builders.corruptions import blur, canny, geometry, lines, pixel_noise, plasma
from tfds_builders.errors import UserError
from tfds_builders.noise import Noise

SIZE = 28

# Enough images to hide NumPy's cost per call, few enough to stay near the processor's cache.
_CHUNK = 512


def _glass_blur(x: np.ndarray, noise: Noise) -> np.ndarray:
    # Both blurs are vertical only, because MNIST-C's generator takes columns for channels.
    levels = (blur.gaussian(x, 0.7, axes=(1,)) * 255).astype(np.uint8)
    shuffled = pixel_noise.swap_neighbours(levels, sweeps=2, noise=noise)
    return blur.gaussian(shuffled / np.float32(255), 0.7, axes=(1,))


def _motion_blur(x: np.ndarray, noise: Noise) -> np.ndarray:
    return blur.motion(x, radius=10, sigma=3, angles=(noise.uniform() - 0.5) * (math.pi / 2))


def _warp_by_one_of(x: np.ndarray, noise: Noise, maps: list[geometry.Affine]) -> np.ndarray:
    choices = noise.integers(len(maps))
    warped = np.empty_like(x)
    for index, affine in enumerate(maps):
        warped[choices == index] = geometry.warp(x[choices == index], affine)
    return warped


def _shear(x: np.ndarray, noise: Noise) -> np.ndarray:
    return _warp_by_one_of(x, noise, [geometry.shear(-0.4), geometry.shear(0.4)])


def _rotate(x: np.ndarray, noise: Noise) -> np.ndarray:
    return _warp_by_one_of(x, noise, [geometry.rotation(-0.4), geometry.rotation(0.4)])


def _translate(x: np.ndarray, noise: Noise) -> np.ndarray:
    return _warp_by_one_of(x, noise, [geometry.shift(c, r) for c in (-3, 3) for r in (-3, 3)])


def _stripe(x: np.ndarray, noise: Noise) -> np.ndarray:
    columns = np.arange(SIZE)
    return np.where((columns < 7) | (columns >= 21), 1 - x, x)


def _fog(x: np.ndarray, noise: Noise) -> np.ndarray:
    return plasma.fog(x, plasma.corner(noise)[:, :SIZE, :SIZE], strength=3)


def _spatter(x: np.ndarray, noise: Noise) -> np.ndarray:
    # Smoothed N(0.65, 0.3^2) noise exceeds 0.65 exactly where smoothed N(0, 1) noise exceeds 0.
    wet = blur.gaussian(noise.normal(SIZE, SIZE), 1.0) > 0
    mud = blur.gaussian(wet.astype(np.float32), 1.5)
    mud *= mud >= 0.8
    return (1 - mud) * x + mud * (63 / 255)


def _dotted_line(x: np.ndarray, noise: Noise) -> np.ndarray:
    return x + lines.dotted_lines()[noise.integers(27), noise.integers(27)]


def _zigzag(x: np.ndarray, noise: Noise) -> np.ndarray:
    return x + lines.zigzags()[noise.integers(27), noise.integers(10)]


_CORRUPTIONS: dict[str, Callable[[np.ndarray, Noise], np.ndarray]] = {
    "identity": lambda x, noise: x,
    "shot_noise": lambda x, noise: pixel_noise.shot(x, 3, noise),
    "impulse_noise": lambda x, noise: pixel_noise.impulse(x, 0.17, noise),
    "glass_blur": _glass_blur,
    "motion_blur": _motion_blur,
    "shear": _shear,
    "scale": lambda x, noise: geometry.warp(x, geometry.zoom(0.7)),
    "rotate": _rotate,
    "translate": _translate,
    "brightness": lambda x, noise: x + 0.5,
    "stripe": _stripe,
    "fog": _fog,
    "spatter": _spatter,
    "dotted_line": _dotted_line,
    "zigzag": _zigzag,
    "canny_edges": lambda x, noise: canny.edges(x).astype(np.float32),
}

DOMAINS = tuple(_CORRUPTIONS)


def corrupt(images: np.ndarray, domain: str, keys: np.ndarray) -> np.ndarray:
    """Applies one domain's corruption to a batch.

    Args:
        images: uint8 `[n, 28, 28]`, ink 255 on 0.
        domain: one of `DOMAINS`.
        keys: integers `[n]`. An image's noise depends only on its key and the domain, so the same
            image and key give the same pixels in any batch.

    Returns:
        uint8 `[n, 28, 28]`.
    """
    if domain not in _CORRUPTIONS:
        raise UserError(f"Unknown domain {domain!r}. Choose from: {', '.join(DOMAINS)}.")
    if images.dtype != np.uint8 or images.shape[1:] != (SIZE, SIZE):
        raise UserError(
            f"Images must be uint8 [n, {SIZE}, {SIZE}]; got {images.dtype} {list(images.shape)}."
        )
    keys = np.asarray(keys)
    if keys.dtype.kind not in "iu" or keys.shape != (len(images),):
        raise UserError(
            f"Give one integer key for each of the {len(images)} images; "
            f"got {keys.dtype} {list(keys.shape)}."
        )
    corrupted = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        x = _CORRUPTIONS[domain](images[chunk] / np.float32(255), Noise(keys[chunk], domain))
        corrupted[chunk] = np.rint(np.clip(x, 0, 1) * 255)
    return corrupted

"""Seven corruptions of Tiny ImageNet-C (Hendrycks and Dietterich, 2019), at severities 1 and 5.

Each maps float32 images `[n, 64, 64, 3]` in [0, 1] to images of that shape.
"""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from tfds_builders.corruptions import blur, pixel_noise, plasma
from tfds_builders.noise import Noise

SIZE = 64
SEVERITIES = (1, 5)


def _by_channel(operator: Callable[..., np.ndarray], x: np.ndarray, *arguments: Any) -> np.ndarray:
    return np.stack([operator(channel, *arguments) for channel in np.moveaxis(x, -1, 0)], -1)


def _gaussian_noise(x: np.ndarray, noise: Noise, sigma: float) -> np.ndarray:
    return x + sigma * noise.normal(*x.shape[1:])


def _impulse_noise(x: np.ndarray, noise: Noise, amount: float) -> np.ndarray:
    return pixel_noise.impulse(x, amount, noise)


def _defocus_blur(x: np.ndarray, noise: Noise, radius: float, sigma: float) -> np.ndarray:
    return _by_channel(blur.defocus, x, radius, sigma)


def _motion_blur(x: np.ndarray, noise: Noise, radius: int, sigma: float) -> np.ndarray:
    return _by_channel(blur.motion, x, radius, sigma, (noise.uniform() - 0.5) * (math.pi / 2))


def _fog(x: np.ndarray, noise: Noise, strength: float, decay: float) -> np.ndarray:
    return plasma.fog(x, plasma.whole(noise, levels=6, decay=decay)[..., None], strength)


def _contrast(x: np.ndarray, noise: Noise, factor: float) -> np.ndarray:
    means = x.mean(axis=(1, 2), keepdims=True)
    return means + factor * (x - means)


def _pixelate(x: np.ndarray, noise: Noise, side: int) -> np.ndarray:
    box = Image.Resampling.BOX
    small = [Image.fromarray(image).resize((side, side), box) for image in _to_bytes(x)]
    return np.stack([np.asarray(one.resize((SIZE, SIZE), box)) for one in small]) / np.float32(255)


# Each function, with its constants at the two severities.
_CORRUPTIONS: dict[str, tuple[Callable[..., np.ndarray], tuple, tuple]] = {
    "gaussian_noise": (_gaussian_noise, (0.04,), (0.18,)),
    "impulse_noise": (_impulse_noise, (0.01,), (0.14,)),
    "defocus_blur": (_defocus_blur, (0.5, 0.6), (3, 0.1)),
    "motion_blur": (_motion_blur, (10, 1), (12, 3)),
    "fog": (_fog, (0.4, 3), (2, 1.75)),
    "contrast": (_contrast, (0.4,), (0.05,)),
    "pixelate": (_pixelate, (57,), (32,)),
}

NAMES = tuple(_CORRUPTIONS)


def corrupt(images: np.ndarray, name: str, severity: int, keys: np.ndarray) -> np.ndarray:
    """uint8 `[n, 64, 64, 3]`, corrupted. An image's noise follows from its entry in `keys`."""
    function, *constants = _CORRUPTIONS[name]
    noise = Noise(keys, f"{name} {severity}")
    return _to_bytes(
        function(images / np.float32(255), noise, *constants[SEVERITIES.index(severity)])
    )


def as_published(image: np.ndarray) -> np.ndarray:
    """A corrupted image after the JPEG compression in which Tiny ImageNet-C was stored."""
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))


def _to_bytes(x: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(x, 0, 1) * 255).astype(np.uint8)

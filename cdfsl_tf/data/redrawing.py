"""Training tasks whose characters are distorted and corrupted afresh each time."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import ndimage

from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.data.tasks import Tasks, TaskSampler, TaskShape
from cdfsl_tf.settings import check_names
from tfds_builders import corruptions
from tfds_builders.errors import UserError
from tfds_builders.noise import Noise

STEPS = ("mirror", "rotate", "stretch", "shear", "bend", "crop", "pen", "corrupt", "compose")
_CHUNK = 512
_SIZE = corruptions.SIZE
# Each pixel's place from the centre, and its weights on a 4×4 grid of control points.
_PLACES = np.indices((_SIZE, _SIZE), np.float32).reshape(2, -1) - (_SIZE - 1) / 2
_CONTROLS = ndimage.zoom(np.eye(16, dtype=np.float32).reshape(16, 4, 4), (1, 7, 7)).reshape(16, -1)


class Redrawer(TaskSampler):
    """Draws tasks of clean characters, and puts them through those of `STEPS` that are given.

    `mirror` gives each class of a task one of its eight turns and reflections. The next six
    change each image a little. `corrupt` puts each image in one of `domains`, and `compose` puts
    some through a second. A task is still a pure function of (seed, split, index).
    """

    def __init__(
        self,
        images: ImageSet,
        shape: TaskShape,
        domains: Sequence[str],
        seed: int,
        steps: Collection[str],
    ) -> None:
        check_names("--redraw step", steps, STEPS)
        if images.info.domain_names != corruptions.DOMAINS:
            raise UserError(
                f"--redraw needs characters under the 16 corruptions, and {images.info.name} has "
                "other domains. Leave it out."
            )
        if np.median(images.pixels[images.rows_in(["identity"])[:100]]) > 127:
            raise UserError("--redraw needs light ink on a dark ground. Invert the images.")
        super().__init__(images, shape, ["identity"], seed)
        self._corruptions, self._steps = domains, steps

    def __call__(self, indices: np.ndarray) -> Tasks:
        tasks = self.rows(indices)
        rows = np.concatenate([tasks.support, tasks.query], 1)
        images = self.images.pixels.take(rows.ravel(), 0)[..., 0]
        if "mirror" in self._steps:
            labels = np.concatenate([tasks.support_labels, tasks.query_labels], 1)
            by_class = self.noise(indices, "mirror").integers(8, self.shape.way)
            _mirror(images, np.take_along_axis(by_class, labels, 1).ravel())
        keys = self.noise(indices, "redraw").words(rows.shape[1]).ravel()
        for start in range(0, len(images), _CHUNK):
            part = slice(start, start + _CHUNK)
            images[part] = _distorted(images[part], Noise(keys[part], "distort"), self._steps)
        for salt, (step, share) in enumerate((("compose", 0.1), ("corrupt", 1.0))):
            if step in self._steps:
                self._corrupt(images, keys + np.uint64(salt), share)
        images = images.reshape(*rows.shape, _SIZE, _SIZE, 1)
        support, query = np.split(images, [tasks.support.shape[1]], 1)
        return tasks._replace(support=support, query=query)

    def _corrupt(self, images: np.ndarray, keys: np.ndarray, share: float) -> None:
        """Puts a share of the images in one training domain each, in place."""
        noise = Noise(keys, "domain")
        domains = np.where(noise.uniform() < share, noise.integers(len(self._corruptions)), -1)
        for index, name in enumerate(self._corruptions):
            chosen = domains == index
            images[chosen] = corruptions.corrupt(images[chosen], name, keys[chosen])


def _mirror(images: np.ndarray, kinds: np.ndarray) -> None:
    """In place. The three bits of a kind flip the rows, flip the columns and transpose."""
    for bit, view in enumerate((images[:, ::-1], images[:, :, ::-1], images.swapaxes(1, 2))):
        chosen = kinds >> bit & 1 == 1
        images[chosen] = view[chosen]


def _distorted(images: np.ndarray, noise: Noise, steps: Collection[str]) -> np.ndarray:
    def amount(step: str, deviation: float, *shape: int) -> np.ndarray:
        return noise.normal(*shape) * np.float32(deviation * (step in steps))

    angle, slant = amount("rotate", 0.13), amount("shear", 0.1)
    linear = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle) + slant, np.cos(angle)], 1)
    linear = linear.reshape(-1, 2, 2) * np.exp(amount("stretch", 0.07, 2, 1))
    places = linear.reshape(-1, 2) @ _PLACES + amount("bend", 0.6, 32).reshape(-1, 16) @ _CONTROLS
    places = places.reshape(len(images), 2, -1)

    # One in eight is cropped close to its ink, as users' files often are.
    cropped, fill = noise.uniform() < 0.125 * ("crop" in steps), 0.8 + 0.2 * noise.uniform(1, 1)
    inked = np.stack([images[cropped].max(axis) > 64 for axis in (2, 1)], 1)
    before, after = (x.argmax(2, keepdims=True) for x in (inked, inked[..., ::-1]))
    span = (_SIZE - before - after).max(1, keepdims=True)
    places[cropped] = places[cropped] * span / (_SIZE * fill[cropped]) + (before - after) / 2
    x = _sampled(images, places + np.float32((_SIZE - 1) / 2))

    # A broader pen spreads the ink. A finer one keeps only the middle of each stroke.
    pen = np.clip(amount("pen", 0.35, 1, 1), -0.6, 1)
    spread = np.maximum(x, np.roll(x, 1, 1))
    spread = np.maximum(spread, np.roll(spread, 1, 2))
    x += np.abs(pen) * (np.where(pen > 0, spread, x * x * x / 255**2) - x)
    return np.rint(x).astype(np.uint8)


def _sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each image read bilinearly at its own (row, column) `places` `[n, 2, pixels]`, 0 outside."""
    side, padded = _SIZE + 3, np.pad(images, [(0, 0), (1, 2), (1, 2)]).astype(np.float32).ravel()
    places = np.clip(places + 1, 0, _SIZE + 1)
    corner = np.floor(places)
    down, right = np.moveaxis(places - corner, 1, 0)
    at = (corner[:, 0] * side + corner[:, 1]).astype(np.intp)
    at += np.arange(len(images))[:, None] * side**2
    a, b, c, d = (padded[offset:].take(at) for offset in (0, 1, side, side + 1))
    top = a + right * (b - a)
    return (top + down * (c + right * (d - c) - top)).reshape(images.shape)

"""Training tasks whose images are distorted and corrupted afresh each time."""

from collections.abc import Sequence

import numpy as np

from cdfsl_tf.config import Config
from cdfsl_tf.data import distortions
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.data.tasks import Tasks, TaskSampler, TaskShape
from cdfsl_tf.settings import check_names
from tfds_builders import corruptions
from tfds_builders.errors import UserError
from tfds_builders.noise import Noise

PHOTO_STEPS = ("flip", "shift")
STEPS = (*PHOTO_STEPS, "mirror", *distortions.STEPS, "corrupt", "compose")
# The distortions that would make a held-out corruption a seen one.
IMITATIONS = {
    "rotate": {"rotate"},
    "scale": {"stretch", "crop"},
    "shear": {"shear"},
    "translate": {"crop", "shift"},
    "glass_blur": {"bend"},
}
_CHUNK = 512


class Redrawer(TaskSampler):
    """Draws tasks, and puts their images through those of `STEPS` that `config.redraw` gives.

    `flip` and `shift` suit photographs, and the rest drawings. `mirror` gives each class of a task
    one of its eight turns and reflections. The distortions change each image a little.

    Characters under the 16 corruptions start clean: `corrupt` puts
    each in one of `domains`, and `compose` puts some through more of them first. A task
    is still a pure function of (seed, split, index).
    """

    def __init__(
        self,
        images: ImageSet,
        shape: TaskShape,
        domains: Sequence[str],
        config: Config,
        dataset_labels: bool = False,
    ) -> None:
        _check_steps(set(config.redraw), images.info, dataset_labels)
        self._steps = set(config.redraw) - _imitations(images.info, domains)
        self._drawing_steps = self._steps - set(PHOTO_STEPS)
        self._corruptions, self._config = domains, config
        if images.info.domain_names == corruptions.DOMAINS and not dataset_labels:
            domains = ["identity"]
        height, width, channels = images.info.image_shape
        sample = images.pixels[images.rows_in(domains)[:100]]
        if self._drawing_steps and ((height, channels) != (width, 1) or np.median(sample) > 127):
            raise UserError(
                f"--redraw={min(self._drawing_steps)} needs square grey drawings, with light ink "
                "on a dark ground. Convert the images, or leave it out."
            )
        super().__init__(images, shape, domains, config.seed, dataset_labels)

    def __call__(self, indices: np.ndarray) -> Tasks:
        tasks = self.rows(indices)
        rows = np.concatenate([tasks.support, tasks.query], 1)
        images = self.images.pixels.take(rows.ravel(), 0)
        keys = self.noise(indices, "redraw").words(rows.shape[1]).ravel()
        if "mirror" in self._steps:
            labels = np.concatenate([tasks.support_labels, tasks.query_labels], 1)
            by_class = self.noise(indices, "mirror").integers(8, self.shape.way)
            _mirror(images, np.take_along_axis(by_class, labels, 1).ravel())
        if "flip" in self._steps:
            flipped = Noise(keys, "flip").uniform() < 0.5
            images[flipped] = images[flipped, :, ::-1]
        if "shift" in self._steps:
            images = _shifted(images, Noise(keys, "shift"))
        if self._drawing_steps:
            self._redraw(images[..., 0], keys)
        images = images.reshape(*rows.shape, *images.shape[1:])
        support, query = np.split(images, [tasks.support.shape[1]], 1)
        return tasks._replace(support=support, query=query)

    def _redraw(self, images: np.ndarray, keys: np.ndarray) -> None:
        """Distorts and corrupts `[n, S, S]`, in place."""
        for start in range(0, len(images), _CHUNK):
            part = slice(start, start + _CHUNK)
            noise = Noise(keys[part], "distort")
            images[part] = distortions.distorted(images[part], noise, self._steps)
        for depth in range(self._config.compose_depth if "compose" in self._steps else 0):
            self._corrupt(images, keys + np.uint64(2 * depth), self._config.compose_share)
        if "corrupt" in self._steps:
            self._corrupt(images, keys + np.uint64(1), 1.0)

    def _corrupt(self, images: np.ndarray, keys: np.ndarray, share: float) -> None:
        """Puts a share of the images in one training domain each, in place."""
        noise = Noise(keys, "domain")
        domains = np.where(noise.uniform() < share, noise.integers(len(self._corruptions)), -1)
        for index, name in enumerate(self._corruptions):
            chosen = domains == index
            images[chosen] = corruptions.corrupt(images[chosen], name, keys[chosen])


def _check_steps(steps: set[str], info: DatasetInfo, dataset_labels: bool) -> None:
    check_names("--redraw step", sorted(steps), STEPS)
    corrupting = steps & {"corrupt", "compose"}
    if dataset_labels and (refused := corrupting | steps & {"mirror"}):
        raise UserError(f"--redraw={min(refused)} is for few-shot methods. Leave it out.")
    if corrupting and info.domain_names != corruptions.DOMAINS:
        raise UserError(
            "--redraw=corrupt and compose need characters under the 16 corruptions, and "
            f"{info.name} has other domains. Leave them out."
        )


def _imitations(info: DatasetInfo, trained: Sequence[str]) -> set[str]:
    """The steps that would make a held-out corruption or angle a seen one."""
    if info.domain_names == corruptions.DOMAINS:
        return {step for name in IMITATIONS.keys() - set(trained) for step in IMITATIONS[name]}
    if (angles := info.coordinates.get("angle")) is None:
        return set()
    return {"rotate"} if set(angles) - set(angles[np.isin(info.domain_names, trained)]) else set()


def _mirror(images: np.ndarray, kinds: np.ndarray) -> None:
    """In place. The three bits of a kind flip the rows, flip the columns and transpose."""
    for bit, view in enumerate((images[:, ::-1], images[:, :, ::-1], images.swapaxes(1, 2))):
        chosen = kinds >> bit & 1 == 1
        images[chosen] = view[chosen]


def _shifted(images: np.ndarray, noise: Noise) -> np.ndarray:
    """Each moved by up to a tenth of its shorter side along both axes, with black behind it."""
    count, height, width, _ = images.shape
    most = min(height, width) // 10
    padded = np.pad(images, [(0, 0), (most, most), (most, most), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], (1, 2, 3))
    return windows[np.arange(count), *noise.integers(2 * most + 1, 2).T, 0]

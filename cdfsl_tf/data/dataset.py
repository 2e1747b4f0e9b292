"""Opening a dataset by name, and dividing its domains into seen and unseen."""

import contextlib
import dataclasses
import io
import sys
from pathlib import Path

import filelock
import tensorflow_datasets as tfds

from cdfsl_tf.config import Config
from cdfsl_tf.data import cache, own_images, turns
from cdfsl_tf.data.image_set import DatasetInfo, ImageSet
from cdfsl_tf.settings import check_names
from tfds_builders import BUILDERS
from tfds_builders.domain_folder.collection import Collection
from tfds_builders.errors import UserError


class Dataset:
    """A dataset of `tfds_builders`. It is built when a split is first asked for.

    >>> test = Dataset("corrupted_glyphs").split("test")
    """

    def __init__(
        self,
        name: str,
        data_dir: str | None = None,
        manual_dir: str | None = None,
        collection: Collection | None = None,
    ) -> None:
        family, _, variant = name.partition("/")
        check_names("dataset", [family], BUILDERS)
        if variant:
            variants = BUILDERS[family].builder_configs
            check_names("dataset", [name], [family, *(f"{family}/{x}" for x in variants)])
        source = {"collection": collection} if collection else {"config": variant or None}
        self._builder = BUILDERS[family](
            data_dir=data_dir and Path(data_dir).expanduser(), **source
        )
        name = f"{name}/{collection.digest}" if collection else name
        self._manual_dir = manual_dir
        self._open: dict[str, ImageSet] = {}
        features = self._builder.info.features
        self.info = DatasetInfo(
            name=f"{name}:{self._builder.version}",
            image_shape=tuple(features["image"].shape),
            class_names=tuple(features["label"].names),
            dimensions={key: tuple(x.names) for key, x in sorted(features["domain"].items())},
            folds=self._builder.folds(),
            filled=self._builder.filled_domains(),
        )

    def split(self, name: str) -> ImageSet:
        """The `train`, `validation` or `test` examples."""
        check_names("split", [name], ("train", "validation", "test"))
        if name not in self._open:
            self._open[name] = self._read(name)
        return self._open[name]

    def _read(self, name: str) -> ImageSet:
        if not self._is_built():
            self._build()
        if not self._builder.info.splits:  # Another process has built it since this one began.
            self._builder.info.read_from_directory(self._builder.data_dir)
        return cache.open_split(self._builder, self.info, name)

    def _build(self) -> None:
        if self._manual_dir and not Path(self._manual_dir).expanduser().is_dir():
            raise UserError(f"--manual_dir={self._manual_dir} is not a folder. Check the path.")
        lock = Path(self._builder.data_dir_root) / f".{self._builder.name}.lock"
        with filelock.FileLock(lock):
            if self._is_built():  # By another process, while this one waited.
                return
            download = tfds.download.DownloadConfig(manual_dir=self._manual_dir)
            print(f"Building {self.info.name} in {self._builder.data_dir}", file=sys.stderr)
            for kind, names in {"class": self.info.class_names, **self.info.dimensions}.items():
                shown = ", ".join(names[:4]) + ", …" * (len(names) > 4)
                print(f"  {kind} ({len(names):,}): {shown}", file=sys.stderr)
            # TFDS announces a download even where there is none.
            with contextlib.redirect_stdout(io.StringIO()):
                self._builder.download_and_prepare(download_config=download)

    def _is_built(self) -> bool:
        # `is_prepared` logs a warning about a folder that is simply not there yet.
        return Path(self._builder.data_dir).exists() and self._builder.is_prepared()


class _TurnedDataset(Dataset):
    """A dataset of characters with the config's `quarter_turns`."""

    def __init__(self, config: Config, own: Collection | None) -> None:
        super().__init__(config.dataset, config.data_dir, config.manual_dir, own)
        self.info, self._config = turns.turned_info(self.info), config

    def _read(self, name: str) -> ImageSet:
        images, config = super()._read(name), self._config
        if name != "train" and config.quarter_turns != "all":
            return images
        return turns.turned(images, config.domains or self.info.domain_names)


def open_dataset(config: Config, trained_on: str | None = None) -> Dataset:
    """The config's dataset. A user's folder must still be the one that a run was `trained_on`."""
    own = own_images.collection(config)
    if config.quarter_turns == "none":
        dataset = Dataset(config.dataset, config.data_dir, config.manual_dir, own)
    else:
        dataset = _TurnedDataset(config, own)
    if own and trained_on not in (None, dataset.info.name):
        raise UserError(
            f"{config.manifest or config.image_dir} has changed since the run trained on it, so "
            "its test split may now hold training images. Restore it, or train afresh."
        )
    return dataset


@dataclasses.dataclass(frozen=True)
class DomainSplit:
    """The domains that a run uses, in the dataset's order, and those of them that it trains on."""

    all: tuple[str, ...]
    seen: tuple[str, ...]


def split_domains(info: DatasetInfo, config: Config) -> DomainSplit:
    """Applies the config's `domains`, `fold` and `unseen_domains` to a dataset."""
    present = [x for x in info.domain_names if info.filled is None or x in info.filled]
    used, unseen = config.domains or present, config.unseen_domains
    check_names("domain", [*used, *(unseen or ())], present)
    if unseen is None:
        folds = info.folds or ((),)
        if config.fold >= len(folds):
            raise UserError(f"{info.name} has folds 0 to {len(folds) - 1}; got {config.fold}.")
        unseen = folds[config.fold]
    ordered = tuple(name for name in info.domain_names if name in used)
    seen = tuple(name for name in ordered if name not in unseen)
    if not seen:
        raise UserError(
            "Every domain is held out, so there is nothing to train on. "
            "Change --domains, --fold or --unseen_domains."
        )
    return DomainSplit(ordered, seen)

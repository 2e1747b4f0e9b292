"""What every builder shares: the features, the order of examples and how they are written."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import dataset_builder, file_adapters
from tensorflow_datasets.proto import tf_example_pb2
from tqdm import auto as tqdm

from tfds_builders import archives
from tfds_builders.noise import Noise

_BYTES_PER_BATCH = 2**24


@dataclasses.dataclass(frozen=True)
class Examples:
    """A batch of n examples: uint8 images `[n, H, W, C]`, and integer arrays `[n]`."""

    images: np.ndarray
    labels: np.ndarray
    domains: Mapping[str, np.ndarray]
    source_ids: np.ndarray


@dataclasses.dataclass(frozen=True)
class Split:
    """`size` examples. `render` makes those at the given indices, in any order or grouping."""

    size: int
    render: Callable[[np.ndarray], Examples]


class DomainBuilder(dataset_builder.FileReaderBuilder):
    """A dataset whose examples are single images, each with a class and a domain.

    A subclass implements `_info`, through `_domain_info`, and `_splits`. Examples are made and
    serialised in batches, because TFDS's example-by-example encoder costs more than making them.

    Attributes:
        FOLDS: the names of the unseen domains, for each fold.
        LIGHT_INK: whether its clean images are light drawings on a dark ground.
    """

    LIGHT_INK: ClassVar[bool] = False
    FOLDS: ClassVar[tuple[tuple[str, ...], ...]] = ()

    def folds(self) -> tuple[tuple[str, ...], ...]:
        """`FOLDS`, unless they depend on the builder's config."""
        return self.FOLDS

    def filled_domains(self) -> frozenset[str] | None:
        """The names of the domains that have images, if some of the grid may have none."""
        return None

    @abc.abstractmethod
    def _splits(self, sources: Mapping[str, archives.Source]) -> Mapping[str, Split]:
        """The splits by name, given the archives listed in `checksums.tsv` by file name."""

    def _domain_info(
        self,
        image_shape: tuple[int, int, int],
        classes: Sequence[str],
        domains: Mapping[str, Sequence[str]],
        homepage: str | None = None,
    ) -> tfds.core.DatasetInfo:
        """The dataset's description. `domains` holds the value names of each domain dimension."""
        features = tfds.features
        return self.dataset_info_from_configs(
            features=features.FeaturesDict(
                {
                    # Raw bytes, unlike PNG, can be decoded a whole batch at a time.
                    "image": features.Tensor(
                        shape=image_shape, dtype=np.uint8, encoding=features.Encoding.BYTES
                    ),
                    "label": features.ClassLabel(names=classes),
                    "domain": {
                        dimension: features.ClassLabel(names=names)
                        for dimension, names in domains.items()
                    },
                    "source_id": np.int64,
                }
            ),
            supervised_keys=("image", "label"),
            homepage=homepage,
        )

    def _download_and_prepare(
        self,
        dl_manager: tfds.download.DownloadManager,
        download_config: tfds.download.DownloadConfig,
    ) -> None:
        download_dir = Path(dl_manager.download_dir)
        sources = archives.fetch(
            [
                archives.Archive(info.filename, url, int(info.size), info.checksum)
                for url, info in (self.url_infos or {}).items()
            ],
            download_dir=download_dir,
            manual_dir=Path(download_config.manual_dir or download_dir / "manual").expanduser(),
        )
        # TFDS's way to ask for the downloads alone.
        if download_config.max_examples_per_split == 0:
            return
        written = [
            self._write_split(name, split, download_config)
            for name, split in self._splits(sources).items()
        ]
        self.info.set_splits(tfds.core.SplitDict(written))

    def _write_split(
        self, name: str, split: Split, config: tfds.download.DownloadConfig
    ) -> tfds.core.SplitInfo:
        """Writes the split's shards in a fixed, shuffled order."""
        ranks = Noise(np.arange(split.size), f"order of {name}").words(1)[:, 0]
        order = np.argsort(ranks)[: config.max_examples_per_split]
        image_bytes = int(np.prod(self.info.features["image"].shape))
        batch_size = max(1, _BYTES_PER_BATCH // image_bytes)
        shard_count = config.get_shard_config().get_number_shards(
            total_size=len(order) * image_bytes, num_examples=len(order)
        )
        shards = np.array_split(order, shard_count)
        template = self._get_filename_template(split_name=name)
        paths = template.sharded_filepaths(shard_count)
        adapter = file_adapters.ADAPTER_FOR_FORMAT[self.info.file_format]

        def records(indices: np.ndarray) -> Iterator[tuple[int, bytes]]:
            for start in range(0, len(indices), batch_size):
                batch = indices[start : start + batch_size]
                yield from zip(batch.tolist(), _serialise(split.render(batch)), strict=True)
                progress.update(len(batch))

        with tqdm.tqdm(
            desc=f"{self.name} {name}", total=len(order), unit=" images", leave=False, disable=None
        ) as progress:
            for path, shard in zip(paths, shards, strict=True):
                adapter.write_examples(path, records(shard))
        return tfds.core.SplitInfo(
            name=name,
            shard_lengths=[len(shard) for shard in shards],
            num_bytes=sum(path.stat().length for path in paths),
            filename_template=template,
        )


def _serialise(examples: Examples) -> Iterator[bytes]:
    """Each example as the `tf.train.Example` that TFDS's own encoder would write."""
    columns = {
        "label": examples.labels,
        "source_id": examples.source_ids,
        **{f"domain/{dimension}": values for dimension, values in examples.domains.items()},
    }
    rows = np.stack(list(columns.values()), axis=1).tolist()
    for image, row in zip(examples.images, rows, strict=True):
        message = tf_example_pb2.Example()
        fields = message.features.feature
        fields["image"].bytes_list.value.append(image.tobytes())
        for name, value in zip(columns, row, strict=True):
            fields[name].int64_list.value.append(value)
        yield message.SerializeToString(deterministic=True)

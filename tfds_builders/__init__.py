"""TFDS builders for cross-domain few-shot datasets. Importing the package registers them.

Example:
    import tensorflow_datasets as tfds
    import tfds_builders

    dataset = tfds.load("corrupted_glyphs", split="train")
"""

from tensorflow_datasets.core.utils import gcs_utils

from tfds_builders.affnist import affnist_dataset_builder
from tfds_builders.base import DomainBuilder
from tfds_builders.corrupted_glyphs import corrupted_glyphs_dataset_builder
from tfds_builders.corrupted_omniglot import corrupted_omniglot_dataset_builder
from tfds_builders.diva_rotated_mnist import diva_rotated_mnist_dataset_builder
from tfds_builders.domain_folder import domain_folder_dataset_builder
from tfds_builders.rotated_mnist import rotated_mnist_dataset_builder
from tfds_builders.rotated_tiny_imagenet_c import rotated_tiny_imagenet_c_dataset_builder
from tfds_builders.rotated_tiny_imagenet_c_subset import (
    rotated_tiny_imagenet_c_subset_dataset_builder,
)

# None of these datasets is in TFDS's bucket, and asking stalls a machine that is offline.
# TFDS has no public switch for it.
gcs_utils._is_gcs_disabled = True

BUILDERS: dict[str, type[DomainBuilder]] = {
    builder.name: builder
    for builder in (
        corrupted_omniglot_dataset_builder.Builder,
        corrupted_glyphs_dataset_builder.Builder,
        diva_rotated_mnist_dataset_builder.Builder,
        rotated_mnist_dataset_builder.Builder,
        affnist_dataset_builder.Builder,
        rotated_tiny_imagenet_c_dataset_builder.Builder,
        rotated_tiny_imagenet_c_subset_dataset_builder.Builder,
        domain_folder_dataset_builder.Builder,
    )
}

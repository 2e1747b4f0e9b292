"""The TFDS builder of `rotated_tiny_imagenet_c_subset`."""

from tfds_builders import archives
from tfds_builders.rotated_tiny_imagenet_c import rotated_tiny_imagenet_c_dataset_builder as whole
from tfds_builders.rotated_tiny_imagenet_c import tiny_imagenet

TRAINING_PER_CLASS = 175
CONTENT_SHA256 = "75ff3f4a96be4a8c038894bb792780aa14eff7be9daf4fae1e65c867ad8c4182"


class Builder(whole.Builder):
    """The same dataset, from the first 175 training images of each class."""

    def _read(self, source: archives.Source) -> dict[int, tiny_imagenet.Photo]:
        photos = tiny_imagenet.read(source, tiny_imagenet.class_names(), TRAINING_PER_CLASS)
        known = tiny_imagenet.digest(photos.values()) == CONTENT_SHA256
        if not (known or archives.is_official(source.path, source.archive)):
            raise source.refusal("some of its images or labels are not Tiny ImageNet's")
        return photos

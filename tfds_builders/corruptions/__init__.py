"""Image corruptions, vectorised over a batch and seeded per image."""

from tfds_builders.corruptions.mnist_c import DOMAINS, SIZE, corrupt

__all__ = ["DOMAINS", "SIZE", "corrupt"]

"""`rotated_tiny_imagenet_c` from 35% of the training images."""

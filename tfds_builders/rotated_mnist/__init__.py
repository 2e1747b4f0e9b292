"""MNIST over the whole circle of angles."""

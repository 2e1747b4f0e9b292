"""MNIST under affine transforms, in the style of affNIST."""

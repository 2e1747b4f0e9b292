"""The rotated MNIST on which DIVA was published."""

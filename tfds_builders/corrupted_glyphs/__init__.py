"""Generated handwritten characters under the 16 corruptions of MNIST-C."""

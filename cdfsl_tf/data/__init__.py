"""Datasets as arrays, and the tasks drawn from them."""

"""Tiny ImageNet, corrupted and then rotated."""

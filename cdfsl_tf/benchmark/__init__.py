"""Timings of the library on the machine at hand."""

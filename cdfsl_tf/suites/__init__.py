"""The published tables and ablations that `binaries.reproduce` runs."""

from cdfsl_tf.suites import ddml, thesis

SUITES = {
    "thesis": thesis.TABLE,
    "ddml": ddml.TABLE,
    "ddml_dimensions": ddml.DIMENSIONS,
    "ddml_channels": ddml.CHANNELS,
    "ddml_control": ddml.CONTROL,
}

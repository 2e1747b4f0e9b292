"""Command-line entry points: `python -m binaries.train --help`.

Importing this package loads TensorFlow without its start-up messages. Set
`TF_CPP_MIN_LOG_LEVEL=0` to see them.
"""

import importlib
import os


def _import_tensorflow_quietly() -> None:
    """Some messages come from C++ before the log level is read, so the descriptor is muted."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    stderr = os.dup(2)
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 2)
    try:
        importlib.import_module("cdfsl_tf")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


_import_tensorflow_quietly()

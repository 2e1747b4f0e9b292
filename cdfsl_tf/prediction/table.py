"""Predictions as a CSV file that a spreadsheet reads as text."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from cdfsl_tf.prediction.predictor import Prediction
from tfds_builders.errors import UserError

_HEADER = ["path", "label", "probability"]
# What a spreadsheet would run. It leaves a lone sign and a plain number alone.
_FORMULA = re.compile(r"(?![-+][\d.]+$)[-+=@\t\r].", re.DOTALL)


def check_replaceable(path: Path) -> None:
    """Refuses an existing file, unless it is empty or holds earlier predictions."""
    if path.exists():
        start = ",".join(_HEADER).encode()
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(start)) in (b"", start):
                    return
        raise UserError(f"{path} exists and holds no predictions. Choose another --output.")


def write(predictions: Iterable[Prediction], top_k: int, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
    writer = csv.writer(text)
    writer.writerow(_HEADER + [f"{x}_{k}" for k in range(2, top_k + 1) for x in _HEADER[1:]])
    try:
        for prediction in predictions:
            cells = [_as_text(str(prediction.path), "./")]
            for label, probability in prediction.top:
                cells += [_as_text(label, "'"), f"{probability:.4f}"]
            writer.writerow(cells)
    finally:
        text.detach()


def _as_text(cell: str, prefix: str) -> str:
    return prefix + cell if _FORMULA.match(cell) else cell

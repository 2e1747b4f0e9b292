"""Typed, bounded, documented dataclass fields. The binaries turn each one into a flag."""

import dataclasses
import difflib
import math
import os
from collections.abc import Collection, Iterable
from typing import Any

from tfds_builders.errors import UserError


def setting(
    default: Any,
    help: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    choices: Collection[str] = (),
    free_on_resume: bool = False,
) -> Any:
    """A field of a `Settings` class. `free_on_resume` marks one that leaves the past unchanged."""
    metadata = dict(help=help, low=low, high=high, choices=choices, free_on_resume=free_on_resume)
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """A dataclass that checks its `setting` fields when it is made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rule = getattr(self, field.name), field.metadata
            if value is None or not rule:
                continue
            if isinstance(value, list | os.PathLike):  # Stored settings are tuples and strings.
                value = tuple(value) if isinstance(value, list) else os.fspath(value)
                object.__setattr__(self, field.name, value)
            if rule["choices"]:
                check_names(f"--{field.name}", [value], rule["choices"])
            elif isinstance(value, int | float) and not rule["low"] <= value <= rule["high"]:
                raise UserError(
                    f"--{field.name} must be between {rule['low']:,} and {rule['high']:,}; "
                    f"got {value}."
                )


def check_names(kind: str, names: Iterable[str], valid: Collection[str]) -> None:
    """Refuses the first of `names` that is not `valid`, listing those that are."""
    for name in names:
        if name not in valid:
            close = difflib.get_close_matches(name, valid, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            listed = ", ".join(valid if len(valid) <= 80 else [*list(valid)[:20], "…"])
            raise UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")

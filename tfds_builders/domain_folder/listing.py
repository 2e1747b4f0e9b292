"""Each image's class and domain, from a tree of folders or from a CSV manifest."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfds_builders import pictures
from tfds_builders.errors import UserError

MAX_MANIFEST_BYTES = 2**28
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


class Entry(NamedTuple):
    """`domain` has a value for each dimension, and may have no dimensions."""

    path: str
    label: str
    domain: dict[str, str]


def from_tree(folder: str, levels: Sequence[str] | None = None) -> list[Entry]:
    """The images of a `class/image` or `domain/class/image` tree.

    Args:
        levels: what each level of folders means: `class`, `skip`, or a dimension's name. Several
            `class` levels join into one name.
    """
    paths = pictures.find(folder)
    places = [Path(path).relative_to(folder).parts[:-1] for path in paths]
    for path, place in zip(paths, places, strict=True):
        if len(place) != len(places[0]):
            raise UserError(
                f"{paths[0]} and {path} lie at different depths. Put every image in its class's "
                "folder, or list them in a --manifest."
            )
    levels = levels or _guess_levels(folder, sorted(set(places)))
    if len(levels) != len(places[0]) or "class" not in levels:
        raise UserError(
            f"--levels must name each of the {len(places[0])} levels of folders in {folder}, "
            f"with `class` among them; got {','.join(levels)}."
        )
    dimensions = _dimension_names([x for x in levels if x not in ("class", "skip")], "--levels")
    entries = []
    for path, place in zip(paths, places, strict=True):
        named = list(zip(levels, map(pictures.name_of, place), strict=True))
        label = "/".join(name for level, name in named if level == "class")
        values = [name for level, name in named if level not in ("class", "skip")]
        entries.append(Entry(path, label, dict(zip(dimensions, values, strict=True))))
    return entries


def _guess_levels(folder: str, places: Sequence[tuple[str, ...]]) -> list[str]:
    """A level that has one name throughout, such as `images`, says nothing and is skipped."""
    names = [set(level) for level in zip(*places, strict=True)]
    varied = [i for i, level in enumerate(names) if len(level) > 1]
    if not varied:
        raise UserError(f"{folder} needs a folder for each class, and at least two classes.")
    if any({name.lower() for name in names[i]} <= _SPLIT_NAMES for i in varied):
        raise UserError(
            f"{folder} is already divided into splits, which would be mixed. Point --image_dir "
            "to its training folder; `evaluate` and `predict` can take the others."
        )
    levels = ["skip"] * len(names)
    if len(varied) > 2:
        raise UserError(
            f"{folder} has {len(names)} levels of folders. Say what each means, as in "
            "--levels=site,camera,class."
        )
    levels[varied[0]], levels[varied[-1]] = "domain", "class"
    # Omniglot's Greek/character01 and Latin/character01 are not one class in two domains.
    numbered = len({re.sub(r"\d+", "", name) for name in names[varied[-1]]}) == 1
    if (
        len(varied) == 2
        and numbered
        and len(places) < len(names[varied[0]]) * len(names[varied[1]])
    ):
        apart = ",".join(levels).replace("domain", "class")
        raise UserError(
            f"Is {places[0][varied[1]]!r} the same class in every folder of {folder}? If so, "
            f"pass --levels={','.join(levels)}. If not, pass --levels={apart}."
        )
    return levels


def from_manifest(manifest: str, folder: str | None = None) -> list[Entry]:
    """The rows of a CSV file with the columns `path`, `label` and one for each dimension.

    Paths start from `folder`, or else from the manifest's own.
    """
    rows = _table(manifest)
    _, header = next(rows)
    others = [name for name in header if name and name not in ("path", "label")]
    dimensions = dict(zip(others, _dimension_names(others, manifest), strict=True))
    if header.count("path") + header.count("label") > 2:
        raise UserError(f"{manifest} has two `path` or `label` columns. Remove one.")
    entries: dict[str, Entry] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, cells in rows:
        where, row = f"{manifest}, line {line}", dict(zip(header, cells, strict=False))
        if any(cell for i, cell in enumerate(cells) if not "".join(header[i : i + 1])):
            raise UserError(f"{where} has a cell under no column name. Name or remove it.")
        for column in ("path", "label", *others):
            if not (cell := row.get(column)):
                raise UserError(f"{where} has no {column}. Fill it in, or remove the row.")
            if column != "path":
                row[column] = cell = pictures.name_of(cell)
                if (first := spellings.setdefault((column, cell.casefold()), cell)) != cell:
                    _check_case(where, column, cell, first)
        path = os.path.join(folder or os.path.dirname(manifest), row["path"].replace("\\", "/"))
        # macOS spells an accent in a file's name as a character of its own.
        forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        if not (path := next(filter(os.path.isfile, forms), "")):
            raise UserError(f"{where}: there is no file {forms[0]}. Check it and --image_dir.")
        entry = Entry(path, row["label"], {name: row[x] for x, name in dimensions.items()})
        if entries.setdefault(os.path.normpath(path), entry)[1:] != entry[1:]:
            raise UserError(f"{where} labels {row['path']} differently from before. Remove one.")
    if not entries:
        raise UserError(f"{manifest} lists no images. Add a row for each.")
    return list(entries.values())


def _check_case(where: str, column: str, cell: str, first: str) -> None:
    """`A` and `a` are different characters, but `Cat` and `cat` may be a slip."""
    if len(cell) > 1:
        raise UserError(
            f"{where} has the {column} {cell!r}, and an earlier row {first!r}. Spell them alike, "
            "or make them differ in more than case."
        )


def _table(manifest: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of the header, in lower case, and of each row that is not blank."""
    if os.path.getsize(manifest) > MAX_MANIFEST_BYTES:
        raise UserError(f"{manifest} exceeds {MAX_MANIFEST_BYTES:,} bytes. List fewer images.")
    try:
        text = Path(manifest).read_text("utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            for line, cells in rows:  # Any title above the header is passed over.
                if {"path", "label"} <= set(header := [cell.lower() for cell in cells]):
                    yield line, header
                    yield from (row for row in rows if any(row[1]))
                    return
    except UnicodeDecodeError:
        raise UserError(f"{manifest} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise UserError(f"{manifest} is not a CSV file ({error}). Save it as CSV UTF-8.") from None
    raise UserError(
        f"{manifest} has no header with the columns `path` and `label`, divided by commas, "
        "semicolons or tabs. Add one, and save it as CSV UTF-8."
    )


def _dimension_names(columns: Sequence[str], where: str) -> list[str]:
    names = [re.sub(r"\W+", "_", column) for column in columns]
    if reserved := {"split", "shape"}.intersection(names):
        raise UserError(f"{where}: {min(reserved)!r} cannot be a domain dimension. Rename it.")
    if len(set(names)) < len(names):
        raise UserError(f"{where} names a dimension twice, in {', '.join(columns)}. Rename one.")
    return names

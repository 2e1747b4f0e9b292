"""Finds, downloads and reads the archives that datasets are built from.

TFDS's download manager is not used: it refuses a repacked archive in the manual folder, has no
time-out, and retries for minutes on a machine that is offline.
"""

import dataclasses
import hashlib
import http.client
import shutil
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from tfds_builders.errors import UserError

TIMEOUT_SECONDS = 15.0


@dataclasses.dataclass(frozen=True)
class Archive:
    """An official download: its file name, address, size in bytes and checksum."""

    filename: str
    url: str
    size: int
    sha256: str


@dataclasses.dataclass(frozen=True)
class Source:
    """A local copy of an archive. It may be repacked, so its reader must check the content."""

    archive: Archive
    path: Path

    def refusal(self, reason: str) -> UserError:
        """The error to raise when this copy cannot be used."""
        return UserError(
            f"Cannot use {self.path}: {reason}. Replace it with {self.archive.url}, or remove it "
            "to have it downloaded."
        )

    def zip_members(self, suffix: str | tuple[str, ...]) -> Iterator[tuple[PurePosixPath, bytes]]:
        """The path and content of each file in the zip that ends with `suffix`, in path order.

        Nothing is extracted to disk. Hidden files, which macOS adds when it repacks, are skipped.
        """
        try:
            with zipfile.ZipFile(self.path) as archive:
                for name in sorted(archive.namelist()):
                    # Windows rules cover both kinds of slash, and drive letters.
                    strict = PureWindowsPath(name)
                    if strict.anchor or ".." in strict.parts:
                        raise self.refusal(f"its member {name!r} points outside the archive")
                    if name.endswith(suffix) and not strict.name.startswith("."):
                        yield PurePosixPath(strict.as_posix()), archive.read(name)
        # zipfile raises RuntimeError for encryption and for unknown compression methods.
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise self.refusal(f"it is truncated or not a readable zip file ({error})") from None


def fetch(archives: Sequence[Archive], download_dir: Path, manual_dir: Path) -> dict[str, Source]:
    """A local copy of each archive, by file name.

    A file in `manual_dir` is taken as it is. Any other is downloaded to `download_dir`, unless it
    is there already, and must have the official checksum.

    Raises:
        UserError: a download failed. The message lists every archive that is still missing.
    """
    sources = {}
    missing = []
    for archive in archives:
        path = manual_dir / archive.filename
        if not path.exists():
            path = download_dir / archive.filename
            if not is_official(path, archive):
                missing.append(archive)
        sources[archive.filename] = Source(archive, path)

    for index, archive in enumerate(missing):
        try:
            _download(archive, sources[archive.filename].path)
        except (OSError, http.client.HTTPException) as error:
            listing = "".join(f"  {each.filename}  from {each.url}\n" for each in missing[index:])
            raise UserError(
                f"Could not download {archive.filename}: {getattr(error, 'reason', error)}.\n"
                f"Put these files in a folder and pass it as --manual_dir (now {manual_dir}):\n"
                f"{listing.rstrip()}"
            ) from None
    return sources


def is_official(path: Path, archive: Archive) -> bool:
    """Whether the file has the archive's size and checksum."""
    if not path.is_file() or path.stat().st_size != archive.size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == archive.sha256


def _download(archive: Archive, path: Path) -> None:
    """Downloads to `path`, which appears only once the whole file has passed its check."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, archive.filename)
        with (
            urllib.request.urlopen(archive.url, timeout=TIMEOUT_SECONDS) as response,
            partial.open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
        if not is_official(partial, archive):
            raise OSError("the file received does not have the official checksum")
        partial.replace(path)

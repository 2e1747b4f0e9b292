"""Finding and reading image files as people have them, for training and prediction alike."""

import os
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageOps

from tfds_builders.errors import UserError

MAX_PIXELS = 80_000_000
# What shows through a transparent picture is white, unless the picture is lighter than this.
LIGHT_INK = 204
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
# Those of the second line cannot be read, but should not be passed over in silence.
_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".heic", ".heif", ".avif", ".jxl", ".jp2", ".svg", ".pgm", ".ppm", ".pbm", ".psd"),
)
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")

Picture = str | os.PathLike[str] | np.ndarray | Image.Image


def find(folder: str | os.PathLike[str]) -> list[str]:
    """The images in and below a folder, in sorted order. Hidden files and folders are left out.

    A file counts if it is named like an image, or if it holds one under any other name.
    """
    if not os.path.isdir(folder):
        raise UserError(f"{folder} is not a folder. Check the path.")
    if not (found := list(_walk(os.fspath(folder), ()))):
        raise UserError(f"{folder} holds no JPEG, PNG, BMP, TIFF, WebP or GIF. Check the path.")
    return found


def _walk(folder: str, parents: tuple[str, ...]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in parents:  # A link to a folder above.
        return
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if name.startswith(".") or name.lower() in _CLUTTER:
            continue
        if os.path.isdir(path):
            yield from _walk(path, (*parents, real))
        elif name.lower().endswith(_SUFFIXES) or _holds_an_image(path):
            yield path


def _holds_an_image(path: str) -> bool:
    try:
        _open(path).close()
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError:
        return False
    return True


def _open(path: str | os.PathLike[str]) -> Image.Image:
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise OSError("there is no such file")
    return Image.open(path, formats=_FORMATS)


def name_of(text: str) -> str:
    """A class or domain name, spelled alike whichever system saved it."""
    name = unicodedata.normalize("NFC", text).strip()
    if not name or any(unicodedata.category(x) in ("Cc", "Cs", "Zl", "Zp") for x in name):
        raise UserError(f"The name {text!r} is blank, or not one line of UTF-8 text. Change it.")
    return name


def read(picture: Picture, shape: Sequence[int], keep_aspect: bool = False) -> np.ndarray:
    """A file, array or Pillow image as uint8 of `shape`: (H, W, 1) for grey, (H, W, 3) for RGB.

    It is turned upright by its EXIF tag, put on a plain ground and stretched to that shape.
    With `keep_aspect`, it is only shrunk until it fits.

    Raises:
        UserError: the picture is unreadable, or has more than `MAX_PIXELS`.
    """
    name = picture if isinstance(picture, str | os.PathLike) else "an image in memory"
    try:
        if isinstance(picture, Image.Image):
            return _pixels(picture.copy(), shape, keep_aspect)
        if isinstance(picture, str | os.PathLike):
            with _open(picture) as image:
                return _pixels(image, shape, keep_aspect)
        return _pixels(_from_array(np.asarray(picture)), shape, keep_aspect)
    except Image.UnidentifiedImageError:
        reason = "it is no JPEG, PNG, BMP, TIFF, WebP or GIF. Convert or remove it"
    except Image.DecompressionBombError:
        reason = f"it has more than {MAX_PIXELS:,} pixels. Shrink it"
    # Pillow reports some damaged files as SyntaxError.
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        reason = f"{error}. Replace or remove it"
    raise UserError(f"Cannot read {name}: {reason}.")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"an array must be uint8 [H, W] or [H, W, 1, 3 or 4], not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _pixels(image: Image.Image, shape: Sequence[int], keep_aspect: bool) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.mode in ("I", "F"):
        raise ValueError("its signed or 32-bit values have no fixed range, as 8 or 16 bits do")
    image.draft(None, (3 * max(shape),) * 2)  # A large JPEG decodes faster at a smaller scale.
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = _on_plain_ground(image.convert("RGBA"))
    image, size = image.convert("L" if shape[2] == 1 else "RGB"), (shape[1], shape[0])
    if keep_aspect:
        scale = min(1, size[0] / image.width, size[1] / image.height)
        size = (max(1, round(scale * image.width)), max(1, round(scale * image.height)))
    if image.size != size:
        image = image.resize(size, Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(size[1], size[0], shape[2])


def _on_plain_ground(image: Image.Image) -> Image.Image:
    alpha = image.getchannel("A")
    counts = np.array(image.convert("L").histogram(alpha))
    light = counts @ np.arange(256) > LIGHT_INK * counts.sum()
    ground = Image.new("RGB", image.size, "black" if light else "white")
    ground.paste(image, mask=alpha)
    return ground

import io
import os

import numpy as np
import pytest
from PIL import Image

from cdfsl_tf.prediction import decoding
from tfds_builders import pictures
from tfds_builders.errors import UserError

# Dark, lopsided blocks on white, in four greys that any palette holds.
CLEAN = np.kron(np.random.default_rng(0).choice([0, 85, 170, 255], (4, 6)), np.ones((8, 8)))
CLEAN = CLEAN.astype(np.uint8)
GREY = Image.fromarray(CLEAN)
TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # EXIF orientation: how to store it.


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(orientation, kind, endian=">"):
    exif = Image.Exif()
    exif[0x0112], exif.endian = orientation, endian
    return saved(GREY.transpose(TURNS[orientation]), kind, exif=exif, quality=100)


def ink(level, mode):
    return Image.merge("LA", [Image.new("L", GREY.size, level), Image.fromarray(~CLEAN)]).convert(
        mode
    )


def keyed(kind):
    """White is transparent, and stored as black."""
    image = Image.fromarray(CLEAN // 85).convert("P")
    image.putpalette([0] * 3 + [85] * 3 + [170] * 3 + [0] * 3)
    return saved(image, kind, transparency=3)


FILES = {
    "png": saved(GREY, "PNG"),
    "png rgb": saved(GREY.convert("RGB"), "PNG"),
    "png palette": saved(GREY.convert("P"), "PNG"),
    "png 16-bit": saved(Image.fromarray(CLEAN.astype(np.uint16) * 257), "PNG"),
    "png ink on nothing": saved(ink(0, "RGBA"), "PNG"),
    "png grey ink on nothing": saved(ink(0, "LA"), "PNG"),
    "png keyed": keyed("PNG"),
    "png turned": turned(6, "PNG"),
    "jpeg": saved(GREY, "JPEG", quality=100),
    "jpeg cmyk": saved(GREY.convert("CMYK"), "JPEG", quality=100),
    "jpeg little-endian": turned(8, "JPEG", "<"),
    **{f"jpeg turned {x}": turned(x, "JPEG") for x in TURNS},
    "webp": saved(GREY, "WEBP", lossless=True),
    "webp ink on nothing": saved(ink(0, "RGBA"), "WEBP", lossless=True),
    "gif": saved(GREY, "GIF", save_all=True, duration=50, append_images=[Image.fromarray(~CLEAN)]),
    "bmp": saved(GREY.convert("RGB"), "BMP"),
    # These are for Pillow alone.
    "gif keyed": keyed("GIF"),
    "bmp palette": saved(GREY.quantize(4), "BMP"),
    "tiff cmyk": saved(GREY.convert("CMYK"), "TIFF"),
    "tiff 16-bit": saved(Image.fromarray((CLEAN.astype(np.uint16) * 257).astype(">u2")), "TIFF"),
}
NOT_IN_TENSORFLOW = ("gif keyed", "bmp palette", "tiff cmyk", "tiff 16-bit")


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_clean_pixels(name, tmp_path):
    (path := tmp_path / "é 字.JPG").write_bytes(FILES[name])
    for channels in (1, 3):
        pixels = pictures.read(path, (32, 48, channels))
        assert np.abs(pixels - CLEAN[..., None].astype(int)).max() <= 1


@pytest.mark.parametrize("name", FILES)
def test_tensorflow_reads_a_file_as_pillow_does_or_refuses_it(name, tmp_path):
    (path := tmp_path / "file").write_bytes(FILES[name])
    if name in NOT_IN_TENSORFLOW:
        with pytest.raises(Exception, match="misread|Unknown image file format"):
            decoding.read(FILES[name], (20, 20, 1), False)
        return
    for shape, keep in (((20, 20, 1), False), ((50, 70, 3), False), ((30, 30, 1), True)):
        ours, theirs = decoding.read(FILES[name], shape, keep), pictures.read(path, shape, keep)
        np.testing.assert_allclose(ours.numpy().astype(int), theirs, atol=2)


def test_light_ink_on_nothing_gets_a_dark_ground():
    expected = ~CLEAN[..., None]
    np.testing.assert_array_equal(pictures.read(ink(255, "RGBA"), (32, 48, 1)), expected)
    file = saved(ink(255, "RGBA"), "PNG")
    np.testing.assert_array_equal(decoding.read(file, (32, 48, 1), False), expected)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "no JPEG, PNG"),
        (FILES["jpeg"][:-200], "truncated|Truncated"),
        (FILES["png"][:-40], "truncated"),
        (saved(Image.new("1", (9000, 9000)), "PNG"), "more than 80,000,000 pixels"),
        (saved(Image.new("1", (20_000, 10_000)), "PNG"), "more than 80,000,000 pixels"),
        (saved(GREY.convert("F"), "TIFF"), "no fixed range"),
    ],
    ids=["empty", "cut jpeg", "cut png", "large", "huge", "float"],
)
def test_a_bad_file_is_named_with_its_cause(content, message, tmp_path):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.png: .*({message})"):
        pictures.read(tmp_path / "bad.png", (28, 28, 1))


def test_finding_passes_over_clutter_and_loops_but_not_misnamed_images(tmp_path):
    images = ["a/B.PNG", "a/scan", "a/x.dat", "z.jpg"]
    for name in [*images, "a/._B.PNG", "__MACOSX/a/B.PNG", "Thumbs.db", ".git/x.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(FILES["png"])
    for name in (".DS_Store", "notes.txt", "phone.heic"):
        (tmp_path / name).write_text("BM is how a bitmap starts")
    (tmp_path / "a/up").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    found = [os.path.relpath(path, tmp_path) for path in pictures.find(tmp_path)]
    assert found == sorted([*images, "phone.heic"])

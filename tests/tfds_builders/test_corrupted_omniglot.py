import collections
import hashlib
import io
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from tfds_builders import BUILDERS, archives
from tfds_builders.corrupted_omniglot import omniglot
from tfds_builders.corruptions import DOMAINS, corrupt
from tfds_builders.errors import UserError

Builder = BUILDERS["corrupted_omniglot"]
ROOT = Path(__file__).parents[2]
FILENAMES = ("images_background.zip", "images_evaluation.zip")

# Mean and standard deviation of the test classes' pixels under MNIST-C's own generator.
REFERENCE = {
    "identity": (22.4, 62.4),
    "shot_noise": (19.1, 59.3),
    "impulse_noise": (40.3, 86.9),
    "glass_blur": (22.3, 45.6),
    "motion_blur": (22.1, 43.0),
    "shear": (24.3, 57.3),
    "scale": (11.0, 40.5),
    "rotate": (22.4, 55.7),
    "translate": (22.2, 62.2),
    "brightness": (142.8, 38.3),
    "stripe": (143.2, 121.2),
    "fog": (100.8, 41.4),
    "spatter": (27.5, 59.8),
    "dotted_line": (28.9, 69.7),
    "zigzag": (35.2, 76.5),
    "canny_edges": (28.1, 79.9),
}


def png(row, mode="1", size=105):
    """A black bar on white, about row `row` of the shrunken image."""
    page = np.full((size, size), 255, np.uint8)
    page[round(row * 3.75) - 2 : round(row * 3.75) + 6] = 0
    file = io.BytesIO()
    Image.fromarray(page).convert(mode).save(file, "PNG")
    return file.getvalue()


def members(filename, mode="1"):
    """A miniature archive. The drawing whose source_id is i has its bar at row 3 i + 3."""
    labels = {FILENAMES[0]: [0, 2], FILENAMES[1]: [1]}[filename]
    return {
        f"{'ABC'[label]}/character01/000{label}_0{writer}.png": png(
            6 * label + 3 * writer + 3, mode
        )
        for label in labels
        for writer in range(2)
    }


def pack(path, files, prefix="images/"):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in files.items():
            file.writestr(prefix + name, data)


def source(path):
    return archives.Source(archives.Archive(path.name, url="", size=0, sha256=""), path)


def publish(monkeypatch, url, folder):
    """Makes the archives in `folder` the official ones, to be found under `url`."""
    infos = {}
    for name in FILENAMES:
        data = (folder / name).read_bytes()
        checksum = hashlib.sha256(data).hexdigest()
        infos[f"{url}/{name}"] = tfds.download.checksums.UrlInfo(len(data), checksum, name)
    monkeypatch.setattr(Builder, "url_infos", infos)


@pytest.fixture
def miniature(server, monkeypatch):
    """Replaces Omniglot by three characters on the loopback server."""
    splits = {"A/character01": "train", "B/character01": "validation", "C/character01": "test"}
    monkeypatch.setattr(omniglot, "class_splits", lambda: splits)
    for name in FILENAMES:
        pack(server.folder / name, members(name))
        digest = omniglot.read_archive(source(server.folder / name))[1]
        monkeypatch.setitem(omniglot.CONTENT_SHA256, name, digest)
    publish(monkeypatch, server.url, server.folder)
    return server


def build(data_dir, manual_dir=None):
    builder = Builder(data_dir=data_dir)
    config = tfds.download.DownloadConfig(manual_dir=manual_dir)
    builder.download_and_prepare(download_config=config)
    return builder


def tfds_build(cwd, *flags):
    command = [Path(sys.executable).with_name("tfds"), "build", "corrupted_omniglot", *flags]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_metadata(tmp_path):
    info = Builder(data_dir=tmp_path).info
    assert "Omniglot" in info.description and "lake2015human" in info.citation
    assert str(info.version) in info.release_notes
    assert info.features["label"].num_classes == 1623
    assert [each.filename for each in Builder.url_infos.values()] == list(FILENAMES)
    counts = collections.Counter(omniglot.class_splits().values())
    assert counts == {"train": 1028, "validation": 172, "test": 423}


def test_load_downloads_and_builds(miniature, tmp_path):
    data = tfds.as_numpy(tfds.load("corrupted_omniglot", data_dir=tmp_path, batch_size=-1))
    assert miniature.requests == [f"/{name}" for name in FILENAMES]
    for label, name in enumerate(["train", "validation", "test"]):
        split = data[name]
        assert split["label"].tolist() == [label] * 32
        clean = split["domain"]["corruption"] == 0
        assert sorted(split["source_id"][clean]) == [2 * label, 2 * label + 1]
        for image, source_id in zip(split["image"][clean], split["source_id"][clean], strict=True):
            assert image[3 * source_id + 3].min() == 255
            assert np.median(image) == 0


def test_a_repacked_copy_builds_the_same_files(miniature, tmp_path):
    for name in FILENAMES:
        files = dict(reversed(members(name, mode="RGB").items())) | {
            "._junk.png": b"",
            "x.txt": b"",
        }
        pack(tmp_path / "manual" / name, files, prefix="")
    repacked = build(tmp_path / "repacked", tmp_path / "manual").info.splits
    assert not miniature.requests
    for name, split in build(tmp_path / "official").info.splits.items():
        assert split.filepaths[0].read_bytes() == repacked[name].filepaths[0].read_bytes()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("A/character01/0000_00.png", None, "its 3 drawings are not those"),
        ("A/character01/0000_00.png", png(20), "its 4 drawings are not those"),
        ("A/character01/0000_09.png", png(20), "its 5 drawings are not those"),
        ("A/character01/0000_00.png", png(3, size=28), "28x28, not 105x105"),
        ("A/character01/0000_00.png", png(3)[:50], "not a readable PNG"),
        ("../../outside.png", png(3), "points outside"),
    ],
    ids=["missing", "changed", "added", "resized", "damaged", "escaping"],
)
def test_other_content_is_refused(name, data, message, miniature, tmp_path):
    files = members(FILENAMES[0]) | {name: data}
    pack(tmp_path / "manual" / FILENAMES[0], {key: each for key, each in files.items() if each})
    with pytest.raises(UserError, match=f"{FILENAMES[0]}: .*{message}"):
        build(tmp_path, tmp_path / "manual")
    assert not Builder(data_dir=tmp_path).is_prepared()


def test_a_truncated_archive_is_refused(miniature, tmp_path):
    (tmp_path / FILENAMES[1]).write_bytes((miniature.folder / FILENAMES[1]).read_bytes()[:-50])
    with pytest.raises(UserError, match=f"{FILENAMES[1]}: it is truncated"):
        build(tmp_path / "data", tmp_path)


def test_with_no_network_the_error_says_what_to_do(miniature, closed_url, tmp_path, monkeypatch):
    publish(monkeypatch, closed_url, miniature.folder)
    start = time.monotonic()
    with pytest.raises(UserError, match="--manual_dir") as error:
        build(tmp_path)
    assert time.monotonic() - start < 10
    for name in FILENAMES:
        assert f"{name}  from {closed_url}/{name}" in str(error.value)


def test_the_bare_command_finds_the_builder_from_the_root(tmp_path):
    # With both files present nothing is downloaded, and only our builder words this refusal.
    for name in FILENAMES:
        (tmp_path / name).write_bytes(b"not a zip")
    result = tfds_build(ROOT, f"--data_dir={tmp_path / 'data'}", f"--manual_dir={tmp_path}")
    assert result.returncode != 0
    assert f"Cannot use {tmp_path / FILENAMES[0]}: it is truncated" in result.stderr


@pytest.fixture(scope="module")
def real_test_drawings(omniglot_dir):
    drawings = omniglot.read_drawings(source(omniglot_dir / name) for name in FILENAMES)
    assert drawings.shape == (1623, 20, 28, 28)
    return drawings[np.array(list(omniglot.class_splits().values())) == "test"].reshape(-1, 28, 28)


@pytest.mark.parametrize("domain", DOMAINS)
def test_real_pixels_are_within_two_percent_of_mnist_c(domain, real_test_drawings):
    images = corrupt(real_test_drawings, domain, np.arange(len(real_test_drawings)))
    assert (images.mean(), images.std()) == pytest.approx(REFERENCE[domain], rel=0.02)


def test_the_class_split_is_that_of_vinyals(omniglot_dir):
    lists = omniglot_dir / "vinyals_splits"
    if not lists.is_dir():
        pytest.skip("needs the published lists in omniglot/vinyals_splits/")
    published = {
        line.rpartition("/")[0]: split
        for name, split in {"train": "train", "val": "validation", "test": "test"}.items()
        for line in (lists / f"{name}.txt").read_text().split()
    }
    assert omniglot.class_splits() == published


@pytest.mark.full
@pytest.mark.parametrize("place", ["root", "package", "elsewhere"])
def test_whole_real_build(place, omniglot_dir, tmp_path):
    cwd = {"root": ROOT, "package": ROOT / "tfds_builders", "elsewhere": tmp_path}[place]
    flags = ["--imports=tfds_builders"] if place == "elsewhere" else []
    result = tfds_build(cwd, f"--data_dir={tmp_path}", f"--manual_dir={omniglot_dir}", *flags)
    assert result.returncode == 0, result.stderr

    test, info = tfds.load(
        "corrupted_omniglot", split="test", data_dir=tmp_path, download=False, with_info=True
    )
    counts = {name: split.num_examples for name, split in info.splits.items()}
    assert counts == {"train": 328_960, "validation": 55_040, "test": 135_360}
    data = next(test.batch(counts["test"]).as_numpy_iterator())
    names = info.features["label"].names
    assert {omniglot.class_splits()[names[label]] for label in set(data["label"])} == {"test"}
    for index, domain in enumerate(DOMAINS):
        chosen = data["domain"]["corruption"] == index
        assert len(set(data["source_id"][chosen])) == 423 * 20
        images = data["image"][chosen]
        assert (images.mean(), images.std()) == pytest.approx(REFERENCE[domain], rel=0.02)

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from cdfsl_tf.data.dataset import Dataset
from tfds_builders.corruptions import imagenet_c
from tfds_builders.errors import UserError
from tfds_builders.rotated_tiny_imagenet_c import tiny_imagenet
from tfds_builders.rotated_tiny_imagenet_c_subset import (
    rotated_tiny_imagenet_c_subset_dataset_builder as subset,
)

GREY = np.full((8, 64, 64, 3), 128, np.uint8)
DOT = np.pad(np.full((1, 1, 1, 3), 255, np.uint8), [(0, 0), (32, 31), (32, 31), (0, 0)])
CLASSES = ["n01", "n02"]


def corrupt(images, name, severity):
    return imagenet_c.corrupt(images, name, severity, np.arange(len(images))).astype(float)


@pytest.mark.parametrize("severity, sigma, amount", [(1, 0.04, 0.01), (5, 0.18, 0.14)])
def test_noise_has_its_strength(severity, sigma, amount):
    assert corrupt(GREY, "gaussian_noise", severity).std() == pytest.approx(255 * sigma, rel=0.02)
    impulses = corrupt(GREY, "impulse_noise", severity)
    assert np.mean(impulses == 0) == pytest.approx(amount / 2, rel=0.15)
    assert np.mean(impulses == 255) == pytest.approx(amount / 2, rel=0.15)


def test_defocus_spreads_a_dot():
    disc = corrupt(DOT, "defocus_blur", 5)[0, ..., 0]
    assert disc[disc > 0].tolist() == [9] * 29  # 29 grid points lie within a radius of 3.
    side = np.exp(-1 / (2 * 0.6**2))
    taps = np.array([side, 1, side]) / (1 + 2 * side)
    softened = corrupt(DOT, "defocus_blur", 1)[0, 31:34, 31:34, 0]
    np.testing.assert_allclose(softened, 255 * np.outer(taps, taps), atol=0.51)


def test_motion_streaks_all_channels_alike_to_one_side():
    streak = corrupt(DOT, "motion_blur", 5)[0]
    assert np.ptp(streak, axis=2).max() == 0 and not streak[:, 33:].any()
    assert streak[..., 0].sum() == pytest.approx(255, abs=5)
    assert np.count_nonzero(streak[..., 0]) > 5


def test_fog_contrast_and_pixelate_by_hand():
    fog, peak = corrupt(GREY, "fog", 5), 128 / 255
    assert np.ptp(fog, axis=3).max() == 0
    assert (fog.min(), fog.max()) == (round(128 * peak / (peak + 2)), 128)
    stripes = GREY.copy()
    stripes[:, :, ::2] = (28, 128, 228)
    assert corrupt(stripes, "contrast", 1)[0, 0, :2].tolist() == [[58, 128, 198], [98, 128, 158]]
    assert corrupt(stripes, "pixelate", 5)[0, 0, :2].tolist() == [[78, 128, 178]] * 2


@pytest.mark.parametrize("name", imagenet_c.NAMES)
def test_an_image_s_pixels_do_not_depend_on_its_batch(name):
    images = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    alone = imagenet_c.corrupt(images[2:], name, 5, np.array([2]))
    np.testing.assert_array_equal(alone[0], corrupt(images, name, 5)[2])


def jpeg(seed, size=64):
    file, pixels = io.BytesIO(), np.random.default_rng(seed).integers(64, 256, (4, 4, 3), np.uint8)
    Image.fromarray(pixels).resize((size, size)).convert("RGB" if seed % 5 else "L").save(
        file, "JPEG"
    )
    return file.getvalue()


@pytest.fixture
def members(monkeypatch):
    """A Tiny ImageNet of two classes, with 120 training and 10 validation images of each."""
    monkeypatch.setattr(tiny_imagenet, "class_names", lambda: CLASSES)
    monkeypatch.setattr(tiny_imagenet, "TRAINING_PER_CLASS", 120)
    monkeypatch.setattr(tiny_imagenet, "VALIDATION_PER_CLASS", 10)
    files = {
        f"train/{name}/images/{name}_{i}.JPEG": jpeg(120 * label + i)
        for label, name in enumerate(CLASSES)
        for i in range(120)
    }
    files |= {f"val/images/val_{i}.JPEG": jpeg(1000 + i) for i in range(20)}
    files["val/val_annotations.txt"] = "".join(
        f"val_{i}.JPEG\t{CLASSES[i % 2]}\t0\t0\t9\t9\n" for i in range(20)
    )
    return files


def dataset(members, folder, name="rotated_tiny_imagenet_c"):
    with zipfile.ZipFile(folder / "tiny-imagenet-200.zip", "w") as archive:
        for path, data in members.items():
            archive.writestr(f"tiny-imagenet-200/{path}", data)
    return Dataset(name, str(folder / "data"), str(folder))


def check_splits(dataset):
    splits = [dataset.split(x) for x in ("train", "validation", "test")]
    for images, angles in zip(splits, [{"10", "30"}] * 2 + [{"20", "40"}], strict=True):
        assert {name.split("/")[0] for name in images.domain_names} == angles
        assert (images.cells.sizes >= 10).all(1).sum() == 28
        assert len(set(zip(images.domains, images.source_ids, strict=True))) == len(images.labels)
    assert dataset.info.folds == (splits[2].domain_names,)
    ids = [set(x.source_ids) for x in splits]
    assert len(set.union(*ids)) == sum(map(len, ids))
    return ids


def test_the_full_builder_on_dummy_data(members, tmp_path):
    members["train/n01/images/n01_7.JPEG"] = members["val/images/val_3.JPEG"]
    built = dataset(members, tmp_path)
    ids = check_splits(built)
    assert list(map(len, ids)) == [215, 24, 20] and 7 not in ids[0]

    test = built.split("test")
    np.testing.assert_array_equal(test.labels, test.source_ids % 2)
    assert not test.pixels[:, 0, 0].any()  # Turning comes last, so even noise leaves black corners.
    row = test.rows_in(["20/pixelate/1"])[0]
    source = Image.open(io.BytesIO(members[f"val/images/val_{test.source_ids[row] % 1000}.JPEG"]))
    assert np.abs(np.asarray(source.convert("RGB").rotate(20), float) - test.pixels[row]).mean() < 3


@pytest.mark.parametrize(
    "path, data, message",
    [
        ("train/n02/images/n02_5.JPEG", None, "lacks 1 images, such as n02_5.JPEG"),
        ("val/val_annotations.txt", "val_0.JPEG\tn09\n", "does not list 10 images of each class"),
        ("train/n01/images/n01_0.JPEG", b"text", "not a readable JPEG"),
        ("train/n01/images/n01_0.JPEG", jpeg(1, 32), "32x32, not 64x64"),
    ],
    ids=["missing", "annotations", "damaged", "size"],
)
def test_a_wrong_archive_is_refused(members, tmp_path, path, data, message):
    members = {k: x for k, x in {**members, path: data}.items() if x}
    with pytest.raises(UserError, match=message):
        dataset(members, tmp_path).split("train")


def test_the_subset_refuses_other_images(members, tmp_path, monkeypatch):
    monkeypatch.setattr(subset, "TRAINING_PER_CLASS", 100)
    with pytest.raises(UserError, match="not Tiny ImageNet's"):
        dataset(members, tmp_path, "rotated_tiny_imagenet_c_subset").split("train")


@pytest.mark.full
def test_the_real_subset(real_data, data_dir, tmp_path):
    folder = real_data / "tiny_imagenet"
    assert (folder / "tiny-imagenet-200.zip").is_file()  # Or it would be downloaded.
    with pytest.raises(UserError, match="builds as rotated_tiny_imagenet_c_subset"):
        Dataset("rotated_tiny_imagenet_c", str(tmp_path), str(folder)).split("test")
    ids = check_splits(Dataset("rotated_tiny_imagenet_c_subset", data_dir, str(folder)))
    assert list(map(len, ids)) == [31_594, 3400, 10_000]

import numpy as np
import pytest

from tfds_builders import characters
from tfds_builders.corruptions import DOMAINS, corrupt
from tfds_builders.errors import UserError

FIXED = {"identity", "scale", "brightness", "stripe", "canny_edges"}


def test_domain_order_is_stable_and_each_is_unseen_in_one_fold():
    assert " ".join(DOMAINS) == (
        "identity shot_noise impulse_noise glass_blur motion_blur shear scale rotate translate "
        "brightness stripe fog spatter dotted_line zigzag canny_edges"
    )
    assert sorted(sum(characters.FOLDS, ())) == sorted(DOMAINS)
    assert characters.FOLDS[0] == ("zigzag", "impulse_noise", "fog", "rotate")


@pytest.mark.parametrize("domain", DOMAINS)
def test_pixels_do_not_depend_on_the_batch(domain, clean_images):
    rng = np.random.default_rng(0)
    images = np.concatenate([clean_images, rng.integers(0, 256, (400, 28, 28), np.uint8)])
    images.flags.writeable = False
    keys = rng.integers(-(2**63), 2**63, len(images))
    whole = corrupt(images, domain, keys)
    assert (whole.shape, whole.dtype) == (images.shape, np.uint8)
    for size in (0, 1, 1, 7, 513):
        chosen = rng.choice(len(images), size)
        np.testing.assert_array_equal(corrupt(images[chosen], domain, keys[chosen]), whole[chosen])


@pytest.mark.parametrize("domain", DOMAINS)
def test_keys_choose_among_the_right_number_of_outcomes(domain, clean_images):
    copies = np.repeat(clean_images[:1], 64, axis=0)
    outcomes = {image.tobytes() for image in corrupt(copies, domain, np.arange(64))}
    expected = dict.fromkeys(FIXED, 1) | {"shear": 2, "rotate": 2, "translate": 4}
    assert len(outcomes) == expected[domain] if domain in expected else len(outcomes) > 25
    assert (copies[0].tobytes() in outcomes) == (domain == "identity")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("domain", DOMAINS)
def test_blank_pages(domain):
    pages = np.zeros((8, 28, 28), np.uint8)
    pages[4:] = 255
    corrupted = corrupt(pages, domain, np.arange(8))
    adds_ink = {"impulse_noise", "brightness", "stripe", "spatter", "dotted_line", "zigzag"}
    assert corrupted[:4].any() == (domain in adds_ink)
    assert corrupted[4:].any() == (domain != "canny_edges")


def test_simple_domains_by_hand():
    image = np.zeros((1, 28, 28), np.uint8)
    image[0, 0, [6, 7, 20, 21]] = 200
    assert corrupt(image, "brightness", [0])[0, 0, 5:7].tolist() == [128, 255]
    striped = corrupt(image, "stripe", [0])[0, 0]
    assert striped.tolist() == [255] * 6 + [55, 200] + [0] * 12 + [200, 55] + [255] * 6


def test_translate_moves_three_pixels_along_each_diagonal():
    images = np.zeros((40, 28, 28), np.uint8)
    images[:, 10, 20] = 255
    moved = np.argwhere(corrupt(images, "translate", np.arange(40)))[:, 1:]
    assert set(map(tuple, moved)) == {(7, 17), (7, 23), (13, 17), (13, 23)}


@pytest.mark.parametrize(
    ("images", "domain", "keys", "message"),
    [
        (np.zeros((1, 28, 28), np.uint8), "fogg", [0], "'fogg'.*identity, shot_noise"),
        (np.zeros((1, 28, 28), np.float32), "fog", [0], "must be uint8.*float32"),
        (np.zeros((1, 28, 28, 1), np.uint8), "fog", [0], r"got uint8 \[1, 28, 28, 1\]"),
        (np.zeros((2, 28, 28), np.uint8), "fog", [0], "each of the 2 images"),
        (np.zeros((1, 28, 28), np.uint8), "fog", [0.5], "integer key"),
    ],
)
def test_bad_input(images, domain, keys, message):
    with pytest.raises(UserError, match=message):
        corrupt(images, domain, keys)

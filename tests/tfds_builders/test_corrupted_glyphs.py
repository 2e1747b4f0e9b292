import numpy as np
import pytest
import tensorflow_datasets as tfds
from scipy import ndimage

from tfds_builders.corrupted_glyphs import alphabets, writers
from tfds_builders.corrupted_glyphs import corrupted_glyphs_dataset_builder as glyphs
from tfds_builders.corruptions import DOMAINS, corrupt


@pytest.fixture(scope="module")
def drawings():
    return np.concatenate([glyphs.draw_alphabet(index) for index in range(8)])


def test_drawings_are_those_of_this_version(drawings, clean_images):
    """A change of pixels needs a new version and release note. Then update these figures."""
    np.testing.assert_array_equal(drawings[:20].reshape(-1, 28, 28), clean_images)
    assert str(glyphs.Builder.VERSION) == "1.0.0"
    # Not a digest, because processors may round a few pen positions differently.
    np.testing.assert_allclose(
        drawings[::40].mean(axis=(1, 2, 3)), [25.99, 27.49, 22.02, 20.18], atol=0.02
    )


def test_ink_and_size_resemble_omniglot(drawings):
    assert drawings.mean() == pytest.approx(22, abs=2)
    assert drawings.std() == pytest.approx(62, abs=3)
    heights = (drawings > 100).any(axis=3).sum(axis=2)
    assert heights.mean() == pytest.approx(16, abs=1.5)


def test_writers_differ_yet_characters_can_be_told_apart(drawings):
    assert len({image.tobytes() for image in drawings.reshape(-1, 784)}) == drawings.size // 784
    # 20-way 1-shot within each alphabet, by the nearest image.
    vectors = drawings.reshape(8, 20, 10, 784).astype(float)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    guesses = np.einsum("acqd,akd->aqck", vectors[:, :, 1:], vectors[:, :, 0]).argmax(axis=-1)
    assert 0.2 < (guesses == np.arange(20)).mean() < 0.5


@pytest.mark.parametrize("seed", range(100, 105))
def test_a_stroke_is_one_unbroken_mark(seed):
    rng = np.random.RandomState(seed)
    for character in alphabets.invent(10, rng):
        for image in writers.write(character, 4, rng):
            marks = ndimage.label(image > 64, np.ones((3, 3)))[1]
            assert 1 <= marks <= len(character)


@pytest.mark.parametrize(
    "alphabet_splits",
    [
        pytest.param(("train", "test", "train", "validation"), id="small"),
        pytest.param(glyphs.ALPHABET_SPLITS, id="whole", marks=pytest.mark.full),
    ],
)
def test_load(alphabet_splits, tmp_path, monkeypatch):
    monkeypatch.setattr(glyphs, "ALPHABET_SPLITS", alphabet_splits)
    data, info = tfds.load("corrupted_glyphs", data_dir=tmp_path, batch_size=-1, with_info=True)
    assert info.description and info.citation and info.release_notes
    assert info.features["domain"]["corruption"].names == list(DOMAINS)
    assert info.features["label"].names[21] == "alphabet02/character02"
    assert set(data) == {"train", "validation", "test"}

    for name, split in tfds.as_numpy(data).items():
        domains, ids = split["domain"]["corruption"], split["source_id"]
        members = [index for index, each in enumerate(alphabet_splits) if each == name]
        expected_ids = [200 * alphabet + index for alphabet in members for index in range(200)]
        np.testing.assert_array_equal(split["label"], ids // 10)
        order = np.lexsort((ids, domains)).reshape(16, -1)
        images = split["image"][order, :, :, 0]
        np.testing.assert_array_equal(
            images[0, :200].ravel(), glyphs.draw_alphabet(members[0]).ravel()
        )
        for index, domain in enumerate(DOMAINS):
            assert ids[order[index]].tolist() == expected_ids
            np.testing.assert_array_equal(images[index], corrupt(images[0], domain, expected_ids))

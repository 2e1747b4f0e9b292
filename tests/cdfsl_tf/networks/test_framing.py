import numpy as np
import pytest

from cdfsl_tf.networks import framing


@pytest.mark.parametrize("top, left", [(10, 20), (55, 130)])
def test_the_ink_is_centred_at_a_fixed_size_in_either_polarity(top, left):
    image = np.full((1, 120, 200, 1), 30, np.uint8)
    image[0, top : top + 49, left : left + 49] = 230
    image[0, top + 3 : top + 46, left + 3 : left + 46] = 30
    framed = framing.framed(image, 20).numpy()[0, ..., 0]
    for profile in (framed.max(0), framed.max(1)):  # 70% of 20 pixels.
        assert np.flatnonzero(profile > 60)[[0, -1]].tolist() == [3, 16]
    np.testing.assert_allclose(framing.framed(255 - image, 20)[0, ..., 0], framed, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (50, 50)])
def test_a_blank_or_thin_picture_gives_a_blank_frame(shape):
    assert (
        not framing.reframed(np.full((2, *shape, 1), 255, np.uint8), np.array([shape]))
        .numpy()
        .any()
    )


def test_padding_changes_nothing():
    rng, sizes = np.random.default_rng(0), np.array([[30, 47], [52, 33], [41, 41]])
    padded, alone = np.zeros((3, 52, 47, 1), np.uint8), []
    for place, (height, width) in zip(padded, sizes, strict=True):
        place[:height, :width] = rng.integers(200, 220, (height, width, 1))
        place[8:25:4, 10 : width - 9] = 20
        alone.append(framing.framed(place[None, :height, :width], 28)[0])
    np.testing.assert_allclose(framing.framed(padded, 28, sizes), alone, atol=0.01)

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf.learner import Blueprint
from cdfsl_tf.networks.backbones import BACKBONES
from cdfsl_tf.networks.chunks import images_per_chunk

SIZES = {"conv4": 64, "conv4_strided": 64, "diva_conv": 1024, "diva_encoder": 64}
SIZES |= {"arm_predictor": 200, "resnet18": 512, "stroke_net": 192}


@pytest.mark.parametrize(
    "name", [name for name in BACKBONES if name not in ("resnet18_small", "resnet50", "dinov2")]
)
def test_a_batch_of_any_size_gives_the_same_vectors_in_chunks_as_whole(name):
    rng, shape = np.random.default_rng(0), (28, 28, 1)
    network = Blueprint(shape, 0, 0, name, rng).make_backbone()
    images = tf.constant(rng.integers(0, 256, (2 * images_per_chunk(shape) + 1, *shape), np.uint8))
    whole = tf.function(lambda x: network(x))(images)
    free = tf.function(
        lambda x: network(x), input_signature=[tf.TensorSpec([None, *shape], "uint8")]
    )
    np.testing.assert_allclose(free(images), whole, atol=1e-5)
    np.testing.assert_allclose(network(images), whole, atol=1e-5)
    assert free(images[:0]).shape == (0, SIZES[name])

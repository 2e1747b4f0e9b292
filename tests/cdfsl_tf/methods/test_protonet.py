import numpy as np
import tensorflow as tf


def test_logits_are_minus_the_squared_distances_to_class_means(build):
    model = build(method="protonet")
    support = tf.constant([[0.0, 0], [5, 5], [2, 0]])
    state = model.fit_head(support, tf.one_hot([0, 1, 0], 2))
    np.testing.assert_allclose(model.head_logits(state, tf.constant([[1.0, 2]])), [[-4, -25]])

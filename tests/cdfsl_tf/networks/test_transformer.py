import keras_hub
import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.networks import hub, transformer


def random_source():
    """keras-hub's own model with two layers, without the download."""
    model = keras_hub.models.DINOV2Backbone(14, 2, 384, 6, 1536, image_shape=(112, 112, 3))
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(weight.numpy() + rng.uniform(-0.05, 0.05, weight.shape))
    return model


def from_the_hub():
    return hub.backbone(transformer.REPOSITORY, image_shape=(112, 112, 3))


def use(source, monkeypatch):
    monkeypatch.setattr(hub, "backbone", lambda *_, **__: source)
    monkeypatch.setattr(transformer, "_DEPTH", source.num_layers)


@pytest.mark.parametrize(
    "source", [random_source, pytest.param(from_the_hub, marks=pytest.mark.full)]
)
def test_it_computes_keras_hub_s_class_token(source, monkeypatch):
    use(theirs := source(), monkeypatch)
    rng = np.random.default_rng(0)
    ours = Blueprint((40, 37, 3), 0, 0, "dinov2", rng).make_backbone()
    ours.load_pretrained()
    images = rng.integers(0, 256, (2, 40, 37, 3), np.uint8)
    x = hub.standardised(tf.image.resize(images / 255, (112, 112), "bicubic"))
    expected = 0.15 * theirs({"images": x})[:, 0]
    assert np.linalg.norm(ours(images) - expected) < 1e-3 * np.linalg.norm(expected)


def test_a_faint_picture_is_levelled_about_its_own_mean_and_margins_stay_black():
    faint, blank = [0, 0, 0.49, 0.51], [0, 0, 0, 0]
    x = np.reshape([faint, [0, 0, 0.1, 0.9], blank], (3, 2, 2, 1)).astype("f")
    expected = [[0, 0, 0.28, 0.72], [0, 0, 0.1, 0.9], blank]
    np.testing.assert_allclose(np.reshape(transformer.levelled(x), (3, 4)), expected, atol=1e-4)


def test_its_weights_learn_slowly_and_load_without_the_hub(configure, tmp_path, monkeypatch):
    use(source := random_source(), monkeypatch)
    settings = dict(steps=1, learning_rate=0.1, schedule="constant", weight_decay=1.0)
    config = configure(method="erm", backbone="dinov2", tasks_per_step=1, **settings)
    assert cdfsl_tf.train(config, tmp_path)["pretrained"]

    monkeypatch.delattr(hub, "backbone")
    ours = cdfsl_tf.load(tmp_path).backbone.blocks[1].dense["fc1"].kernel
    moved = np.abs(ours - source.get_layer("encoder").layers[0].mlp.fc1.kernel)
    assert moved.max() == pytest.approx(0.1 * 0.001, rel=0.05)  # Adam's first step is the rate.


def test_methods_that_change_the_backbone_are_refused(configure, tmp_path):
    with pytest.raises(cdfsl_tf.UserError, match="method for the backbone dinov2"):
        cdfsl_tf.train(configure(method="ddml", backbone="dinov2"), tmp_path)

import importlib.util

import keras_hub
import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf import UserError, metrics
from cdfsl_tf.learner import Blueprint
from cdfsl_tf.networks import hub, resnet
from cdfsl_tf.networks.block import Context


def random_source(kind):
    """keras-hub's own model, without the download."""
    depths, bottleneck, *_ = resnet.RESNETS[kind]
    block = "bottleneck_block" if bottleneck else "basic_block"
    model = keras_hub.models.ResNetBackbone(
        [64], [7], [64, 128, 256, 512], list(depths), [1, 2, 2, 2], block
    )
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.ndim == 1:
            weight.assign(weight.numpy() + rng.uniform(-0.2, 0.2, weight.shape))
    return model


def from_the_hub(kind):
    return hub.backbone(resnet.RESNETS[kind].repository)


@pytest.mark.parametrize(
    "kind, source",
    [
        ("resnet18", random_source),
        ("resnet18_small", random_source),
        ("resnet50", random_source),
        *(pytest.param(x, from_the_hub, marks=pytest.mark.full) for x in resnet.RESNETS),
    ],
)
def test_it_computes_what_keras_hub_does_whatever_the_context(kind, source, monkeypatch):
    theirs, rng = source(kind), np.random.default_rng(0)
    monkeypatch.setattr(hub, "backbone", lambda _: theirs)
    ours = Blueprint((40, 37, 3), 0, 0, kind, rng).make_backbone(context_channels=3)
    ours.load_pretrained()
    images = rng.integers(0, 256, (2, 40, 37, 3), np.uint8)
    x = tf.image.resize(images, (104, 96)) if kind == "resnet18_small" else images
    expected = np.mean(theirs((x / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)), (1, 2))
    actual = ours(images, context=Context(tf.constant(rng.standard_normal((1, 40, 37, 3), "f"))))
    assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)


def test_a_run_starts_from_the_hub_s_weights_and_loads_without_them(
    configure, tmp_path, monkeypatch
):
    source = random_source("resnet18")
    monkeypatch.setattr(hub, "backbone", lambda _: source)
    config = configure(
        method="ddml", backbone="resnet18", steps=1, learning_rate=1e-6, tasks_per_step=1
    )
    assert metrics.kinds(cdfsl_tf.train(config, tmp_path)) == "transductive, pretrained"

    monkeypatch.delattr(hub, "backbone")
    stem = cdfsl_tf.load(tmp_path).backbone.blocks[0]
    np.testing.assert_allclose(stem.kernel, source.get_layer("conv1_conv").kernel, atol=1e-5)
    assert np.abs(stem.context_kernel).max() > 0


def test_a_missing_extra_is_named_before_anything_is_written(configure, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda x, *a: None if x == "keras_hub" else find(x, *a)
    )
    with pytest.raises(UserError, match=r"cdfsl-tf\[pretrained\]"):
        cdfsl_tf.train(configure(method="erm", backbone="resnet18"), tmp_path / "run")
    assert not (tmp_path / "run").exists()

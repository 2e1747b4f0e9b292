"""Work directories that released versions wrote still open. Never regenerate these archives.

Each is `configure(backbone="diva_conv", steps=2, validations=1)` on the toy dataset. From format 3
it also holds the state for the first three test images, labelled a, b and c.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf import metrics
from cdfsl_tf.reports import page


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "run", filter="data")
    return tmp_path / "run"


def test_it_loads_scores_and_reports_as_it_did(stored, toy, data_dir, tmp_path):
    before, now = (
        metrics.read(stored / "metrics.json"),
        cdfsl_tf.evaluate(stored, data_dir=data_dir),
    )
    assert now["tasks_digest"] == before["tasks_digest"]
    assert now["average"] == pytest.approx(before["average"], abs=0.005)

    images, model = tf.constant(toy.split("test").pixels[:3]), cdfsl_tf.load(stored)
    serve = tf.saved_model.load(str(stored / "saved_model")).signatures["serving_default"]
    served = serve(support_images=images, support_labels=tf.range(3), query_images=images)
    logits = model.classify(model.adapt(cdfsl_tf.Support(images, tf.eye(3))), images)
    np.testing.assert_allclose(tf.nn.softmax(logits), served["probabilities"], atol=1e-5)
    assert "4-way 1-shot" in page.write_report([stored], tmp_path, data_dir=data_dir).read_text()


def test_it_is_finished_and_trains_on(stored, configure):
    before = metrics.read(stored / "metrics.json")
    assert cdfsl_tf.train(configure(backbone="diva_conv", steps=2, validations=1), stored) == before
    longer = cdfsl_tf.train(configure(backbone="diva_conv", steps=4, validations=1), stored)
    assert (longer["steps"], longer["curve"][0]) == (4, before["curve"][0])


def test_it_and_its_saved_model_and_any_saved_state_predict_alike(stored, toy):
    images = toy.split("test").pixels[:8]
    models = [
        cdfsl_tf.Predictor(x).adapt(images[:3], "abc") for x in (stored, stored / "saved_model")
    ]
    models += [cdfsl_tf.Predictor(stored).load_state(x) for x in stored.glob("state.npz")]
    first, *others = ([x[1:3] for x in model.predict(images)] for model in models)
    for answers in others:
        assert answers == [(label, pytest.approx(share, abs=1e-4)) for label, share in first]

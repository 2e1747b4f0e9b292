"""The tests that every method inherits by being in the registry."""

import dataclasses
import json
import subprocess
import sys
import types

import numpy as np
import pytest
import tensorflow as tf

import cdfsl_tf
from cdfsl_tf import models, objectives, planning, run, workdir
from cdfsl_tf.data import exams
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.evaluation import Evaluator
from cdfsl_tf.methods import METHODS
from cdfsl_tf.methods.base import Support
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.team import make_team
from cdfsl_tf.training import checkpoints

LEO = {"inner_steps": 2, "finetune_steps": 1, "dropout": 0.1}
IMAGES = {"tasks_per_step": 16, "tasks_per_group": 8}
GRID = {"shapes": ("2x1", "4x2"), "tasks_per_group": 2, "eval_images": 24}
# What a method needs besides the defaults, and further variants of it.
CASES = {name: {"method": name} for name in METHODS} | {
    "leo": {"method": "leo", "options": LEO, "tasks_per_group": 2},
    "maml": {"method": "maml", "options": {"inner_steps": 2}, "backbone": "conv4"},
    "cosine": {"method": "cosine", "optimizer": "muon", "backbone": "stroke_net", "queries": 1},
    "sieve": {"method": "sieve", "backbone": "conv4"},
    "classifier": {"method": "classifier", **IMAGES},
    "diva": {"method": "diva", **IMAGES},
    "film": {"method": "film", "embedder": "classifier", "options": LEO, "tasks_per_group": 2},
    **{name: {"method": name, **GRID} for name in ("erm", "ddml", "mbb", "consensus", "upright")},
    "arm_cml": {"method": "arm_cml", "options": {"context_channels": 2}, **GRID},
    "arm_bn": {"method": "arm_bn", "learning_rate": 1e-2},
    "arm_ll": {"method": "arm_ll", "learning_rate": 1e-2, "tasks_per_step": 2},
    "maml_global": {
        "method": "maml_global",
        "options": {"inner_steps": 1},
        "tasks_per_step": 2,
        "learning_rate": 1e-2,
    },
    "ddml_labelled": {"method": "ddml", "options": {"labelled": True}, "steps": 100},
    "maml_first_order_transductive": {
        "method": "maml",
        "options": {"inner_steps": 1, "first_order": True, "query_moments": True},
    },
    "leo_on_diva": {"method": "leo", "embedder": "diva", "latents": ("z_d", "z_y"), "options": LEO},
}
# The further variants run with the long tests.
NAMES = [x if x in METHODS else pytest.param(x, marks=pytest.mark.full) for x in CASES]


@pytest.fixture(scope="module", params=NAMES)
def trained(request, configure, tmp_path_factory):
    config = configure(
        pretrain_steps=60, **{"steps": 60, "learning_rate": 3e-3, **CASES[request.param]}
    )
    folder = tmp_path_factory.mktemp(request.param)
    result = cdfsl_tf.train(config, folder)
    return types.SimpleNamespace(
        config=config, folder=folder, result=result, model=cdfsl_tf.load(folder)
    )


def task(toy, way=4, shot=1):
    tasks = TaskSampler(toy.split("test"), TaskShape(way, shot, 3), ["plain"])(np.arange(1))
    return tasks.support[0], tasks.support_labels[0], tasks.query[0]


def probabilities(model, support, labels, query):
    classes = model.blueprint.classes if model.dataset_classes else labels.max() + 1
    state = model.adapt(Support(support, tf.one_hot(labels, classes)))
    return tf.nn.softmax(model.classify(state, query)).numpy()


def test_it_learns(trained):
    curve = trained.result["curve"]
    assert trained.result["seen"]["accuracy"] > 0.8
    assert curve[-1]["loss"] < curve[0]["loss"]
    assert trained.result["skipped_steps"] == 0


def test_an_inductive_method_scores_a_query_the_same_alone_and_in_company(trained, toy):
    support, labels, query = task(toy)
    alone = probabilities(trained.model, support, labels, query[:1])
    together = probabilities(trained.model, support, labels, query)[:1]
    assert np.allclose(alone, together, atol=1e-5) != trained.model.transductive
    assert trained.result["transductive"] == (
        trained.model.transductive or trained.model.adapts_unlabelled
    )


def test_the_order_of_the_support_set_does_not_matter(trained, toy):
    support, labels, query = task(toy, shot=2)
    np.testing.assert_allclose(
        probabilities(trained.model, support[::-1], labels[::-1], query),
        probabilities(trained.model, support, labels, query),
        atol=1e-3,
    )


def test_evaluation_changes_no_variable_and_agrees_with_adapt_and_classify(trained, toy):
    model, images, shape = trained.model, toy.split("test"), TaskShape(4, 1, 2)
    before = model.weights_by_path()
    sampler = TaskSampler(images, shape, ["faint"], dataset_labels=model.dataset_classes)
    scores = Evaluator(model, exams.random_tasks(sampler, 3))()
    np.testing.assert_equal(model.weights_by_path(), before)

    tasks = sampler.rows(np.array([2, 5, 8]), np.full(3, 2)).gather(images.pixels)
    expected = [
        (probabilities(model, *fields).argmax(1) == answers).sum()
        for *fields, answers in zip(*tasks[:4], strict=True)
    ]
    assert scores.correct["faint"].tolist() == expected


def test_every_weight_has_a_path_of_its_own(trained):
    assert len(trained.model.weights_by_path()) == len(trained.model.weights)


@pytest.mark.full
def test_a_resumed_run_equals_an_unbroken_one(trained, tmp_path, monkeypatch):
    save, stopped = checkpoints.save, set()

    def save_then_stop_once_a_stage(folder, checkpoint):
        save(folder, checkpoint)
        if folder not in stopped:
            stopped.add(folder)
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save", save_then_stop_once_a_stage)
    monkeypatch.setattr(run, "export", lambda *_: None)
    for _ in range(2 if trained.config.embedder else 1):
        with pytest.raises(KeyboardInterrupt):
            cdfsl_tf.train(trained.config, tmp_path)
    result = cdfsl_tf.train(trained.config, tmp_path)

    resumed, unbroken = map(models.validated_checkpoint, (tmp_path, trained.folder))
    for part in ("weights", "optimizer", "best_weights"):
        np.testing.assert_equal(getattr(resumed, part), getattr(unbroken, part))
    assert result["domains"] == trained.result["domains"]
    assert result["curve"] == trained.result["curve"]


@pytest.mark.full
def test_two_replicas_give_the_gradients_and_moments_of_one(trained, toy, tmp_path):
    record, steps = workdir.read_record(trained.folder), []
    for name in ("one_device", "mirrored"):
        folder, team = tmp_path / name, make_team(name)
        assert team.strategy.num_replicas_in_sync == len(steps) + 1
        folder.mkdir()
        (folder / "embedder").symlink_to(trained.folder / "embedder")
        # With a rate of zero, the second step's gradient is also at the initial weights.
        config = dataclasses.replace(record.config, learning_rate=0.0, validation_tasks=1)
        run.make_trainer(dataclasses.replace(record, config=config), toy, team, folder).run(2)
        steps.append(checkpoints.load(record.stage_folder(folder) / "checkpoints"))

    # Adam's momentum is a fixed multiple of the gradients.
    one, two = (
        np.concatenate([x.ravel() for k, x in sorted(step.optimizer.items()) if "momentum" in k])
        for step in steps
    )
    assert np.linalg.norm(one - two) < 1e-4 * np.linalg.norm(one)
    for path, value in steps[0].weights.items():
        np.testing.assert_allclose(steps[1].weights[path], value, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("trained", ["protonet"], indirect=True)
def test_the_two_long_tests_on_the_quickest_method(trained, toy, tmp_path, monkeypatch):
    test_two_replicas_give_the_gradients_and_moments_of_one(trained, toy, tmp_path)
    test_a_resumed_run_equals_an_unbroken_one(trained, tmp_path / "resumed", monkeypatch)


@pytest.mark.parametrize("case", NAMES)
def test_bfloat16_gives_nearly_the_loss_of_float32(case, configure, toy):
    record, losses = planning.plan(configure(**CASES[case]), toy.info), []
    for precision in ("float32", "mixed_bfloat16"):
        model = models.build(record, precision)
        draw = objectives.method_objective(record, toy, model).draw
        size = record.config.tasks_per_group
        noise = TaskNoise(tf.ones([size, 2], tf.uint32))
        batch = tf.nest.map_structure(tf.constant, draw(np.arange(size)))
        losses.append(float(model.training_loss(batch, noise, 1.0).value))
    assert losses[1] == pytest.approx(losses[0], rel=0.1)


SERVE = """
import json, sys
sys.modules.update(cdfsl_tf=None, tfds_builders=None, tensorflow_probability=None)
import numpy as np, tensorflow as tf
signatures = tf.saved_model.load(sys.argv[1]).signatures
inputs = {name: tf.constant(x) for name, x in np.load(sys.argv[2]).items()}
whole = signatures["serving_default"](**inputs)
query = inputs.pop("query_images")
halves = signatures["classify"](query_images=query, **signatures["adapt"](**inputs))
print(json.dumps([x["probabilities"].numpy().tolist() for x in (whole, halves)]))
"""


def test_the_saved_model_matches_the_library_in_a_process_without_it(trained, toy, tmp_path):
    # Another way than in training, and unequal shots.
    support, labels, query = task(toy, way=3, shot=2)
    support, labels = support[1:], labels[1:]
    inputs = {"support_images": support, "query_images": query}
    if trained.model.needs_labels:
        inputs["support_labels"] = labels
    np.savez(tmp_path / "inputs.npz", **inputs)
    command = [sys.executable, "-c", SERVE, trained.folder / "saved_model", tmp_path / "inputs.npz"]
    served = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert served.returncode == 0, served.stderr
    assert "custom gradients" not in served.stderr
    expected = probabilities(trained.model, support, labels, query)
    for answer in json.loads(served.stdout):
        np.testing.assert_allclose(answer, expected, atol=1e-4)

import dataclasses
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cdfsl_tf
from cdfsl_tf import UserError, models, workdir


@pytest.fixture(scope="module")
def finished(configure, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    cdfsl_tf.train(configure(), folder)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_result_file_and_the_events(finished):
    result = read_metrics(finished)
    assert result["dataset"] == "toy:1.0.0"
    assert (result["split"], result["steps"], result["oracle"]) == ("test", 6, False)
    assert {name: x["seen"] for name, x in result["domains"].items()} == {
        "plain": True,
        "bright": True,
        "faint": False,
    }
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert [event.step for event in events.Tensors("validation/accuracy")] == [2, 4, 6]
    assert events.Tensors("train/loss")[-1].step == 6


def test_rescoring_repeats_the_result_and_takes_other_shapes(finished):
    before = contents(finished)
    assert cdfsl_tf.evaluate(finished) == read_metrics(finished)
    other = cdfsl_tf.evaluate(finished, way=8, shot=3, domains=("plain",))
    assert (other["way"], other["shot"], other["unseen"]) == (8, 3, None)
    assert other["tasks_digest"] != read_metrics(finished)["tasks_digest"]
    assert contents(finished) == before


def test_another_method_seed_and_precision_meet_the_same_tasks(finished, configure, tmp_path):
    config = configure(
        method="maml", options={"inner_steps": 1}, seed=5, precision="mixed_bfloat16"
    )
    result = cdfsl_tf.train(config, tmp_path)
    assert result["tasks_digest"] == read_metrics(finished)["tasks_digest"]
    assert result["precision"] == "mixed_bfloat16"
    assert b"bfloat16" not in (tmp_path / "saved_model/saved_model.pb").read_bytes()
    with pytest.raises(UserError, match="has 4 outputs, too few for --way=5"):
        cdfsl_tf.evaluate(tmp_path, way=5)


def test_more_steps_continue_a_finished_run_on_its_schedule(copy, configure):
    curve = read_metrics(copy)["curve"]
    result = cdfsl_tf.train(configure(steps=8, eval_tasks=4, precision="auto"), copy)
    assert (result["steps"], result["precision"]) == (8, "float32")
    assert result["curve"][:3] == curve
    assert workdir.read_record(copy).schedule_steps == 6


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"way": 3}, "other settings: way was 4, now 3"),
        ({"method": "leo"}, "method was protonet, now leo"),
        ({"precision": "mixed_bfloat16"}, "precision was float32"),
        ({"steps": 3}, "already trained for 6 steps"),
    ],
)
def test_a_work_directory_with_other_settings_is_left_alone(copy, configure, settings, message):
    before = contents(copy)
    with pytest.raises(UserError, match=message):
        cdfsl_tf.train(configure(**settings), copy)
    assert contents(copy) == before


def test_foreign_files_and_a_running_job_are_left_alone(copy, configure):
    with workdir.locked(copy), pytest.raises(UserError, match="Another run is using"):
        cdfsl_tf.train(configure(), copy)
    (copy / "run.json").unlink()
    with pytest.raises(UserError, match="no run.json"):
        cdfsl_tf.train(configure(), copy)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"method": "protnet"}, "Did you mean 'protonet'.*leo, maml"),
        ({"dataset": "omniglot"}, "Choose from: corrupted_omniglot, corrupted_glyphs"),
        ({"unseen_domains": ("fiant",)}, "Unknown domain 'fiant'.*plain, bright, faint"),
        ({"backbone": "conv5"}, "Choose from: conv4"),
        ({"options": {"dropuot": 0.1}, "method": "leo"}, "Did you mean 'dropout'"),
        ({"options": {"dropout": 1.5}, "method": "leo"}, "--dropout must be between 0 and 0.99"),
        ({"learning_rate": float("nan")}, "--learning_rate must be between"),
        ({"fold": 2}, "folds 0 to 1"),
        ({"domains": ("faint",)}, "nothing to train on"),
        ({"shot": 11}, "Class 'a' in domain 'plain' has 12 train images; a task needs 13"),
        ({"way": 10**9}, "--way must be between 2 and 1,000"),
        ({"pretrain_groups": 3}, "multiple of --pretrain_groups"),
        ({"tasks_per_group": 3}, "must be a multiple"),
        ({"quarter_turns": "train"}, "needs characters under the 16 corruptions"),
        ({"method": "film"}, "needs a context"),
        ({"embedder": "leo"}, "Choose from: classifier, diva"),
        ({"embedder": "classifier", "latents": ("z_d",)}, "Choose from: z_y"),
        ({"embedder": "diva", "backbone": "conv4"}, "Use --pretrain_backbone"),
        ({"shapes": ("2x1",)}, "for methods that answer in the dataset's classes"),
        ({"shapes": ("2x1", "5"), "method": "erm"}, "as in 5x1,10x5; got '5'"),
        ({"shapes": ("2x1", "2 X 1"), "method": "erm"}, "lists a shape twice"),
        ({"shapes": ("2x1", "4x1"), "method": "erm"}, "multiple of the number of --shapes"),
        ({"shapes": ("9x1",), "method": "erm"}, "has 8 train classes; a task needs 9"),
        ({"method": "ddml", "options": {"disentangled": 2}}, "needs 2 or more dimensions"),
        ({"method": "erm", "embedder": "diva"}, "method for a frozen embedder"),
        ({"support": "other_domain", "domains": ("plain",)}, "needs two or more domains"),
        ({"oracle": "embedder"}, "needs an --embedder"),
        ({"embedder_dir": "nowhere"}, "nowhere is not a work directory"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(
    configure, tmp_path, settings, message
):
    with pytest.raises(UserError, match=message):
        cdfsl_tf.train(configure(**settings), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("labels", [[0, 2], [1, 2], [-1, 0], [0], [0, 1, 1]])
def test_the_saved_model_refuses_labels_that_it_would_misread(finished, labels):
    adapt = tf.saved_model.load(str(finished / "saved_model")).signatures["adapt"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="support_labels"):
        adapt(support_images=tf.zeros([2, 16, 16, 1], tf.uint8), support_labels=tf.constant(labels))


def test_an_oracle_embedder_is_reused_only_as_an_oracle(configure, tmp_path):
    first = cdfsl_tf.train(configure(embedder="classifier", oracle="embedder"), tmp_path / "a")
    record = workdir.read_record(tmp_path / "a")
    assert first["oracle"]
    assert ("faint" in record.embedder.trained_domains, "faint" in record.trained_domains) == (1, 0)

    reuse = {"embedder_dir": str(tmp_path / "a"), "pretrain_steps": 99, "method": "maml"}
    with pytest.raises(UserError, match="trained on 'faint'.*--oracle=embedder"):
        cdfsl_tf.train(configure(**reuse), tmp_path / "b")
    second = cdfsl_tf.train(configure(**reuse, oracle="embedder"), tmp_path / "b")
    assert second["oracle"]
    assert second["embedder"] == first["embedder"]

    pretrained = models.validated_checkpoint(tmp_path / "a" / "embedder").best_weights
    shutil.rmtree(tmp_path / "a")
    for weight in cdfsl_tf.load(tmp_path / "b").embedder.weights:
        np.testing.assert_array_equal(weight.numpy(), pretrained[weight.path])


def test_a_run_starts_from_anothers_weights_unless_that_saw_its_unseen_domains(
    finished, configure, tmp_path
):
    config = configure(initial_weights=str(finished), learning_rate=0.0, seed=1, steps=1)
    with pytest.raises(UserError, match="trained on 'plain'.*--oracle=all"):
        cdfsl_tf.train(dataclasses.replace(config, fold=1), tmp_path)
    assert cdfsl_tf.train(config, tmp_path)["pretrained"]
    first, second = (cdfsl_tf.load(x).trainable_weights for x in (finished, tmp_path))
    np.testing.assert_equal(*([x.numpy() for x in weights] for weights in (first, second)))

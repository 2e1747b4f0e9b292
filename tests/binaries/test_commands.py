"""The commands as users type them, on the generated glyphs."""

import json
import re
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

from binaries import cli, reproduce
from cdfsl_tf import Predictor, models
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.training import checkpoints

SHORT = ["--steps=4", "--validations=2", "--validation_tasks=2", "--eval_tasks=3"]


@pytest.fixture(scope="module")
def quickstart(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    done = binary("train", "--config=quickstart", "--workdir=run", *SHORT, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "run", done


def test_train_prints_the_table_and_no_start_up_logs(quickstart):
    folder, done = quickstart
    zigzag = json.loads((folder / "metrics.json").read_text())["domains"]["zigzag"]["accuracy"]
    assert re.search(rf"zigzag +{zigzag:.3f} ± \S+ +unseen", done.stdout)
    assert "SavedModel: run/saved_model" in done.stdout
    assert not re.search(r"WARNING|oneDNN|cuda|^[IWE]\d{4} ", done.stderr, re.MULTILINE), (
        done.stderr
    )


@pytest.mark.parametrize("model", [".", "saved_model"])
def test_a_run_on_light_ink_reads_paper_too_and_leaves_its_own_domains_alone(
    quickstart, data_dir, model
):
    test = Dataset("corrupted_glyphs", data_dir).split("test")
    clean, predictor = (
        test.pixels[test.rows_in(["identity"])[:40]],
        Predictor(quickstart[0] / model),
    )
    expected = predictor.adapt(clean[::10], "abcd").predict(clean)
    assert predictor.adapt(255 - clean[::10], "abcd").predict(255 - clean) == expected
    graphs = tf.saved_model.load(str(quickstart[0] / "saved_model")).signatures
    assert (
        (graphs["match_ink"](images=tf.constant(test.pixels))["images"] == test.pixels)
        .numpy()
        .all()
    )
    paper = graphs["decode"](files=tf.io.encode_png(255 - clean))["images"]
    assert (paper.numpy() == clean).all()


def test_evaluate_scores_another_shape(quickstart, binary, tmp_path):
    flags = [f"--workdir={quickstart[0]}", "--way=5", "--shot=5", f"--output={tmp_path}/out.json"]
    assert "5-way 5-shot" in binary("evaluate", *flags).stdout
    assert json.loads((tmp_path / "out.json").read_text())["shot"] == 5
    assert "exists" in binary("evaluate", *flags).stderr


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--stepz=3"], "Did you mean: steps"),
        (["--steps=many"], "--steps=many"),
        (["--config=quickstrat"], "Did you mean 'quickstart'"),
        (["--flagfile=missing.cfg"], "missing.cfg"),
        (["--method=classifier"], "knows only its training classes"),
        (["--dataset=corrupted_omniglot", "--manual_dir=missing"], "is not a folder"),
        (["--workdir=/dev/null/run"], "Not a directory"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(quickstart, binary, tmp_path, flags, message):
    done = binary("train", "--workdir=run", *flags, cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(rf"error: .*{re.escape(message)}.*\n", done.stderr), done.stderr


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, -15), (signal.SIGINT, 130)])
def test_a_signal_saves_first(quickstart, data_dir, tmp_path, number, status):
    flags = [f"--workdir={tmp_path}", f"--data_dir={data_dir}", "--steps=100000"]
    command = [sys.executable, "-m", "binaries.train", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if ", loss " in line)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert checkpoints.load(tmp_path / "checkpoints").progress.step > 0


@pytest.mark.parametrize("name", cli.shipped_configs())
def test_every_shipped_config_is_valid_and_says_how_to_run_it(name, caplog):
    models.with_defaults(reproduce.row_config(name, {}))
    assert not caplog.records
    assert f"binaries.train --config={name} " in cli.shipped_configs()[name].read_text()


def test_benchmark_times_the_trainer(binary, tmp_path):
    done = binary("benchmark", "--only=protonet_84x84", "--seconds=0.1", f"--output={tmp_path}/b")
    assert done.returncode == 0, done.stderr
    readings = json.loads((tmp_path / "b").read_text())["readings"]
    assert readings["protonet_84x84: training"]["unit"] == "ms/task"

"""Smoke runs of the thesis's suite on the generated glyphs, and the report on them."""

import json
import re
import shutil

import pytest
from PIL import Image

from cdfsl_tf import workdir
from cdfsl_tf.suites import SUITES

SMOKE = ["--suite=thesis", "--steps=2", "--dataset=corrupted_glyphs"]
SMOKE += ["--domains=identity,dotted_line,zigzag"]
ROWS = "--rows=oracle_diva,oracle_diva_zd_zy,oracle_diva.seed1"


@pytest.fixture(scope="module")
def suite(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    done = binary("reproduce", *SMOKE, ROWS, f"--workdir={folder}")
    assert done.returncode == 0, done.stderr
    return folder


def test_rows_share_one_pre_training_and_the_table_has_both_figures(suite):
    assert len(list((suite / "embedders").iterdir())) == 1
    record = workdir.read_record(suite / "oracle_diva.seed1")
    assert (record.config.seed, record.embedder.config.seed) == (1, 0)
    ours = json.loads((suite / "oracle_diva/metrics.json").read_text())["unseen"]["accuracy"]
    table = (suite / "results.md").read_text()
    assert re.search(rf"`oracle_diva` \| oracle \|.*{ours:.3f}.*0.91 / 0.87", table)
    assert "| `film` | not run" in table


def test_a_second_call_repeats_no_work(suite, binary):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in suite.glob("**/*.[np][pb]*")}

    before = stamps()
    assert binary("reproduce", *SMOKE, ROWS, f"--workdir={suite}").returncode == 0
    assert stamps() == before != {}


def test_the_report_is_self_contained_and_keeps_names_as_text(suite, binary, tmp_path):
    hostile = tmp_path / "_<b>$x^$.json"
    shutil.copy(suite / "oracle_diva_zd_zy/metrics.json", hostile)
    runs = [f"--workdir={suite / 'oracle_diva'}", f"--workdir={hostile}"]
    done = binary("report", *runs, f"--output={tmp_path / 'report'}")
    assert done.returncode == 0, done.stderr

    page = (tmp_path / "report/index.html").read_text()
    assert "_&lt;b&gt;$x^$" in page and "<b>" not in page
    assert re.findall(r'src="(.{14})', page) == ["data:image/png"] * 5
    for name in ("curves", "domains", "paired", "run1-tasks", "run1-reconstructions"):
        assert Image.open(tmp_path / f"report/{name}.png").width > 300
    probes = json.loads((tmp_path / "report/run1-probes.json").read_text())
    assert list(probes) == ["z_d", "z_x", "z_y", "chance"]
    assert probes["chance"] == {"class": 0.005, "domain": 0.3333}


@pytest.mark.full
def test_the_whole_suite(binary, tmp_path):
    done = binary("reproduce", *SMOKE, f"--workdir={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert "not run" not in done.stdout
    assert len(list((tmp_path / "embedders").iterdir())) == 4
    results = [
        json.loads((tmp_path / row.name / "metrics.json").read_text())
        for row in SUITES["thesis"].rows
    ]
    assert len({result["tasks_digest"] for result in results}) == 1
    assert [result["oracle"] for result in results] == [False] * 4 + [True] * 7


@pytest.mark.full
@pytest.mark.parametrize(
    "name, rows, archives",
    [
        ("ddml", ["rotated_mnist_ddml_labelled.other_domain", "affnist_maml"], "mnist"),
        ("ddml", ["rotated_tiny_imagenet_c_ddml"], "tiny_imagenet"),
        ("ddml_dimensions", ["dimensions5_data20"], "mnist"),
    ],
)
def test_ddml_rows_on_real_data(binary, real_data, tmp_path, name, rows, archives):
    assert any((real_data / archives).iterdir())  # Or they would be downloaded.
    flags = [f"--suite={name}", f"--rows={','.join(rows)}", f"--manual_dir={real_data / archives}"]
    done = binary("reproduce", *flags, "--steps=2", f"--workdir={tmp_path}")
    assert done.returncode == 0, done.stderr
    for row in rows:
        result = json.loads((tmp_path / row / "metrics.json").read_text())
        assert f"| {result['average']:.3f} ± " in done.stdout
        assert (result["skipped_steps"], result["grid"]["cells"]) == (0, 2)
        assert result["pretrained"] == (result["seen"] is None) == (archives == "tiny_imagenet")

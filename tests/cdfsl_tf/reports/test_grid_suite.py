"""A suite with `shapes` on the toy dataset, its tables and its report."""

import json

import pytest
from PIL import Image

import cdfsl_tf
from binaries import cli
from cdfsl_tf import metrics, run
from cdfsl_tf.reports import page, tables
from cdfsl_tf.suites import SUITES, running
from cdfsl_tf.suites.suite import Claim, Row, Suite

ROWS = (
    Row("ddml", (0.9, 0.8)),
    Row("ddml", support="same_domain"),
    Row("ddml", support="other_domain"),
)
SUITE = Suite(
    "toy", ROWS, (Claim("It matters", "ddml.same_domain", "ddml.other_domain", "average"),), True
)


@pytest.fixture(scope="module")
def configs(configure):
    config = configure(method="ddml", shapes=("2x1", "4x2"), tasks_per_group=2, eval_images=24)
    return dict.fromkeys(ROWS, config)


@pytest.fixture(scope="module")
def folder(configs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    list(running.run_rows(configs, folder))
    return folder


def test_rows_are_marked_and_a_second_call_repeats_no_work(folder, configs, monkeypatch):
    monkeypatch.delattr(run, "evaluate")
    monkeypatch.delattr(run, "make_trainer")
    results = {row.name: result for row, result in running.run_rows(configs, folder)}
    assert list(map(metrics.kinds, results.values())) == [
        "transductive",
        "inductive",
        "inductive, support from another domain",
    ]
    table = tables.suite_table(SUITE, results)
    assert f"| {results['ddml']['average']:.3f} ± " in table
    assert "| 6 × 24 |" in table and "0.900 / 0.800" in table
    gap = results["ddml.same_domain"]["average"] - results["ddml.other_domain"]["average"]
    assert f"| AA | {gap:.3f} ± " in tables.claims_table(SUITE, results)
    assert "shape 4x2 " in metrics.format_table(results["ddml"])


@pytest.mark.parametrize(("start", "cells"), [(0.5, "0.100 | held"), (0.38, "0.040 | unresolved")])
def test_a_gap_between_training_curves_has_no_interval_and_a_wider_margin(start, cells):
    suite = Suite("toy", (), (Claim("Faster", "a", "b", "learning"),), True)
    curves = {"a": (start, 0.9), "b": (0.3, 0.9)}
    results = {k: {"curve": [{"validation": x} for x in curve]} for k, curve in curves.items()}
    assert tables.claims_table(suite, results).endswith(f"| mean validation | {cells} |")


@pytest.mark.parametrize(
    ("cores", "precision", "text"),
    [
        (2, "mixed_bfloat16", "1.5"),
        (1, "mixed_bfloat16", "1.5 (1 core)"),
        (11, "float32", "1.5 (float32)"),
        (1, "float32", "1.5 (1 core, float32)"),
    ],
)
def test_minutes_are_marked_with_what_slowed_the_run(cores, precision, text):
    result = {"embedder": None, "train_seconds": 90, "precision": precision}
    assert tables.minutes(result | {"hardware": f"EPYC, {cores} cores, 24 GiB"}) == text


def test_rescoring_on_one_shape_leaves_the_grid(folder):
    result = cdfsl_tf.evaluate(folder / "ddml", way=3)
    assert (result["way"], result["grid"], list(result["domains"])[0]) == (3, None, "plain")


def test_the_report_has_every_figure(folder, tmp_path):
    page.write_report([folder], tmp_path)
    for name in ("dimensions", "curves", "run1-features", "run1-maps", "run1-support"):
        assert Image.open(tmp_path / f"{name}.png").width > 300
    probes = json.loads((tmp_path / "run1-probes.json").read_text())
    assert list(probes) == ["h_light", "h_shape", "context", "chance"]
    assert probes["h_light"]["light"] > 0.9  # Even an untrained net passes the brightness on.


@pytest.mark.parametrize("name", SUITES)
def test_a_shipped_suite_names_only_what_exists(name):
    suite = SUITES[name]
    assert {f"{suite.folder}/{row.config}" for row in suite.rows} <= set(cli.shipped_configs())
    assert {x for c in suite.claims for x in (c.better, c.worse)} <= {x.name for x in suite.rows}

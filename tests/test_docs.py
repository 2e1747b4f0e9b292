"""The manual's tables are current, its links lead somewhere, and its examples run."""

import csv
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = ["--steps=2", "--validations=1", "--validation_tasks=1", "--eval_tasks=2"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    """The binary and flags of each command on a page."""
    lines = re.findall(r"^python -m binaries\.(.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_result_files_and_links_exist(page):
    text = page.read_text()
    updated = runpy.run_path(str(ROOT / "docs/update_tables.py"))["updated"]
    assert updated(text) == text, "run `make docs`"
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


def run_python(code, folder, data_dir):
    environment = {**os.environ, "TFDS_DATA_DIR": data_dir}
    command = [sys.executable, "-c", "\n".join(code)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_commands_and_examples_that_need_no_download_run(binary, data_dir, draw_tree, tmp_path):
    draw_tree(tmp_path / "examples"), draw_tree(tmp_path / "new", count=1)
    for name, *flags in commands("docs/training.md") + commands("docs/deployment.md"):
        if name != "reproduce":
            done = binary(name, *flags, *(SHORT if name == "train" else []), cwd=tmp_path)
            assert done.returncode == 0, done.stderr
    code = [block for page in PAGES for block in blocks(page, "python")]
    alone = [x for x in code if "saved_model.load" in x]
    assert "'accuracy'" in run_python([x for x in code if x not in alone], tmp_path, data_dir)
    without_us = "import sys; sys.modules.update(cdfsl_tf=None, tfds_builders=None)"
    assert "b'oak'" in run_python([without_us, *alone], tmp_path, data_dir)


@pytest.mark.full
def test_the_readmes_commands_run(binary, omniglot_dir, draw_tree, tmp_path):
    draw_tree(tmp_path / "examples"), draw_tree(tmp_path / "new"), draw_tree(tmp_path / "mine")
    for name, *flags in commands("README.md"):
        more = [*SHORT, f"--manual_dir={omniglot_dir}"] if name == "train" else []
        done = binary(name, *flags, *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr


@pytest.mark.full
def test_the_walk_through_runs_on_real_files(real_data, data_dir, tmp_path):
    for name in ("omniglot/images_evaluation.zip", "tiny_imagenet/tiny-imagenet-200.zip"):
        (tmp_path / Path(name).name).symlink_to(real_data / name)
    script = "".join(blocks("docs/own_images.md", "sh"))
    script = re.sub(r"(binaries\.train .*)", rf"\1 {' '.join(SHORT)}", script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "TFDS_DATA_DIR": data_dir}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    for name, count in (("out.csv", 26 * 19), ("photos.csv", 50)):
        rows = list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        assert len(rows) == count
        assert sum(row["label"] in row["path"] for row in rows) > 0.8 * count
    assert all((tmp_path / x / "saved_model.pb").exists() for x in ("deployed", "own"))

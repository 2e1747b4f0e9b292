"""The manual's tables are current, its links lead somewhere, and its examples run."""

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


def test_the_commands_and_examples_on_the_glyphs_run(binary, data_dir, tmp_path):
    for name, *flags in commands("docs/training.md"):
        if name != "reproduce":
            done = binary(name, *flags, *(SHORT if name == "train" else []), cwd=tmp_path)
            assert done.returncode == 0, done.stderr
    pages = ("docs/datasets.md", "docs/training.md", "docs/deployment.md")
    code = "\n".join(block for page in pages for block in blocks(page, "python"))
    code = f"import os; os.environ['TFDS_DATA_DIR'] = {data_dir!r}\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "'accuracy'" in done.stdout


@pytest.mark.full
def test_the_commands_on_real_omniglot_run(binary, omniglot_dir, tmp_path):
    for name, *flags in commands("README.md"):
        done = binary(name, *flags, *SHORT, f"--manual_dir={omniglot_dir}", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "corrupted_omniglot:1.0.0" in done.stdout

"""The package as users install it: into an empty environment, with no constraints file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHORT = ["--steps=2", "--validations=1", "--validation_tasks=1", "--eval_tasks=2"]


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_last_commit_installs_and_works_from_another_folder(source, draw_tree, tmp_path):
    def run(*command):
        environment = {**os.environ, "TFDS_DATA_DIR": str(tmp_path / "data")}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    python, package = tmp_path / "env/bin/python", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", package)
        (package,) = tmp_path.glob("*.whl")
    run(python, "-m", "pip", "install", "--no-compile", package)

    run(python.with_name("tfds"), "build", "corrupted_glyphs", "--imports=tfds_builders")
    train = [python, "-m", "binaries.train", *SHORT]
    assert "SavedModel" in run(*train, "--config=quickstart", "--workdir=run")
    diva = ["--config=thesis/diva", "--dataset=corrupted_glyphs", "--pretrain_steps=2"]
    assert "SavedModel" in run(*train, *diva, "--workdir=diva")
    tree = draw_tree(tmp_path / "tree")
    predict = [python, "-m", "binaries.predict", f"--support={tree}", f"--images={tree}/oak/0.png"]
    assert "oak/0.png,oak," in run(*predict, "--model=characters")

import json
import os
import socket
import subprocess
import sys

import pytest


@pytest.fixture
def start_workers():
    """Starts a Python process for each list of arguments, as one cluster on loopback."""
    started = []

    def start(*commands):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{x.getsockname()[1]}" for x in (a, b)]}
        for index, command in enumerate(commands):
            settings = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(
                subprocess.Popen(
                    [sys.executable, *map(str, command)],
                    env={**os.environ, "TF_CONFIG": settings},
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return started[-len(commands) :]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def own_run(draw_tree, tmp_path):
    """The settings of a small run on a tree of images, whose dataset is not built yet."""
    tree = draw_tree(tmp_path / "tree", "abcd", ("dim", "plain", "bright"), count=15)
    return {
        "dataset": "domain_folder",
        "image_dir": str(tree),
        "data_dir": str(tmp_path / "data"),
        "image_size": 16,
        "grey": True,
        "way": 3,
        "queries": 2,
        "steps": 2,
        "validations": 1,
        "validation_tasks": 2,
        "eval_tasks": 5,
        "precision": "float32",
    }

"""Memory stays level as datasets and query folders grow, and absurd sizes take none."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cdfsl_tf
from cdfsl_tf import UserError

TRAIN = """
import sys, numpy as np, cdfsl_tf, tensorflow_datasets as tfds
from tfds_builders import BUILDERS, base

class Plenty(base.DomainBuilder):
    VERSION, url_infos = tfds.core.Version("1.0.0"), {}

    def _info(self):
        return self._domain_info((28, 28, 1), map(str, range(1000)), {"kind": "abcdefghijklmnop"})

    def dataset_info_from_configs(self, **entries):
        return tfds.core.DatasetInfo(builder=self, **entries)

    def _splits(self, sources):
        def render(i):
            pixels = np.frombuffer(np.random.default_rng(i[0]).bytes(784 * len(i)), np.uint8)
            images, sources = pixels.reshape(-1, 28, 28, 1), i // 16
            return base.Examples(images, sources % 20, {"kind": i % 16}, sources)

        sizes = {"train": int(sys.argv[2]), "validation": 3200, "test": 3200}
        return {name: base.Split(size, render) for name, size in sizes.items()}

BUILDERS["plenty"] = Plenty
config = cdfsl_tf.Config("plenty", sys.argv[1], steps=40, validations=1, eval_tasks=5)
cdfsl_tf.train(config, sys.argv[1] + "/run")
"""


def peak_bytes(*arguments):
    """Of the process's own memory. Mapped files do not count, as the system can drop them."""
    peak, command = 0, [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.05)
    assert process.returncode == 0
    print(f"{peak * 1024:,} bytes")
    return peak * 1024


@pytest.mark.full
def test_ten_times_corrupted_omniglots_training_set_trains_in_the_same_memory(tmp_path):
    usual, large = (peak_bytes("-c", TRAIN, tmp_path / str(x), x) for x in (328_960, 3_289_600))
    assert large < 1.25 * usual


@pytest.mark.full
def test_a_hundred_thousand_queries_take_the_memory_of_a_few(draw_tree, tmp_path):
    tree, peaks = draw_tree(tmp_path / "examples"), []
    for count in (5000, 100_000):
        (new := tmp_path / str(count)).mkdir()
        content = (tree / "oak/0.png").read_bytes()
        for number in range(count):
            (new / f"{number}.png").write_bytes(content)
        flags = ["--model=characters", f"--support={tree}", f"--images={new}"]
        peaks.append(peak_bytes("-m", "binaries.predict", *flags))
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(
    "settings, message",
    [
        (
            {"tasks_per_step": 4096, "tasks_per_group": 4096, "way": 8, "queries": 11},
            "GiB of memory",
        ),
        ({"tasks_per_step": 10**9}, "--tasks_per_step must be between"),
        ({"image_size": 10**5}, "--image_size must be between"),
    ],
)
def test_absurd_sizes_are_refused(settings, message, configure, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2**32}))
    with pytest.raises(UserError, match=message):
        cdfsl_tf.train(configure(**settings), tmp_path)

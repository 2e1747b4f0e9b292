from pathlib import Path

import pytest
from absl import flags

from binaries import cli
from cdfsl_tf import Config, UserError

TEXT = "# 20° runs\n--config=quickstart\n--way=7\n\n--data_dir=~/my data\n--domains=fog, stripe\n"


def read(*arguments):
    values = flags.FlagValues()
    cli.define_config(values)
    assert cli.parse(values, list(arguments)) == []
    return cli.make_config(cli.given(values))


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", " \t\n  ").rstrip().encode(),
    ],
    ids=["plain", "byte-order mark", "CRLF", "padded"],
)
def test_a_flagfile_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "my.cfg").write_bytes(content)
    config = read("--way=3", f"--flagfile={tmp_path}/my.cfg", "--steps", "9")
    assert (config.method, config.way, config.steps) == ("leo", 7, 9)
    assert config.data_dir == str(Path.home() / "my data")
    assert config.domains == ("fog", "stripe")


def test_a_flagfile_in_another_encoding_or_in_a_loop_is_refused(tmp_path):
    path = tmp_path / "my.cfg"
    path.write_text(TEXT, "utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read(f"--flagfile={path}")
    path.write_text(f"--flagfile={path}")
    with pytest.raises(UserError, match="includes itself"):
        read(f"--flagfile={path}")


def test_changing_a_flagfiles_method_drops_the_options_that_no_longer_apply(caplog):
    config = read("--config=quickstart", "--method=maml", "--inner_steps=2")
    assert config.options == {"inner_steps": 2}
    assert "maml has no use for --dropout" in caplog.text


def test_python_values_equal_their_flags():
    assert Config(domains=["fog"], data_dir=Path("a")) == read("--domains=fog", "--data_dir=a")

"""What the binaries share: flags made from typed settings, help, and errors without tracebacks."""

import dataclasses
import errno
import os
import sys
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NoReturn

import tensorflow as tf
from absl import flags, logging

from cdfsl_tf import models
from cdfsl_tf.config import Config
from cdfsl_tf.methods import METHODS
from cdfsl_tf.results import TASK_SETTINGS
from cdfsl_tf.settings import check_names
from tfds_builders.errors import UserError

_SETTINGS = {field.name: field for field in dataclasses.fields(Config) if field.metadata}
_REPLACED_BY_SHAPES = (*TASK_SETTINGS, "train_way", "train_queries", "validation_tasks")
_LOST_CONTACT = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (tf.errors.PermissionDeniedError, tf.errors.FailedPreconditionError)
_DEFINERS: dict[Any, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    int | None: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    str | None: flags.DEFINE_string,
    tuple[str, ...]: flags.DEFINE_list,
    tuple[str, ...] | None: flags.DEFINE_list,
}


def shipped_configs() -> dict[str, Path]:
    """The flagfiles that come with the package, by name, such as `thesis/meta_trained`."""
    root = Path(str(resources.files("cdfsl_tf"))) / "configs"
    paths = sorted(root.rglob("*.cfg"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def define_settings(values: flags.FlagValues, names: Collection[str]) -> None:
    """Defines a flag for each of these `Config` fields. All are None until they are given."""
    for name in names:
        field = _SETTINGS[name]
        _DEFINERS[field.type](name, None, field.metadata["help"], flag_values=values)


def define_config(values: flags.FlagValues) -> None:
    """Defines the flags of `Config` and of every method's options."""
    helps = {name: _describe(field) for name, field in _SETTINGS.items()}
    fields = dict(_SETTINGS)
    for owner, method in METHODS.items():
        for field in dataclasses.fields(method.Options):
            fields[field.name] = field
            helps[field.name] = f"{helps.get(field.name, '')} {owner}: {_describe(field)}".strip()
    for name, field in fields.items():
        _DEFINERS[field.type](name, None, helps[name], flag_values=values)


def _describe(field: dataclasses.Field) -> str:
    choices = field.metadata["choices"]
    text = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
    default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
    return text if default is None else f"{text} [{default}]"


def given(values: flags.FlagValues) -> dict[str, Any]:
    """The flags that have a value."""
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in values.flag_values_dict().items()
        if value is not None
    }


def make_config(settings: Mapping[str, Any]) -> Config:
    """A config from the values of the flags that `define_config` defines."""
    config = Config(**{name: x for name, x in settings.items() if name in _SETTINGS})
    own = models.option_names(config)
    # A flagfile stays usable when a later flag changes its method.
    if foreign := [name for name in settings if name not in _SETTINGS and name not in own]:
        logging.warning("%s has no use for --%s.", config.method, ", --".join(foreign))
    if config.shapes and (replaced := [name for name in _REPLACED_BY_SHAPES if name in settings]):
        logging.warning("With --shapes there is no use for --%s.", ", --".join(replaced))
    return dataclasses.replace(config, options={x: settings[x] for x in own if x in settings})


def parse(values: flags.FlagValues, arguments: list[str]) -> list[str]:
    """Sets the flags, those in flagfiles included. Returns the arguments that are not flags."""
    try:
        return values(["program", *_expand(arguments)])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.?')}. See --help.") from error


def _expand(arguments: list[str], reading: tuple[Path, ...] = ()) -> Iterator[str]:
    """Puts a file's lines in the place of each `--flagfile=PATH` and `--config=NAME`.

    absl would read flagfiles itself, but in the locale's encoding and not past a byte-order mark.
    """
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, name = argument.partition("=")
        if flag not in ("--config", "--flagfile"):
            # A shell leaves the ~ in --flag=~/folder alone.
            yield f"{flag}={os.path.expanduser(name)}" if equals else argument
            continue
        name = name if equals else next(remaining, "")
        if flag == "--config":
            check_names("config", [name], shipped_configs())
        path = shipped_configs()[name] if flag == "--config" else Path(name).expanduser()
        if path in reading:
            raise UserError(f"The flagfile {path} includes itself. Remove that line.")
        try:
            lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
        except UnicodeDecodeError:
            raise UserError(f"The flagfile {path} is not UTF-8 text. Save it as UTF-8.") from None
        lines = [line for line in lines if line and not line.startswith(("#", "//"))]
        yield from _expand(lines, (*reading, path))


def run(
    main: Callable[[dict[str, Any]], None],
    values: flags.FlagValues,
    usage: str,
    common: Collection[str] = (),
) -> NoReturn:
    """Calls `main` with the flags that were given, and exits. `--help` lists the `common` ones."""
    logging.set_verbosity(logging.WARNING)
    tf.get_logger().setLevel("ERROR")
    if {"-h", "--help", "--helpfull"} & set(sys.argv):
        print(usage)
        for name in common if common and "--helpfull" not in sys.argv else values:
            line = f"--{name:22} {values[name].help}"
            print(textwrap.fill(line, 100, subsequent_indent=" " * 25))
        sys.exit(0)
    try:
        if stray := parse(values, sys.argv[1:]):
            raise UserError(f"Unexpected argument {stray[0]!r}. Flags look like --name=value.")
        main(given(values))
    except (UserError, OSError, tf.errors.OpError) as error:
        if message := _explanation(error):
            sys.exit(f"error: {message}")
        raise
    except KeyboardInterrupt:
        print("Interrupted. Any training continues when the command is repeated.", file=sys.stderr)
        sys.exit(130)
    sys.exit(0)


def _explanation(error: Exception) -> str | None:
    """None for an error of TensorFlow's that no user could have caused."""
    text = error.message.strip().splitlines()[-1] if isinstance(error, tf.errors.OpError) else error
    if any(os.strerror(number) in str(text) for number in _DISK_FULL):
        return f"{text}. Free some space, and run this again."
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return f"Out of memory: {text}. Use smaller tasks or images."
    if isinstance(error, _LOST_CONTACT):
        return "Another worker has stopped. Start them all again to continue."
    bug = isinstance(error, tf.errors.OpError) and not isinstance(error, _BAD_PATH)
    return None if bug else str(text)


def required(settings: dict[str, Any], name: str) -> Any:
    """Takes a flag that must be given out of `settings`."""
    if not settings.get(name):
        raise UserError(f"--{name} is required. See --help.")
    return settings.pop(name)

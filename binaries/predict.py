"""Labels a folder of images, given a few examples of each class.

  python -m binaries.predict --model=characters --support=examples/ --images=new/ --output=out.csv
  python -m binaries.predict --model=photos --support=examples/ --export=deployed/

Unreadable images are named and left out, and the exit status is then 1.
"""

import contextlib
import sys
from pathlib import Path
from typing import Any

from absl import flags
from tqdm import auto as tqdm

from binaries import cli
from cdfsl_tf import Predictor, UserError, files
from cdfsl_tf.prediction import inputs, table

FLAGS = flags.FlagValues()
for name, text in {
    "model": "characters, photos, a work directory or a SavedModel.",
    "support": "A folder with a subfolder of examples for each class. ARM and DDML take any "
    "images, and without this adapt on a sample of --images.",
    "state": "A file from --save_state, in place of --support.",
    "images": "The folder, or the one file, to label.",
    "output": "The CSV file to write; standard output by default.",
    "save_state": "A file in which to keep the adaptation and its class names.",
    "export": "A folder for the model, with any adaptation, as a SavedModel.",
}.items():
    flags.DEFINE_string(name, None, text, flag_values=FLAGS)
flags.DEFINE_integer("top_k", 1, "Labels to give for each image. [1]", 1, flag_values=FLAGS)


def main(settings: dict[str, Any]) -> None:
    model, output = cli.required(settings, "model"), settings.get("output")
    if output or not settings.keys() & {"save_state", "export"} or "images" in settings:
        queries = inputs.listed(cli.required(settings, "images"))
    else:
        queries = []
    if {"support", "state"} <= settings.keys():
        raise UserError("--state takes the place of --support. Give one of them.")
    if output:
        table.check_replaceable(Path(output))

    predictor = Predictor(model)
    if "state" in settings:
        predictor.load_state(settings["state"])
    elif "support" in settings:
        predictor.adapt(settings["support"])
    elif predictor.adapts_on_queries and queries:
        predictor.adapt(queries, on_error=lambda error: None)  # They are named below.
    if "save_state" in settings:
        predictor.save_state(settings["save_state"])
    if "export" in settings:
        predictor.export(settings["export"])
        print(f"SavedModel: {settings['export']}", file=sys.stderr)
    if queries:
        _label(predictor, queries, settings["top_k"], output)


def _label(predictor: Predictor, queries: Any, top_k: int, output: str | None) -> None:
    top_k, unreadable = min(top_k, len(predictor.class_names)), 0

    def report(error: UserError) -> None:
        nonlocal unreadable
        unreadable += 1
        tqdm.tqdm.write(str(error), sys.stderr)

    target = files.replacing(Path(output)) if output else contextlib.nullcontext(sys.stdout.buffer)
    stream = predictor.stream(queries, top_k, report)
    with target as file, tqdm.tqdm(stream, total=len(queries), unit=" images", delay=1) as bar:
        table.write(bar, top_k, file)
    if unreadable:
        raise UserError(
            f"{unreadable:,} of {len(queries):,} images could not be read. The rest are labelled."
        )


if __name__ == "__main__":
    cli.run(main, FLAGS, __doc__)

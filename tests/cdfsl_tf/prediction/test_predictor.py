"""Prediction with the built-in models, and with runs trained on a user's folder."""

import csv
import importlib.util
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw, ImageOps

import cdfsl_tf
from cdfsl_tf import Prediction, Predictor, UserError
from cdfsl_tf.prediction import builtin, predictor, table
from cdfsl_tf.reports import page

STROKES = {
    "=cross": [(20, 50, 80, 50), (50, 20, 50, 80)],
    "hook é": [(30, 20, 30, 80, 75, 80, 75, 60)],
    "zed": [(20, 25, 80, 25, 20, 75, 80, 75)],
}


def drawing(name, seed):
    image, rng = Image.new("L", (100, 100), 255), np.random.default_rng(seed)
    for stroke in STROKES[name]:
        ImageDraw.Draw(image).line((stroke + rng.integers(-4, 5, len(stroke))).tolist(), 0, 4)
    return image


def drawn(folder, seeds):
    for name in STROKES:
        (folder / name).mkdir(parents=True)
        for seed in seeds:
            drawing(name, seed).save(folder / name / f"{seed}.png")
    return folder


def probabilities(predictions):
    return [[p for _, p in sorted(x.top)] for x in predictions]


def files_in(folder):
    return tf.constant([path.read_bytes() for path in sorted(folder.rglob("*.png"))])


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("drawings")
    drawing("zed", 9).save(drawn(root / "examples", [0]) / "zed/more.png")
    return root / "examples", drawn(root / "new", [1, 2, 3])


@pytest.fixture(scope="module")
def characters(folders):
    return Predictor("characters").adapt(folders[0])


def test_characters_labels_files_arrays_and_a_single_image(characters, folders):
    answers = characters.predict(folders[1], top_k=5)
    assert [x.label for x in answers] == [Path(x.path).parent.name for x in answers]
    np.testing.assert_allclose(np.sum(probabilities(answers), 1), 1, atol=1e-5)
    arrays = np.stack([Image.open(x.path) for x in answers])
    for images, part in ((arrays, slice(9)), (arrays[4], slice(4, 5)), (answers[0].path, slice(1))):
        again = characters.predict(images, top_k=3)
        np.testing.assert_allclose(probabilities(again), probabilities(answers[part]), atol=1e-5)
    assert builtin.CHARACTERS.stat().st_size < 5_000_000


def test_characters_ignores_polarity_size_margins_and_tone(characters):
    for name in STROKES:
        image = drawing(name, 5)
        variants = [
            image,
            ImageOps.invert(image),
            image.resize((900, 900)),
            image.resize((28, 28)),
            ImageOps.expand(image, (200, 10, 40, 90), 255),
            image.crop(ImageOps.invert(image).getbbox()),
            ImageOps.colorize(image, "navy", "wheat"),
        ]
        answers = characters.predict(variants)
        assert {x.label for x in answers} == {name}
        assert answers[0].probability == pytest.approx(answers[1].probability, abs=0.01)


def test_a_state_and_an_export_answer_as_the_model_does(characters, folders, tmp_path):
    expected = characters.predict(folders[1], 3)
    characters.save_state(tmp_path / "state")
    characters.export(tmp_path / "model")
    exported = Predictor(tmp_path / "model")
    assert exported.class_names == tuple(STROKES)
    assert exported.predict(folders[1], 3) == expected
    assert exported.adapt(folders[1]).predict(folders[1], 3) != expected
    assert exported.load_state(tmp_path / "state").predict(folders[1], 3) == expected
    exported.export(tmp_path / "again")

    graphs = tf.saved_model.load(str(tmp_path / "again")).signatures
    answer = graphs["predict"](files=files_in(folders[1]))
    assert [x.decode() for x in answer["labels"].numpy()] == [x.label for x in expected]
    whole = graphs["serving_files"](
        support_files=files_in(folders[0]),
        support_labels=tf.constant([0, 1, 2, 2]),
        query_files=files_in(folders[1]),
    )
    for x in (answer, whole):
        np.testing.assert_allclose(x["probabilities"], probabilities(expected), atol=1e-3)


def test_nothing_but_a_state_or_a_saved_model_is_replaced(characters, folders):
    with pytest.raises(UserError, match="other files than a SavedModel"):
        characters.export(folders[0])
    with pytest.raises(UserError, match="no saved state"):
        characters.save_state(folders[0] / "zed/0.png")
    with pytest.raises(UserError, match="holds no predictions"):
        table.check_replaceable(folders[0] / "zed/0.png")


def test_bad_examples_are_refused_and_the_earlier_ones_kept(characters, folders, tmp_path):
    image, copy = np.zeros((9, 9), np.uint8), shutil.copytree(folders[0], tmp_path / "copy")
    (copy / "zed/bad.png").touch()
    for arguments, message in [
        ([copy], "zed/bad.png"),
        ([folders[0] / "zed"], "in no class's folder"),
        ([tmp_path], "of 2 to 2,000 classes; got 1"),
        ([[image]], "need labels"),
        ([[image], "ab"], "1 examples and 2 labels"),
        ([[image / 2] * 2, "ab"], "must be uint8"),
        ([[image] * 20_002, "ab" * 10_001], "takes 20,000 examples"),
    ]:
        with pytest.raises(UserError, match=message):
            characters.adapt(*arguments)
    assert characters.class_names == tuple(STROKES)


def test_the_command_names_an_unreadable_query_and_writes_the_rest(binary, folders, tmp_path):
    new = shutil.copytree(folders[1], tmp_path / "-new")
    (new / "broken.jpg").write_bytes(b"junk")
    flags = [f"--support={folders[0]}", "--images=-new", "--output=out.csv", "--top_k=2"]
    done = binary("predict", "--model=characters", *flags, cwd=tmp_path)
    assert done.returncode == 1
    assert "broken.jpg" in done.stderr and "1 of 10 images" in done.stderr
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    assert header == ["path", "label", "probability", "label_2", "probability_2"]
    assert (len(rows), rows[0][:2]) == (9, ["./-new/=cross/1.png", "'=cross"])


def test_only_what_a_spreadsheet_would_run_is_quoted():
    labels, file = ["+", "-1", 'a,"b', "@x", "-1+2"], io.BytesIO()
    table.write([Prediction("p", x, 1, ((x, 1),)) for x in labels], 1, file)
    rows = list(csv.reader(file.getvalue().decode().splitlines()))[1:]
    assert [row[1] for row in rows] == ["+", "-1", 'a,"b', "'@x", "'-1+2"]


def test_photos_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda *_: None)
    with pytest.raises(UserError, match=r"cdfsl-tf\[pretrained\]"):
        Predictor("photos")


@pytest.mark.full
def test_photos_labels_and_exports(folders, tmp_path):
    photos = Predictor("photos").adapt(folders[0])
    answers = photos.predict(folders[1], 3)
    assert [x.label for x in answers] == [Path(x.path).parent.name for x in answers]
    photos.export(tmp_path)
    served = tf.saved_model.load(str(tmp_path)).signatures["predict"](files=files_in(folders[1]))
    np.testing.assert_allclose(served["probabilities"], probabilities(answers), atol=0.01)


@pytest.fixture
def own(configure):
    def config(**changes):
        sizes = {"image_size": 16, "way": 20, "queries": 9, "steps": 40, "learning_rate": 3e-3}
        return configure(dataset="domain_folder", shrink_tasks=True, **sizes | changes)

    return config


def test_ddml_trains_on_a_manifest_and_adapts_whatever_the_order(
    own, draw_tree, tmp_path, monkeypatch
):
    classes = ("$a^$", "<b>oak", "yew")
    tree = draw_tree(tmp_path / "tree", classes, ("near/day", "near/night", "far/day"))
    paths = sorted(tree.rglob("*.png"))
    rows = [",".join([str(path), *path.parts[-2:-5:-1]]) for path in paths]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,light,range", *rows]))
    config = own(manifest=tmp_path / "m.csv", method="ddml", unseen_domains=("day/far",))
    result = cdfsl_tf.train(config, tmp_path / "run")
    assert list(result["domains"]) == ["day/far", "day/near", "night/near"]
    assert result["seen"]["accuracy"] > 0.9
    assert "<b>oak" not in page.write_report([tmp_path / "run"], tmp_path / "page").read_text()

    monkeypatch.setattr(predictor, "UNLABELLED_SAMPLE", 5)
    answers = Predictor(tmp_path / "run").predict(paths, 3)
    assert np.mean([x.label == Path(x.path).parent.name for x in answers]) > 0.9
    saved = Predictor(tmp_path / "run/saved_model")
    assert saved.class_names == classes
    backwards = saved.predict(paths[::-1], 3)[::-1]
    np.testing.assert_allclose(probabilities(backwards), probabilities(answers), atol=1e-5)


def test_a_run_on_a_tree_predicts_and_refuses_a_changed_tree(own, draw_tree, characters, tmp_path):
    tree, run = draw_tree(tmp_path / "tree"), tmp_path / "run"
    options = {"query_moments": True, "inner_steps": 1}
    config = own(image_dir=tree, method="maml", options=options, steps=4)
    assert cdfsl_tf.train(config, run)["way"] == 3
    model = Predictor(run).adapt(tree)
    together = model.predict(tree, 3)
    alone = model.predict(together[0].path, 3)
    np.testing.assert_allclose(probabilities(alone), probabilities(together[:1]), atol=1e-5)
    with pytest.raises(UserError, match="Pass its work directory"):
        Predictor(run / "saved_model")
    other = draw_tree(tmp_path / "other", "abcd", seed=1)
    with pytest.raises(UserError, match="at most 3 classes"):
        model.adapt(other)
    characters.save_state(tmp_path / "state")
    with pytest.raises(UserError, match="another model"):
        model.load_state(tmp_path / "state")

    assert cdfsl_tf.evaluate(run, image_dir=other)["dataset"].startswith("domain_folder/")
    (tree / "oak/0.png").unlink()
    with pytest.raises(UserError, match="has changed since"):
        cdfsl_tf.evaluate(run)
    with pytest.raises(UserError, match="dataset was domain_folder/"):
        cdfsl_tf.train(config, run)

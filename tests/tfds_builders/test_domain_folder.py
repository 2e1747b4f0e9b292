import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

from tfds_builders import BUILDERS, corruptions, pictures
from tfds_builders.domain_folder import listing
from tfds_builders.domain_folder.collection import Collection
from tfds_builders.errors import UserError

SHAPE = (16, 16, 3)
SPLITS = ("train", "validation", "test")


def built(data_dir, *arguments, **settings):
    builder = BUILDERS["domain_folder"](
        collection=Collection(*arguments, **settings), data_dir=data_dir
    )
    builder.download_and_prepare()
    return builder, {x: list(tfds.as_numpy(builder.as_dataset(x))) for x in SPLITS}


def test_a_tree_is_built_whole_with_no_source_in_two_splits(draw_tree, tmp_path):
    tree = draw_tree(tmp_path / "tree", ("=é 1", "oak", "yew"), ("day", "night"), count=10)
    shutil.copy(tree / "day/oak/0.png", tree / "day/oak/copy of 0.png")
    builder, splits = built(tmp_path / "data", listing.from_tree(tree), SHAPE)
    assert builder.info.features["label"].names == ["=é 1", "oak", "yew"]
    assert [len(x) for x in splits.values()] == [36, 12, 12]
    ids = [{x["source_id"] for x in examples} for examples in splits.values()]
    assert len(set.union(*ids)) == sum(map(len, ids)) == 30
    stored = {
        x["image"].tobytes(): (x["domain"]["domain"], x["label"])
        for xs in splits.values()
        for x in xs
    }
    assert stored[pictures.read(tree / "night/yew/3.png", SHAPE).tobytes()] == (1, 2)


def test_the_digest_follows_content_labels_and_settings_but_not_the_place(draw_tree, tmp_path):
    def digest(tree, **settings):
        return Collection(listing.from_tree(tree), **settings).digest

    tree = draw_tree(tmp_path / "a")
    digests = [digest(tree), digest(tree, seed=1), digest(tree, image_shape=SHAPE)]
    assert digest(shutil.copytree(tree, tmp_path / "b")) == digests[0]
    (tree / "oak/0.png").rename(tree / "ash/moved.png")
    digests.append(digest(tree))
    shutil.copy(draw_tree(tmp_path / "c", seed=1) / "oak/1.png", tree / "oak/1.png")
    assert len({*digests, digest(tree)}) == 5


def test_many_classes_are_split_by_class(draw_tree, tmp_path):
    entries = listing.from_tree(draw_tree(tmp_path, [f"c{i}" for i in range(20)], count=2))
    own = Collection(entries)
    labels = [
        {x.label for x, at in zip(own.entries, own.splits, strict=True) if at == i}
        for i in range(3)
    ]
    assert list(map(len, labels)) == [12, 4, 4]
    with pytest.raises(UserError, match="'c0' has 2 distinct images"):
        Collection(entries, split_by="image")


def test_corruptions_become_domains_and_keep_dark_ink_dark(draw_tree, tmp_path):
    tree = draw_tree(tmp_path / "tree", count=6)
    for path in tree.rglob("*.png"):
        pictures.Image.fromarray(255 - pictures.read(path, (28, 28, 1))[..., 0] // 2).save(path)
    builder, splits = built(tmp_path / "data", listing.from_tree(tree), (28, 28, 1), "characters")
    assert len(builder.folds()) == 4
    first = splits["test"][0]["source_id"]
    images = {
        corruptions.DOMAINS[x["domain"]["corruption"]]: x["image"][..., 0]
        for x in splits["test"]
        if x["source_id"] == first
    }
    assert len(images) == 16
    expected = corruptions.corrupt(~images["identity"][None], "scale", np.arange(1))[0]
    np.testing.assert_array_equal(images["scale"], ~expected)


def test_an_unreadable_image_stops_the_build(draw_tree, tmp_path):
    tree = draw_tree(tmp_path / "tree")
    (tree / "oak/3.png").write_bytes(b"junk")
    with pytest.raises(UserError, match="oak/3.png"):
        built(tmp_path / "data", listing.from_tree(tree), SHAPE)


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return str(folder)


@pytest.mark.parametrize(
    "names, levels, first",
    [
        (["a/images/1.png", "b/images/1.png"], None, ("a", {})),
        (["x/a/1.png", "x/b/1.png", "y/a/1.png"], None, ("a", {"domain": "x"})),
        (["x/c1/1.png", "x/c2/1.png", "y/c1/1.png"], ["class", "class"], ("x/c1", {})),
        (["s/k/a/1.png"], ["site", "camera", "class"], ("a", {"site": "s", "camera": "k"})),
        (["e\u0301/1.png", "z/1.png"], None, ("é", {})),
    ],
)
def test_the_levels_of_a_tree(names, levels, first, tmp_path):
    assert listing.from_tree(touched(tmp_path, *names), levels)[0][1:] == first


@pytest.mark.parametrize(
    "names, message",
    [
        (["1.png", "2.png"], "a folder for each class"),
        (["a/1.png", "2.png"], "different depths"),
        (["train/a/1.png", "Test/b/1.png"], "already divided"),
        (["x/c1/1.png", "x/c2/1.png", "y/c1/1.png"], "--levels=class,class"),
        (["s/k/a/1.png", "t/l/b/1.png"], "--levels=site"),
        (["notes.txt"], "holds no JPEG"),
    ],
)
def test_an_ambiguous_tree_is_refused(names, message, tmp_path):
    with pytest.raises(UserError, match=message):
        listing.from_tree(touched(tmp_path, *names))


@pytest.mark.parametrize(
    "text",
    [
        'path,label,time of day\na/1.png,é,dusk\n2.png,"b, c",noon\n',
        "\ufeffPath ; LABEL;Time of Day\r\n\r\na\\1.png; é ;dusk\r\n;;\r\n2.png;b, c;noon",
        "Trees\n\nlabel\ttime of day\tpath\t\né\tdusk\ta/1.png\t\nb, c\tnoon\t2.png\t\n",
        "sep=;\rpath;label;time of day\ra/1.png;é;dusk\r2.png;b, c;noon\ra/1.png;é;dusk\r",
    ],
)
def test_a_manifest_reads_alike_however_it_was_saved(text, tmp_path):
    touched(tmp_path, "a/1.png", "2.png")
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert listing.from_manifest(str(tmp_path / "m.csv")) == [
        (str(tmp_path / "a/1.png"), "é", {"time_of_day": "dusk"}),
        (str(tmp_path / "2.png"), "b, c", {"time_of_day": "noon"}),
    ]


def test_a_manifest_finds_a_file_whose_accent_is_spelled_the_other_way(tmp_path):
    touched(tmp_path, "e\u0301.png")
    (tmp_path / "m.csv").write_text("path,label\né.png,a", "utf-8")
    assert listing.from_manifest(str(tmp_path / "m.csv"))[0].path.endswith("e\u0301.png")


@pytest.mark.parametrize(
    "content, message",
    [
        (b"file,class\n1.png,a", "no header with the columns"),
        (b"path,label\n1.png,\xe9", "not UTF-8"),
        (b"path,label\n", "lists no images"),
        (b"path,label\n1.png", "line 2 has no label"),
        (b"path,label\n1.png,a,b", "line 2 has a cell under no column"),
        (b"path,label\n3.png,a", "line 2: there is no file"),
        (b"path,label\n1.png,a\n./1.png,b", "line 3 labels ./1.png differently"),
        (b"path,label\n1.png,cat\n2.png,Cat", "'Cat', and an earlier row 'cat'"),
        (b"path,label,split\n1.png,a,test", "'split' cannot be a domain"),
        (b"path,label,d\n1.png,a,x/y\n2.png,b,z", "has a slash"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(content, message, tmp_path):
    touched(tmp_path, "1.png", "2.png")
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        Collection(listing.from_manifest(str(tmp_path / "m.csv")))

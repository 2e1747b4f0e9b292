import hashlib
import socket
import zipfile

import pytest

from tfds_builders import archives
from tfds_builders.errors import UserError

CONTENT = b"official bytes" * 1000


def archive(url, filename="a.zip"):
    sha256 = hashlib.sha256(CONTENT).hexdigest()
    return archives.Archive(filename, f"{url}/{filename}", len(CONTENT), sha256)


@pytest.fixture
def fetch(tmp_path):
    (tmp_path / "manual").mkdir()
    return lambda *wanted: archives.fetch(wanted, tmp_path / "downloads", tmp_path / "manual")


def test_downloads_once_and_again_if_the_copy_is_damaged(server, fetch):
    (server.folder / "a.zip").write_bytes(CONTENT)
    path = fetch(archive(server.url))["a.zip"].path
    assert fetch(archive(server.url))["a.zip"].path.read_bytes() == CONTENT
    assert server.requests == ["/a.zip"]
    path.write_bytes(CONTENT[::-1])
    assert fetch(archive(server.url))["a.zip"].path.read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_only_what_the_manual_folder_lacks_is_downloaded(server, fetch, tmp_path):
    (tmp_path / "manual/a.zip").write_bytes(b"repacked")
    (server.folder / "b.zip").write_bytes(CONTENT)
    sources = fetch(archive(server.url), archive(server.url, "b.zip"))
    assert [source.path.read_bytes() for source in sources.values()] == [b"repacked", CONTENT]
    assert server.requests == ["/b.zip"]


@pytest.mark.parametrize("served", [CONTENT[:-1], CONTENT[::-1]], ids=["short", "changed"])
def test_a_wrong_download_is_refused_and_not_kept(served, server, fetch, tmp_path):
    (server.folder / "a.zip").write_bytes(served)
    with pytest.raises(UserError, match="official checksum"):
        fetch(archive(server.url))
    assert not list((tmp_path / "downloads").iterdir())


def test_an_error_lists_only_the_files_still_missing(server, fetch):
    (server.folder / "a.zip").write_bytes(CONTENT)
    with pytest.raises(UserError, match="b.zip: File not found") as error:
        fetch(archive(server.url), archive(server.url, "b.zip"))
    assert "a.zip" not in str(error.value)


def test_a_silent_server_times_out(fetch, monkeypatch):
    monkeypatch.setattr(archives, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(UserError, match="timed"):
        fetch(archive(f"http://127.0.0.1:{silent.getsockname()[1]}"))


def zipped(path, names):
    with zipfile.ZipFile(path, "w") as file:
        for name in names:
            file.writestr(name, b"content")
    return archives.Source(archive("http://127.0.0.1"), path)


def test_members_are_sorted_and_filtered(tmp_path):
    source = zipped(tmp_path / "a.zip", ["d/b.png", "d\\c.png", "d/a.png", "x.txt", "d/._a.png"])
    assert [str(path) for path, _ in source.zip_members(".png")] == [
        "d/a.png",
        "d/b.png",
        "d/c.png",
    ]


@pytest.mark.parametrize("name", ["../a.png", "d/../../a.txt", "/a.png", "..\\a.png", "C:/a.png"])
def test_members_outside_the_archive_are_refused(name, tmp_path):
    with pytest.raises(UserError, match="points outside"):
        list(zipped(tmp_path / "a.zip", ["b.png", name]).zip_members(".png"))


def test_a_damaged_member_is_refused(tmp_path):
    source = zipped(tmp_path / "a.zip", ["a.png"])
    source.path.write_bytes(source.path.read_bytes().replace(b"content", b"CONTENT"))
    with pytest.raises(UserError, match="not a readable zip"):
        list(source.zip_members(".png"))

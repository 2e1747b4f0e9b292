import functools
import http.server
import socket
import threading
import types

import pytest

from tfds_builders.corrupted_glyphs import corrupted_glyphs_dataset_builder as glyphs


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    """Keeps requests for loopback addresses on this machine."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def clean_images():
    """200 handwritten-looking images, uint8 [200, 28, 28]."""
    images = glyphs.draw_alphabet(0).reshape(-1, 28, 28)
    images.flags.writeable = False
    return images


@pytest.fixture
def server(tmp_path):
    """A loopback web server: its `url`, the `folder` it serves and the `requests` it has had."""
    folder = tmp_path / "served"
    folder.mkdir()
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

        def log_message(self, *args):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        thread = threading.Thread(target=httpd.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        yield types.SimpleNamespace(url=url, folder=folder, requests=requests)
        httpd.shutdown()
        thread.join()


@pytest.fixture
def closed_url():
    """A loopback address that refuses connections: the port is ours, but nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"

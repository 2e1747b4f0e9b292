import http.server
import threading

import pytest


class BreaksOff(http.server.BaseHTTPRequestHandler):
    """Announces every file as the hub does, and hangs up before its first byte."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.send_header("ETag", '"abc"')
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()

    do_GET = do_HEAD


@pytest.fixture
def broken_hub(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), BreaksOff) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty/hub"))
        yield
        server.shutdown()


@pytest.mark.full
@pytest.mark.parametrize("offline", ["1", "0"], ids=["offline", "cut off"])
def test_a_failed_download_gets_a_short_error(offline, broken_hub, binary, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", offline)
    done = binary("train", "--backbone=resnet18", f"--workdir={tmp_path / 'run'}")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "error: Could not get timm/resnet18.a1_in1k" in done.stderr

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests import tiny
from tests.server.launch import png, serving

PUPPET_FILE = Path(__file__).with_name("puppets.py")
PUPPETS = [f"{PUPPET_FILE}:{name}" for name in ("Hold", "Block", "Crash", "Count", "Recite")]


class Album(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        status, body = {"/photo": (200, png(tiny.photo(0))), "/huge": (200, bytes(1_000_001))}.get(
            self.path, (302, b"")
        )
        self.send_response(status)
        self.send_header("Location", "/photo")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def album():
    """A host of images, which keeps the `paths` that it was asked for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Album) as host:
        host.paths, host.address = [], f"127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield host
        host.shutdown()


@pytest.fixture(scope="session")
def tiny_options(checkpoint):
    return [
        *("--model", checkpoint("idefics3"), "--device", "cpu", "--dtype", "float32", "--detail", "low"),
        *("--method", ",".join(["plain", *PUPPETS]), "--max-tokens", 12),
        *("--set", f"grounded.detector={checkpoint('OwlViT')}", "--set", f"dlc.scorer={checkpoint('Siglip')}"),
    ]


@pytest.fixture(scope="session")
def server(tiny_options, album):
    with serving(*tiny_options, "--max-body-mb", 1, "--max-megapixels", 1, "--image-host", album.address) as served:
        yield served


@pytest.fixture(scope="session")
def locked(tiny_options):
    """It needs a key, and has two places and one row."""
    with serving(*tiny_options, "--max-requests", 2, "--batch-size", 1, key="sesame") as served:
        yield served


@pytest.fixture
def gate(tmp_path):
    """The file that frees a held request. No test leaves one held."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()

"""The hub's own client, against a stand-in hub and a proxy on loopback."""

import hashlib
import http.server
import threading

import huggingface_hub
import pytest
from huggingface_hub import constants

from drjax import errors
from drjax.models import hub

OLD, NEW = "a" * 40, "b" * 40


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        revision, _, file = self.path.partition("/resolve/")[2].partition("/")
        commit = self.server.main if revision == "main" else revision
        content = self.server.files.get((commit, file), b"")
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_CONNECT(self):
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    served = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.asked, served.main, served.url = [], OLD, f"http://127.0.0.1:{served.server_port}"
    served.files = {(OLD, "half"): b"old", (NEW, "half"): b"new"}
    threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
    point_at(monkeypatch, served.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "first"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    huggingface_hub.close_session()  # A client reads the proxies when it is made.
    yield served
    huggingface_hub.close_session()
    served.shutdown()
    served.server_close()


def point_at(monkeypatch, url):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


def test_an_alternative_is_fetched_and_then_the_hub_is_left_alone(server):
    assert hub.fetch("a/b", "full", "half", remedy="").read_bytes() == b"old"
    server.asked.clear()
    assert hub.fetch("a/b", "full", "half", remedy="").read_bytes() == b"old"
    assert hub.fetch("a/b", "full", remedy="") is None
    assert not server.asked


def test_a_pinned_name_outlives_a_change_of_the_model(server, tmp_path, monkeypatch):
    name = hub.pinned("a/b", hub.fetch("a/b", "half", remedy=""))
    assert name == f"a/b@{OLD}" and hub.NAME.fullmatch(name)
    server.main = NEW
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine's"))
    assert hub.fetch("a/b", "half", remedy="").read_bytes() == b"new"
    assert hub.fetch(name, "half", remedy="").read_bytes() == b"old"


def test_a_proxys_refusal_is_one_line(server, monkeypatch):
    point_at(monkeypatch, server.url.replace("http:", "https:"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("https_proxy", server.url)
    with pytest.raises(errors.DrjaxError, match=r"cannot fetch a/b .*ProxyError.*, or go on"):
        hub.fetch("a/b", "half", remedy="go on")

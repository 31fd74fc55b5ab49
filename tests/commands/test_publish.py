"""`drjax publish` and `hf:OWNER/NAME`, with the hub's own client and a stand-in on loopback."""

import base64
import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import main, parts, records
from drjax.data import provenance
from drjax.engines import opening
from tests.models import test_hub
from tests.models.test_hub import server  # noqa: F401


class Handler(test_hub.Handler):
    """It holds one repository, and takes every file within the commit's request."""

    def do_GET(self):
        if self.path.startswith("/api/"):
            self.answer({"id": "lab/grader", "private": self.server.is_private})
        else:
            super().do_GET()

    def do_POST(self):
        body, hub = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            if hub.is_private is None:
                hub.is_private = asked.get("private") or asked.get("visibility") == "private"
            self.answer({"url": f"{hub.url}/lab/grader"})
        elif "/preupload/" in self.path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            self.answer({"files": [file | modes for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            hub.main = hashlib.sha1(body).hexdigest()
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    file = line["value"]
                    hub.files[hub.main, file["path"]] = base64.b64decode(file["content"])
            url = f"{hub.url}/lab/grader/commit/{hub.main}"
            self.answer({"commitOid": hub.main, "commitUrl": url})
        else:
            self.answer({})

    def answer(self, content):
        body = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def hub(server, monkeypatch):  # noqa: F811
    server.RequestHandlerClass, server.is_private, server.files = Handler, None, {}
    monkeypatch.setenv("HF_TOKEN", "for-the-stand-in")
    return server


def publish(hub, run, *flags):
    assert main.main(["publish", str(run), "--to=lab/grader", *flags]) == 0
    return {name: content for (commit, name), content in hub.files.items() if commit == hub.main}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_published_model_grades_alike_and_recognizes_no_photograph(hub, finished_run, data_root):
    uploaded = publish(hub, finished_run)
    assert hub.is_private and set(uploaded) == {"README.md", "model.json", "model.safetensors"}
    photographs = data_root / "rose/images"
    here, there = (
        drjax.load(name).predict(photographs) for name in (finished_run, "hf:lab/grader")
    )
    pd.testing.assert_frame_equal(here, there)

    everything = b"".join(uploaded.values())
    seen, _ = provenance.read(finished_run / "model/seen.safetensors")
    private = [row.tobytes() for row in (*seen.digests, *seen.fingerprints)]
    split = pd.read_csv(finished_run / "split.csv")
    private += [
        str(text).encode() for text in (*split["sha256"], *split["image"], data_root.parent)
    ]
    assert len(private) > 300 and not any(secret in everything for secret in private)

    card = uploaded["README.md"].decode()
    accuracy = json.loads((finished_run / "metrics.json").read_text())["targets"]["rose"][
        "accuracy"
    ]
    assert records.DISCLAIMER in card and "amber, dusk, pale" in card
    assert f"| rose, held out | 30 | {100 * accuracy:.1f} |" in card
    assert r"| train.num\_steps | 18 |" in card


def test_a_name_gives_the_latest_model_and_a_commit_its_own(hub, finished_run, tmp_path):
    publish(hub, finished_run)
    first, copy = hub.main, shutil.copytree(finished_run / "model", tmp_path / "copy")
    crops = np.zeros((1, 37, 37, 3), np.uint8)
    assert parts.grader("hf:lab/grader")(crops).shape == (1, 5)
    edit(
        copy / "model.json",
        lambda model: model["origin"].update(backbone="/home/ann/w.safetensors"),
    )
    assert b"/home/ann" not in b"".join(publish(hub, copy).values())
    names = "hf:lab/grader", f"hf:lab/grader@{first}"
    backbones = [opening.open_model(name).metadata.origin["backbone"] for name in names]
    assert backbones == ["w.safetensors", "random:tiny"]


def test_nothing_becomes_public_unless_that_is_stated(hub, finished_run, refusal):
    hub.is_private = False
    assert "is public; add --public" in refusal("publish", finished_run, "--to=lab/grader")
    assert not hub.files and publish(hub, finished_run, "--public")


def test_a_model_from_anyone_runs_no_code(finished_run, tmp_path, refusal):
    copy = shutil.copytree(finished_run / "model", tmp_path / "copy")
    (copy / "net.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    reference = {"name": f"{copy}/net.py:make", "sha256": ""}
    edit(copy / "model.json", lambda model: model.update(backbone=reference))
    assert "damaged" in refusal("export", copy, f"--out={tmp_path}/model.onnx")
    assert not (tmp_path / "ran").exists()


def test_what_drjax_did_not_publish_is_refused(hub, data_root, tmp_path, refusal):
    command = "predict", data_root / "rose/images", f"--out={tmp_path}/grades.csv"
    assert "drjax import" in refusal(*command, "--model=hf:lab/other")
    assert "hf:OWNER/NAME" in refusal(*command, "--model=hf:grader")

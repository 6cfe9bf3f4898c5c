"""The model's card, and pushing to a stand-in for the hub."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import ModelCard, constants
from support import run_rows, sets, unanswered


@pytest.fixture
def run(tmp_path, talker):
    run_rows(tmp_path, unanswered(12), *talker, "ingest.test_share=0.5", "train.epochs=2", until="evaluate")
    return tmp_path / "run"


@pytest.fixture
def hub(run, monkeypatch):
    private, files = {"lab/open": False}, {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = "/".join(self.path.partition("?")[0].split("/")[3:5])
            self.send(
                [] if "/tree/" in self.path else {"id": name, "private": private[name], "sha": "0" * 40}
            )

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.path.endswith("repos/create"):
                asked = json.loads(body)
                name = f"{asked['organization']}/{asked['name']}"
                private.setdefault(name, asked.get("private") or asked.get("visibility") == "private")
                self.send({"url": f"{address}/{'datasets/' * (asked.get('type') == 'dataset')}{name}"})
            elif "/preupload/" in self.path:
                self.send(
                    {
                        "files": [
                            own | {"uploadMode": "regular", "shouldIgnore": False}
                            for own in json.loads(body)["files"]
                        ]
                    }
                )
            elif "/commit/" in self.path:
                name = "/".join(self.path.split("/")[3:5])
                for line in (
                    own["value"] for own in map(json.loads, body.splitlines()) if own["key"] == "file"
                ):
                    files.setdefault(name, {})[line["path"]] = base64.b64decode(line["content"])
                self.send({"commitUrl": f"{address}/{name}/commit/0", "commitOid": "0" * 40})
            else:
                self.send({})

        def send(self, value):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", address := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "stand-in")
        yield private, files
        server.shutdown()


def test_the_card_says_what_made_the_model_and_keeps_its_owners_edits(run, cli):
    card = ModelCard.load(run / "model/README.md")
    assert card.data.library_name == "transformers" and str(run.parent.parent) not in card.content
    assert "train.epochs=2" in card.text and "False facts per answer" in card.text
    (run / "model/README.md").write_text(edited := card.content.replace("# A model", "# My model"))
    cli("evaluate", run, *sets("evaluate.n=2"))
    assert (run / "model/README.md").read_text() == edited


def test_what_is_pushed_is_private_unless_asked(run, hub, cli):
    private, files = hub
    cli("push", run, "--model", "lab/model", "--dataset", "lab/pairs")
    assert private == {"lab/open": False, "lab/model": True, "lab/pairs": True}
    assert files["lab/model"] == {file.name: file.read_bytes() for file in (run / "model").iterdir()}
    assert set(files["lab/pairs"]) == {
        "README.md",
        "config.json",
        "pairs/train.parquet",
        "lists/train.parquet",
    }
    assert (
        "exists and is public" in cli("push", run, "--dataset", "lab/open", code=2)
        and "lab/open" not in files
    )
    cli("push", run, "--dataset", "lab/open", "--public")
    assert "lab/open" in files

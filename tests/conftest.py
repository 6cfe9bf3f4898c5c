import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings
from support import SMOL, write_talker

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that no worker is left with a long one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        from huggingface_hub.constants import HF_HOME

        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.delenv("PREFECT_API_URL", raising=False)
        yield


@pytest.fixture
def on_onednn(monkeypatch):
    """Also on a CPU where it is not the faster library."""
    import torch

    from factloom.engines.hf import onednn

    monkeypatch.setattr(onednn, "is_faster", torch.backends.mkldnn.is_available)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of two-layer models of real architectures, with real tokenizers and random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
    grouped = shape | {"intermediate_size": 64, "num_key_value_heads": 2, "max_position_embeddings": 512}
    recipes = {
        "llama": (SMOL, grouped),
        "gpt2": ("openai-community/gpt2", shape),
        "mistral": (SMOL, grouped | {"sliding_window": 16}),
        "bloom": (SMOL, shape),
    }
    folders = {}
    for name, (source, arguments) in recipes.items():
        tokenizer = AutoTokenizer.from_pretrained(source)
        ids = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
        torch.manual_seed(0)
        folders[name] = tmp_path_factory.mktemp(name)
        AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **arguments, **ids)).save_pretrained(
            folders[name]
        )
        tokenizer.save_pretrained(folders[name])
    return folders


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    """The settings of a quick run on a model that writes sentences."""
    folder = write_talker(tmp_path_factory.mktemp("models") / "talker")
    return (
        f"model={folder}",
        "sample.engine=transformers",
        "sample.n=3",
        "sample.max_tokens=3",
        "train.learning_rate=0.05",
    )


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and give all that it printed."""
    from factloom.cli.main import run_command
    from factloom.runtime import chain

    def run(*arguments, code=0):
        capsys.readouterr()
        exit_code = run_command(list(map(str, arguments)))
        chain.listeners.clear()
        printed = capsys.readouterr()
        assert exit_code == code, printed
        return printed.out + (printed.err if code else "")

    return run


@pytest.fixture
def scripted():
    """A server for faults and protocol branches. `reply(body)` gives a text, or a status and raw bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(
                200, json.dumps({"data": [{"id": server.name, "root": server.root} | server.about]}).encode()
            )

        def do_HEAD(self):
            """As the hub refuses a file."""
            self.send_response(server.refusal[0])
            self.send_header("X-Error-Code", server.refusal[1])
            self.end_headers()

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(body)
            answer = server.reply(body)
            if not isinstance(answer, tuple):
                choice = {"message": {"content": answer}} if isinstance(answer, str) else answer
                answer = 200, json.dumps({"choices": [{"finish_reason": "stop"} | choice]}).encode()
            self.send(*answer)

        def send(self, status, content):
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("Retry-After", "0")):
                self.send_header(*header)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            pass  # A client that timed out has hung up.

    server = Server(("127.0.0.1", 0), Handler)
    server.requests, server.name, server.root, server.about = [], "scripted", "weights-1", {}
    url = f"http://127.0.0.1:{server.server_port}/v1"
    server.settings = lambda section: [f"{section}.base_url={url}", f"{section}.served_model=scripted"]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1400, "height": 1000}
        )

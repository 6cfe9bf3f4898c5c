"""Against real vLLM, which has an environment of its own: scripts/test makes it."""

import json
import os
import subprocess
from contextlib import suppress
from urllib.request import urlopen

import psutil
import pytest
from support import (
    DEMO,
    OVERLAP,
    SMOL,
    config,
    environment,
    free_port,
    run_stages,
    table,
    wait_until,
    write_lines,
)

from factloom.engines.base import Request
from factloom.engines.choose import open_engine
from factloom.engines.processes import kill, with_descendants

VENV = os.environ.get("FACTLOOM_TEST_VLLM")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not VENV, reason="FACTLOOM_TEST_VLLM names no environment"),
]
ON_CPU = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
PROMPT = [{"role": "user", "content": "Is Paris in France?"}]
LABELS = ["Yes", "No", "z"]  # The last is far outside any list of likeliest tokens.
OFFLINE = f"""
import json, multiprocessing, psutil
from factloom.engines.base import Request
from factloom.engines.choose import open_engine
from factloom.schemas.config import Config

if __name__ == "__main__":
    with open_engine(Config(), Config().sample) as engine:
        requests = [Request({PROMPT}, 12), Request([{{"role": "user", "content": "Why? " * 9000}}], 4)]
        answers = dict(engine.generate(requests + [Request({PROMPT}, 3, 1.0, seed=n) for n in range(120)]))
        scores = dict(engine.score_labels([{PROMPT}], {LABELS}))[0]
        (core,) = multiprocessing.active_children()
        psutil.Process(core.pid).suspend()  # Too slow to stop, so vLLM has to kill it.
    left = [p.name() for p in psutil.Process().children(True) if "resource_tracker" not in str(p.cmdline())]
    distinct = len({{answers[n].text for n in range(2, 122)}})
    print(json.dumps([engine.identity()["engine"], answers[0].text, scores, answers[1].reason, distinct, left]))
"""


def greedy_and_scores(*settings):
    chosen = config(*settings)
    with open_engine(chosen, chosen.sample) as engine:
        return next(engine.generate([Request(PROMPT, 12)]))[1].text, next(
            engine.score_labels([PROMPT], LABELS)
        )[1]


@pytest.fixture(scope="module")
def expected():
    text, scores = greedy_and_scores("sample.engine=transformers")
    return text, pytest.approx(scores, abs=0.01)


def test_the_offline_engine_is_the_default_agrees_with_transformers_and_leaves_no_process(tmp_path, expected):
    (tmp_path / "offline.py").write_text(OFFLINE)
    printed = subprocess.check_output(
        [f"{VENV}/bin/python", tmp_path / "offline.py"], env=environment(**ON_CPU)
    )
    name, text, scores, overlong, distinct, left = json.loads(printed.splitlines()[-1])
    assert (name, text, scores, overlong, left) == ("vllm", *expected, "prompt_too_long", [])
    assert distinct > 10


@pytest.fixture(scope="module")
def served():
    port = free_port()
    arguments = (
        f"serve {SMOL} --host 127.0.0.1 --port {port} --dtype float32 --enforce-eager --max-model-len 1024"
    )
    server = psutil.Popen([f"{VENV}/bin/vllm", *arguments.split()], env=environment(**ON_CPU))

    def ready():
        assert server.poll() is None
        with suppress(OSError):
            return urlopen(f"http://127.0.0.1:{port}/health").status == 200

    try:
        wait_until(ready, 400)
        yield f"sample.base_url=http://127.0.0.1:{port}/v1"
    finally:
        kill(with_descendants([server]))


def test_vllm_serve_agrees_with_transformers(served, expected):
    assert greedy_and_scores(served) == expected


def test_the_sample_stage_runs_on_vllm_serve(tmp_path, served):
    source = write_lines(tmp_path / "a.jsonl", [*DEMO[:2], DEMO[2] | {"question": "Why? " * 2000}])
    entries = run_stages(source, tmp_path / "run", served, OVERLAP, "sample.n=3", "sample.max_tokens=24")
    assert entries["sample"]["dropped"] == {"request_refused": 1}
    assert len(table(tmp_path / "run", "responses")) > 3

"""`factloom serve --api-url`, on a Prefect server of its own with PostgreSQL."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest
from support import (
    OVERLAP,
    command,
    environment,
    free_port,
    interruptible,
    sets,
    unanswered,
    wait_until,
    write_lines,
)

from factloom.engines.processes import kill, survivors, with_descendants

pytestmark = pytest.mark.slow
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@pytest.fixture(scope="module")
def api():
    if not INITDB:
        pytest.skip("needs PostgreSQL")
    user, database, port = "postgres" if os.geteuid() == 0 else None, free_port(), free_port()
    with TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())
        subprocess.run(
            [INITDB, folder, "-U", "prefect", "-A", "trust", "--no-sync"], user=user, cwd=folder, check=True
        )
        postgres = psutil.Popen(
            [Path(INITDB).with_name("postgres"), "-D", folder, "-k", folder, "-p", str(database), "-F"],
            user=user,
            cwd=folder,
        )
        settings = {
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://prefect@127.0.0.1:{database}/postgres",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": f"{folder}/ui",
            "PREFECT_SERVER_UI_API_URL": "/api",
        }
        server = psutil.Popen(
            [sys.executable, "-Pm", "prefect", "--no-prompt", "server", "start", "--port", str(port)],
            env=environment(**settings),
        )
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", timeout=60)

        def ready():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        try:
            wait_until(ready)
            yield client
        finally:
            kill(with_descendants([server]))
            postgres.send_signal(signal.SIGQUIT)
            postgres.wait()


@contextmanager
def serving(api, folder, *arguments):
    with (log := folder / "log").open("w") as file:
        process = psutil.Popen(
            command("serve", "a.jsonl", "--api-url", api.base_url, "--until", "rank", *arguments),
            cwd=folder,
            env=environment(),
            stdout=file,
            start_new_session=True,
            preexec_fn=interruptible,
        )
    try:
        wait_until(lambda: "Serving" in log.read_text() or process.poll() is not None)
        assert process.poll() is None
        yield process
    finally:
        kill(with_descendants([process]))


def test_edits_outlast_a_restart_a_hang_up_and_a_second_serve(api, tmp_path, scripted, page):
    def pipeline():
        return api.get("/deployments/name/factloom/pipeline").json()

    def crons():
        return sorted(own["schedule"]["cron"] for own in pipeline()["schedules"])

    released = threading.Event()
    scripted.reply = lambda body: released.wait(200) and "A river."
    write_lines(tmp_path / "a.jsonl", unanswered(1))
    settings = sets(OVERLAP, *scripted.settings("sample"))
    with serving(api, tmp_path, "--out", "one", "--cron", "0 2 1 1 *", *settings) as process:
        page.goto(str(api.base_url.join(f"/v2/deployments/deployment/{pipeline()['id']}/edit")))
        page.get_by_role("button", name="Select until").click()
        page.get_by_role("option", name="split").click()
        with page.expect_response(lambda response: response.request.method == "PATCH"):
            page.get_by_role("button", name="Save").click()
        added = [{"schedule": {"cron": "0 3 1 1 *"}, "parameters": {"until": "pair"}}]
        api.post(f"/deployments/{pipeline()['id']}/schedules", json=added).raise_for_status()
        run = api.post(f"/deployments/{pipeline()['id']}/create_flow_run", json={}).json()["id"]
        wait_until(lambda: scripted.requests)
        family = with_descendants([process])
        os.killpg(process.pid, signal.SIGHUP)
        assert not survivors(family, 90)
        assert api.get(f"/flow_runs/{run}").json()["state_type"] in ("CRASHED", "CANCELLED")
    released.set()
    with serving(api, tmp_path, "--out", "one", "--cron", "0 4 1 1 *", *settings):
        kept = pipeline()
        assert (kept["parameters"]["until"], kept["paused"], crons()) == (
            "split",
            False,
            ["0 3 1 1 *", "0 4 1 1 *"],
        )
        assert {"until": "pair"} in [own["parameters"] for own in kept["schedules"]]
        with serving(api, tmp_path, "--out", "two", *settings):
            assert (pipeline()["parameters"], len(crons())) == (kept["parameters"], 2)
            folders = {
                own["parameters"].get("out") for own in api.post("/deployments/filter", json={}).json()
            }
            assert folders == {None, str(tmp_path / "one"), str(tmp_path / "two")}

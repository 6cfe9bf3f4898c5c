"""`factloom serve`, through a browser."""

import asyncio
import json
import re
import signal

import httpx
import prefect
import prefect.settings
import psutil
import pytest
from playwright.sync_api import expect
from prefect.client.schemas.filters import LogFilter
from prefect.deployments import run_deployment
from support import (
    OVERLAP,
    answered,
    command,
    environment,
    factloom,
    free_port,
    interruptible,
    run_rows,
    sets,
    stored,
    table,
    unanswered,
    wait_until,
    write_lines,
)

from factloom.engines.processes import kill, survivors
from factloom.flows.server import patient

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory, tiny):
    folder, port = tmp_path_factory.mktemp("served"), free_port()
    rows = answered(3)
    rows[0]["question"] = "What is <img src=x> ![a](b.png)?"
    write_lines(folder / "a.jsonl", rows)
    (folder / "tasks.py").write_text("raise SystemExit('this belongs to the user')")
    (folder / "a.toml").write_text("[rank]\nsize = 2")
    settings = sets(OVERLAP, "ingest.test_share=0", f"model={tiny['llama']}")
    arguments = command(
        "serve",
        "a.jsonl",
        "--out",
        "nightly",
        "--port",
        port,
        "--cron",
        "* * * * *",
        "--config",
        "a.toml",
        *settings,
    )
    with (folder / "log").open("w") as log:
        server = psutil.Popen(
            arguments,
            cwd=folder,
            env=environment(XDG_DATA_HOME=str(folder)),
            stdout=log,
            stderr=log,
            preexec_fn=interruptible,
        )
    try:
        wait_until(lambda: "Serving" in (folder / "log").read_text() or server.poll() is not None)
        assert server.poll() is None, (folder / "log").read_text()
        yield folder, f"http://127.0.0.1:{port}", (folder / "factloom" / "password").read_text().strip()
    finally:
        children = server.children(recursive=True)
        server.send_signal(signal.SIGINT)
        alive = survivors([server, *children], 60)
        kill(alive)
    assert not alive


def test_the_server_is_closed_to_strangers(served):
    folder, url, password = served
    signed_in = tuple(password.split(":"))
    assert (folder / "factloom" / "password").stat().st_mode & 0o077 == 0
    assert httpx.get(f"{url}/api/admin/version").status_code == 401
    assert httpx.post(f"{url}/api/flows/", json={"name": "x"}, auth=signed_in).status_code == 403
    answer = httpx.get(
        f"{url}/api/admin/version", auth=signed_in, headers={"Origin": "http://elsewhere.test"}
    )
    assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (200, None)
    listening = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN"]
    assert [address.ip for address in listening if url.endswith(f":{address.port}")] == ["127.0.0.1"]


def submit(page):
    with page.expect_response(re.compile("create_flow_run")) as created:
        page.get_by_role("button", name="Submit").click()
    assert created.value.status == 201, created.value.text()
    return created.value


def open_pipeline(page, url, password):
    page.set_default_timeout(120_000)
    page.goto(url)
    page.fill("input", password)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Deployments").first.click()
    page.get_by_role("link", name="pipeline", exact=True).click()


def test_a_write_that_the_database_refuses_is_tried_again():
    bodies = []

    async def busy(scope, receive, send):
        bodies.append((await receive())["body"])
        await send({"type": "http.response.start", "status": 503 if len(bodies) < 3 else 201})
        await send({"type": "http.response.body"})

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(patient(busy))) as client:
            return await client.post("http://server/api/flows/", content=b"form")

    assert (asyncio.run(post()).status_code, bodies) == (201, [b"form"] * 3)


def test_a_run_starts_from_the_form_and_shows_its_artifacts(served, page):
    folder, url, password = served
    open_pipeline(page, url, password)
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    page.get_by_role("textbox", name="out", exact=True).fill(f"{folder}/by-hand\n")
    page.get_by_role("button", name="Select until").click()
    page.get_by_role("option", name="rank").click()
    page.get_by_role("textbox", name="config_file").fill("")
    created = submit(page)
    wait_until((folder / "by-hand" / "lists" / "part-0.parquet").exists)
    page.goto(f"{url}/v2/runs/flow-run/{created.json()['id']}")
    expect(page.get_by_text("Completed").first).to_be_visible(timeout=240_000)
    assert len(table(folder / "by-hand", "pairs")) == 3
    assert not (folder / "by-hand" / "model").exists() and "rank" not in stored(folder / "by-hand")["config"]
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("factloom-pair").first.click()
    expect(page.get_by_text("What is <img src=x> ![a](b.png)?").first).to_be_visible(timeout=60_000)


def test_the_schedule_fires(served):
    nightly = served[0] / "nightly"
    wait_until((nightly / "report.html").exists)
    assert json.loads((nightly / "run.json").read_text())["stages"]["train"]["counts"]["computed"] == 3


def test_nested_runs_are_subflows_with_logs_and_a_failed_form_stores_nothing(served, tmp_path, talker):
    _, url, password = served
    run_rows(tmp_path, unanswered(12), *talker, "ingest.test_share=0.5")
    run, attached = tmp_path / "run", {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_AUTH_STRING": password}
    done = factloom("compare", run, "{a}: train.objective=dpo", env=attached)
    assert "INFO" not in done.stderr
    settings = {
        prefect.settings.PREFECT_API_URL: f"{url}/api",
        prefect.settings.PREFECT_API_AUTH_STRING: password,
    }
    with prefect.settings.temporary_settings(settings), prefect.get_client(sync_client=True) as client:
        flows = {own.name: own for own in client.read_flow_runs()}
        after, trial = flows["evaluation: after"], flows["{a}, seed 0"]
        parent = client.read_task_run(after.parent_task_run_id)
        assert (parent.flow_run_id, after.state_name) == (trial.id, "Completed")
        logs = [log.message for log in client.read_logs(LogFilter(flow_run_id={"any_": [after.id]}))]
        assert any(re.match(r"sample: \d+ responses \(", message) for message in logs)
        config = stored(run)["config"]
        form = {"run_folder": str(run), "settings": ["model=/no/such/model"]}
        failed = run_deployment("factloom-train/train", parameters=form, poll_interval=1)
        assert failed.state_name == "Failed" and "no model folder" in failed.state.message
        logs = wait_until(
            lambda: client.read_logs(LogFilter(flow_run_id={"any_": [failed.id]}, level={"ge_": 40}))
        )
        assert not any("Traceback" in log.message for log in logs)
    assert stored(run)["config"] == config

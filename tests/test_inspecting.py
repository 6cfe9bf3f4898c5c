import json

import pytest
from support import FALSE, OVERLAP, TRUE, answered, config, run_rows, sets, table, write_lines

from factloom.runtime.status import this_process
from factloom.store.run import Run

MARKUP = "Look 😀 <img src=x onerror=document.title=1></script> [bold]at[/bold] ![a](b.png) \x1b[31m``` this."


@pytest.fixture
def run(tmp_path):
    rows = answered(25)
    rows[0]["responses"] = [TRUE[0], f"{MARKUP} Penguins rule."]
    run_rows(tmp_path, rows)
    return tmp_path / "run"


def states(cli, run):
    return {
        name: stage["state"] for name, stage in json.loads(cli("inspect", run, "--json"))["stages"].items()
    }


def test_stages_are_done_stale_missing_or_running(cli, run):
    assert [states(cli, run)[name] for name in ("pair", "train")] == ["done", "missing"]
    cli("rank", run, *sets("annotate.threshold=0.2"))
    assert [states(cli, run)[name] for name in ("split", "annotate", "pair")] == ["done", "stale", "stale"]
    write_lines(run.parent / "input.jsonl", answered(2))
    assert states(cli, run)["split"] == "stale"
    with Run(run).locked():
        Run(run).remember(running={"stage": "train", **this_process()})
        assert states(cli, run)["train"] == "running"
    Run(run).remember(running={"stage": "train", **this_process(), "started": 0})
    assert states(cli, run)["train"] == "missing"


def test_tables_and_sql(cli, run):
    assert len(json.loads(cli("inspect", run, "pairs", "--json"))) == 25
    assert "The first 2 rows" in cli("inspect", run, "pairs", "--limit", 2)
    query = (
        "SELECT count(*) AS n FROM sentences JOIN annotations USING (sentence_id) WHERE text LIKE 'Salmon%'"
    )
    assert json.loads(cli("inspect", run, "--sql", query, "--json")) == [{"n": 24}]
    assert "This run's tables are: questions" in cli("inspect", run, "--sql", "FROM nothing", code=2)
    assert "not a run folder" in cli("inspect", run.parent, code=2)


def test_a_questions_trail_shows_model_text_as_text(cli, run):
    shown = cli("inspect", run, "--question", "tessel 0")
    assert f"✓ {TRUE[0]}" in shown
    assert "Response 1 over response 2" in shown
    assert "[bold]at[/bold]" in shown
    assert "\x1b" not in shown
    assert "25 questions match" in cli("inspect", run, "--question", "river", code=2)


def test_a_dry_run_counts_the_new_work_and_changes_nothing(tmp_path, cli, scripted):
    scripted.reply = lambda body: f"{TRUE[0]} It has {body['seed']} bridges."
    rows = [{name: row[name] for name in ("topic", "question", "reference")} for row in answered(5)]
    arguments = ("run", tmp_path / "input.jsonl", "--out", tmp_path / "run", "--dry-run", "--until", "rank")
    write_lines(tmp_path / "input.jsonl", rows)
    assert "30 responses to compute, 0 reused" in cli(
        *arguments, *sets(OVERLAP, *scripted.settings("sample"))
    )
    assert not (tmp_path / "run").exists()
    run_rows(tmp_path, rows[:3], *scripted.settings("sample"))
    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "run").rglob("*")}
    assert cli(*arguments).count("up to date") == 7
    assert "21 sentences to compute" in cli(*arguments, *sets("annotate.options.tolerance=0.1"))
    write_lines(tmp_path / "input.jsonl", rows)
    shown = cli(*arguments)
    assert "12 responses to compute, 18 reused" in shown
    assert "about 24 sentences" in shown
    assert before == {file: file.stat().st_mtime_ns for file in (tmp_path / "run").rglob("*")}
    assert len(scripted.requests) == 18


def test_the_report_is_offline_searchable_and_shows_model_text_as_text(cli, run, page):
    from playwright.sync_api import expect

    cli("report", run)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run / "report.html").as_uri())
    expect(page.locator("article")).to_have_count(20)
    expect(page.locator("figure svg")).to_have_count(3)
    page.get_by_text("Show more").click()
    expect(page.locator("article")).to_have_count(25)
    page.fill("#search", "ONERROR")
    expect(page.locator("article")).to_have_count(1)
    assert page.locator("article p").nth(1).text_content() == f"{MARKUP} Penguins rule."
    assert page.locator("article .unverifiable").last.text_content() == "Penguins rule."
    page.locator("article .supported").click()
    expect(page.locator("q")).to_contain_text("supported, p(hallucination) 0")
    assert (page.title(), page.locator("img").count(), len(requests)) == ("run · factloom", 0, 1)


def test_markdown_keeps_foreign_text_inside_code():
    from markdown_it import MarkdownIt

    from factloom.reports import markdown

    text = (
        markdown.block(f"{MARKUP}\n```\n{MARKUP}")
        + "\n\n"
        + markdown.table(["a"], [[markdown.code(f"|{MARKUP}")]])
    )
    assert "<img" not in MarkdownIt("commonmark").enable("table").render(text)


@pytest.mark.parametrize(("spans", "counted"), [("sentences", f" {FALSE[0]}"), ("words", " harbour")])
def test_wrong_words_reach_the_table_the_page_and_the_mask(tmp_path, cli, page, tiny, spans, counted):
    from factloom.engines.chat import ChatFormat
    from factloom.engines.checkpoint import find_checkpoint
    from factloom.training.examples import AS_REJECTED, build_examples

    text = f"{TRUE[0]} {FALSE[0]}"
    run_rows(
        tmp_path,
        [answered(1)[0] | {"responses": [" ".join(TRUE), text]}],
        "annotate.annotator=marking:Marking",
        f"pair.spans={spans}",
    )
    run, chosen = tmp_path / "run", config()
    assert [
        text[word["start"] : word["end"]] for row in table(run, "annotations") for word in row["wrong_words"]
    ] == ["harbour"]
    chat = ChatFormat(find_checkpoint(str(tiny["llama"])), chosen)
    rejected = build_examples(table(run, "pairs"), chat, chosen.train, print)[0].responses[1]
    assert chat.decode(rejected.tokens[rejected.counted[:, AS_REJECTED]]) == counted
    assert FALSE[0] in cli("inspect", run, "--question", "Tessel 0")
    cli("report", run)
    page.goto((run / "report.html").as_uri())
    assert page.locator("article .unverifiable mark").text_content() == "harbour"
    assert page.locator("article p").nth(1).text_content() == text

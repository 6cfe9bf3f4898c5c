import re
import runpy
import shlex
import shutil

import pytest
import typer
from support import PROJECT, run_stages, table

from factloom.cli.main import app
from factloom.schemas.settings import load_config

PAGES = ["README.md", "CHANGELOG.md", *(f"docs/{page.name}" for page in sorted(PROJECT.glob("docs/*.md")))]


def test_the_settings_page_is_current():
    page = runpy.run_path(str(PROJECT / "scripts/settings_page.py"))["page"]()
    assert (PROJECT / "docs/settings.md").read_text() == page + "\n"


@pytest.mark.parametrize("file", sorted(PROJECT.glob("examples/*.toml")), ids=lambda file: file.name)
def test_example_configs_load(file):
    assert load_config(None, file).model_fields_set


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (PROJECT / page).read_text())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", (PROJECT / page).read_text()):
        target = (PROJECT / page).parent / path if path else PROJECT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


def test_the_configs_and_rows_that_pages_show_are_accepted(tmp_path):
    configs = [own for page in PAGES for own in blocks(page, "toml")]
    rows = [own for page in PAGES for own in blocks(page, "json")]
    assert configs and rows
    for text in configs:
        (tmp_path / "config.toml").write_text(text)
        assert load_config(None, tmp_path / "config.toml").model_fields_set
    for number, text in enumerate(rows):
        (tmp_path / "rows.jsonl").write_text(text)
        run_stages(tmp_path / "rows.jsonl", tmp_path / str(number), until="ingest")
        assert len(table(tmp_path / str(number), "questions")) == len(text.splitlines())


def test_the_commands_that_pages_show_exist_with_their_options():
    commands = typer.main.get_command(app).commands
    texts = ((PROJECT / page).read_text() for page in PAGES)
    shown = [own for text in texts for own in re.findall(r"(?m)(?:^|`)factloom ([a-z]+)([^`\n]*)", text)]
    for name, rest in (own for own in shown if "--" in own[1]):
        options = {option for own in commands[name].params for option in own.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options, (name, rest)


@pytest.mark.slow
def test_the_guide_for_chat_logs_runs(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chats.jsonl").write_text(*blocks("docs/chats.md", "json"))
    (tmp_path / "config.toml").write_text(blocks("docs/chats.md", "toml")[0] + "n = 2\nmax_tokens = 16\n")
    for line in "".join(blocks("docs/chats.md", "sh")).splitlines():
        cli(*shlex.split(line)[1:])
    assert (tmp_path / "runs/chats/model/config.json").exists() and (
        tmp_path / "runs/chats/report.html"
    ).exists()


@pytest.mark.slow
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/python.md", "python")), {})
    assert table(tmp_path / "runs/python", "pairs")


@pytest.mark.slow
def test_the_notebook_goes_from_documents_to_a_model_and_a_report(tmp_path):
    import nbclient
    import nbformat

    # Each page costs half a minute.
    shutil.copytree(
        PROJECT / "examples/documents", tmp_path / "documents", ignore=shutil.ignore_patterns("*.txt", "*.md")
    )
    notebook = nbclient.execute(nbformat.read(PROJECT / "examples/documents.ipynb", 4), cwd=str(tmp_path))
    shown = [
        own["data"]["text/html"]
        for cell in notebook.cells
        for own in cell.get("outputs", [])
        if "data" in own
    ]
    assert "Larkfield" in shown[1] and "<u>90" in shown[2]
    assert (tmp_path / "runs/documents/model/config.json").exists() and (
        tmp_path / "runs/documents/report.html"
    ).exists()

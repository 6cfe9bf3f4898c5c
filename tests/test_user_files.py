"""No command replaces or deletes a file that factloom did not write."""

import pytest
from support import answered, run_rows, sets, write_lines


@pytest.fixture
def run(tmp_path, talker):
    run_rows(tmp_path, answered(12), *talker, "ingest.test_share=0.5", until="evaluate")
    return tmp_path / "run"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '{table}'",
        "select 1; COPY pairs TO '{mine}'",
        "explain analyze copy (select 1) to '{mine}'",
        "export database '{folder}'",
        "attach '{folder}/new.db'",
        "from enable_logging(storage = 'file', storage_path = '{mine}')",
    ],
)
def test_a_query_writes_nothing(tmp_path, cli, query):
    run_rows(tmp_path, answered(2))
    (tmp_path / "mine.csv").write_text("mine")
    before, table = contents(tmp_path), tmp_path / "run/pairs/part-0.parquet"
    sql = query.format(table=table, mine=tmp_path / "mine.csv", folder=tmp_path)
    assert "only read" in cli("inspect", tmp_path / "run", "--sql", sql, code=2)
    assert contents(tmp_path) == before


def test_prune_deletes_only_what_factloom_wrote(run, cli):
    first = (run / "model").resolve().parent
    cli("train", run, *sets("train.objective=dpo"))
    second = (run / "model").resolve().parent
    cli("train", run, *sets("train.objective=ipo"))
    (run / "models/mine/model").mkdir(parents=True)
    mine = [
        run / "models/mine/model/config.json",
        second / "model/q4.gguf",
        run / ".thesis.draft",
        run / "cache/sample/mine.parquet",
    ]
    for file in mine:
        file.write_text("mine")
    shown = cli("prune", run)
    assert "Deleted 1 " in shown
    assert "did not write q4.gguf" in shown
    assert not first.exists()
    cli("sample", run, *sets("sample.n=2"))
    assert [file.read_text() for file in mine] == ["mine"] * 4


def test_a_file_in_the_place_of_the_link_is_moved_aside(run, cli):
    (run / "model").unlink()
    (run / "model").write_text("mine")
    cli("train", run, *sets("train.objective=dpo"))
    assert [file.read_text() for file in run.glob("models/copy-*")] == ["mine"]


def test_an_export_does_not_replace_a_file_that_was_edited(tmp_path, run, cli):
    arguments = ("export", run, "--format", "hub", "--out", tmp_path / "hub")
    cli(*arguments)
    cli("pair", run, *sets("pair.strategy=all"))
    cli(*arguments)
    (tmp_path / "hub/README.md").write_text("mine")
    before = contents(tmp_path / "hub")
    assert "README.md is not as factloom wrote it" in cli(*arguments, code=2)
    assert contents(tmp_path / "hub") == before


def test_audit_does_not_take_any_file_with_a_slope_for_a_calibration(tmp_path, cli):
    labelled = write_lines(
        tmp_path / "a.jsonl",
        [{"question": "Q?", "reference": "A b.", "response": "A b.", "hallucinated_spans": []}],
    )
    (tmp_path / "hill.json").write_text('{"slope": 3}')
    assert "is not a calibration" in cli("audit", labelled, "--fit", tmp_path / "hill.json", code=2)

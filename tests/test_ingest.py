import json
import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import OVERLAP, run_rows, run_stages, table, write_lines

from factloom.schemas.errors import InputError

ROWS = [
    {
        "topic": "1984",
        "question": "Who wrote it, and when?",
        "reference": "Orwell wrote it.\nIt came out in 1949.",
    },
    {"topic": "Zoë", "question": "Who is Zoë?", "reference": "Zoë is a pilot."},
]
CSV = 'topic,question,reference\n1984,"Who wrote it, and when?","Orwell wrote it.\nIt came out in 1949."\nZoë,Who is Zoë?,Zoë is a pilot.\n'  # noqa: E501
SAVED = {
    "array.json": json.dumps(ROWS, indent=2),
    "numeric.jsonl": "\ufeff"
    + "\r\n\r\n".join(map(json.dumps, [ROWS[0] | {"topic": 1984}, ROWS[1], ROWS[1]])),
    "clean.csv": CSV,
    "spelling.csv": CSV.replace("ë", "e\u0308").replace("a pilot", "a\xa0pilot"),
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n") + ",,\r\n",
    "semicolons.csv": CSV.replace(",", ";").replace("it; and", "it, and"),
    "tabs.tsv": CSV.replace(",", "\t").replace("it\t and", "it, and"),
    "title.csv": "My questions\n\n" + CSV.replace("topic,question,reference", " Topic ,QUESTION, Reference"),
}


def ingested(source, *settings):
    out = source.parent / f"run-{source.name}"
    run_stages(source, out, *settings, until="ingest")
    return table(out, "questions"), table(out, "documents")


@pytest.mark.parametrize("name", [*SAVED, "table.parquet", "book.xlsx"])
def test_files_as_people_save_them_equal_a_clean_one(tmp_path, name):
    if name in SAVED:
        (tmp_path / name).write_bytes(SAVED[name].encode())
    elif name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    else:
        from openpyxl import Workbook

        book = Workbook()
        for cells in (
            ["Questions"],
            [],
            list(ROWS[0]),
            (ROWS[0] | {"topic": 1984}).values(),
            ROWS[1].values(),
        ):
            book.active.append(list(cells))
        book.save(tmp_path / name)
    assert ingested(tmp_path / name) == ingested(write_lines(tmp_path / "clean.jsonl", ROWS))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"question": "q", "reference": "r"}\n{"question": ', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", b'{"prompt": "q"}', "no column 'question'. It has: prompt"),
        ("a.jsonl", b'{"question": "q"}', "no reference"),
        (
            "a.jsonl",
            b'{"question": "q", "responses": ["a"], "scores": [1, 2]}',
            "line 1: it has 2 scores for 1",
        ),
        ("a.jsonl", json.dumps({"question": "q", "reference": "x" * 5_000_001}).encode(), "at most 5000000"),
        ("a.jsonl", b"", "no rows"),
        ("a.csv", b"question,reference\nq,one, two\n", "row 2: 3 cells"),
        ("a.csv", "question,reference\nqué,r\n".encode("cp1252"), "not UTF-8"),
        ("a.parquet", b"nonsense", "Cannot read"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused_before_a_run_is_made(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        ingested(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_columns_can_be_mapped(tmp_path):
    source = write_lines(tmp_path / "a.jsonl", [{"Ask": "Why?", "wiki text": ["One.", "Two."]}])
    questions, documents = ingested(
        source, "ingest.columns.question=ask", "ingest.columns.reference=Wiki Text"
    )
    assert (questions[0]["question"], documents[0]["text"]) == ("Why?", "One.\n\nTwo.")


def test_a_hub_dataset_is_read_through_datasets(tmp_path, monkeypatch):
    import datasets

    def load(name, config, split):
        assert (name, config, split) == ("someone/questions", "en", "dev")
        return datasets.Dataset.from_list(ROWS)

    monkeypatch.setattr(datasets, "load_dataset", load)
    run_stages("someone/questions", tmp_path, "ingest.hub_config=en", "ingest.hub_split=dev", until="ingest")
    assert [row["topic"] for row in table(tmp_path, "questions")] == ["1984", "Zoë"]


def test_rows_that_share_a_question_are_one_question(tmp_path):
    run_rows(tmp_path, [ROWS[0] | {"response": text} for text in ("Orwell wrote it.", "Huxley did.")])
    assert len(table(tmp_path / "run", "questions")) == 1
    assert len(table(tmp_path / "run", "responses")) == 2


DOCUMENTS = {
    "Ada Lovelace": "Ada wrote programs.",
    "Nile": "The Nile floods yearly.",
    "长城": "长城是古代的军事工程。",
}


@pytest.fixture(params=["jsonl", "parquet", "folder", "sqlite"])
def corpus(request, tmp_path):
    rows = [{"title": title, "text": text} for title, text in DOCUMENTS.items()]
    path = tmp_path / f"corpus.{request.param}"
    if request.param == "jsonl":
        write_lines(path, rows)
    elif request.param == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif request.param == "folder":
        (path / "more").mkdir(parents=True)
        for (title, text), ending in zip(DOCUMENTS.items(), ("md", "txt", "md"), strict=True):
            (path / "more" / f"{title.replace(' ', '_')}.{ending}").write_text(text)
    else:
        with sqlite3.connect(path) as database:
            database.execute("CREATE TABLE documents (title PRIMARY KEY, text)")
            for title, text in DOCUMENTS.items():
                passages = f"{text[:2]}####SPECIAL####SEPARATOR####{text[2:]}"
                database.execute("INSERT INTO documents VALUES (?, ?)", (title, f"<s>{passages}</s>"))
    return path


def test_references_come_from_a_corpus_by_topic_or_by_search(tmp_path, corpus):
    rows = [
        {"topic": "Ada Lovelace", "question": "Who was she?"},
        {"question": 'Which river is "flooding" (NOT near*)?'},
        {"question": "什么是长城？"},
        {"topic": "Atlantis", "question": "Where is it?"},
    ]
    source = write_lines(tmp_path / "a.jsonl", rows)
    _, documents = ingested(source, f"ingest.corpus={corpus}", "ingest.search_results=1", OVERLAP)
    assert [row["text"] for row in documents] == list(DOCUMENTS.values())
    assert [row["reason"] for row in table(tmp_path / "run-a.jsonl", "dropped")] == ["not_in_corpus"]


def test_a_corpus_is_indexed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    from factloom.store.corpus import Corpus

    path = write_lines(tmp_path / "corpus.jsonl", [{"title": "Nile", "text": "Long."}])
    assert Corpus(str(path)).by_topic("nile") == "Long."
    with monkeypatch.context() as patch:
        patch.delattr(Corpus, "_build")
        assert Corpus(str(path)).by_topic("NILE") == "Long."
    write_lines(path, [{"title": "Nile", "text": "Very long."}])
    assert Corpus(str(path)).by_topic("Nile") == "Very long."

import gzip
import json
import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import OVERLAP, run_rows, run_stages, table, write_lines

from factloom.schemas.errors import InputError
from factloom.store.decoding import read_text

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
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}),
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
        book.active.append(["Question"])
        book.active.append(["That column holds what is asked."])
        book.active = book.create_sheet("Data")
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
        ("a.csv", b'question,response,score\nq,r,"1,234"\n', "decimals or thousands"),
        ("a.parquet", b"nonsense", "Cannot read"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused_before_a_run_is_made(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        ingested(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_equal_utf_8(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(CSV.encode(encoding))
    assert ingested(tmp_path / "a.csv") == ingested(write_lines(tmp_path / "clean.jsonl", ROWS))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff\0"), min_size=1))
def test_utf_8_is_never_read_as_anything_else(tmp_path_factory, text):
    (file := tmp_path_factory.getbasetemp() / "a.txt").write_bytes(f"question\n{text}".encode())
    assert read_text(file) == f"question\n{text}"


@pytest.mark.parametrize("pattern", ["shards", "shards/*.gz"])
def test_compressed_shards_equal_one_file_and_a_new_shard_is_seen(tmp_path, pattern):
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/README.md").write_text("Our questions.")
    for number, row in enumerate(ROWS):
        (tmp_path / f"shards/{number}.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
        run_stages(tmp_path / pattern, tmp_path / "run", until="ingest")
    assert table(tmp_path / "run", "questions") == ingested(write_lines(tmp_path / "clean.jsonl", ROWS))[0]


def test_a_tab_separated_cell_may_start_with_a_quote(tmp_path):
    (tmp_path / "a.tsv").write_text(
        'question\treference\n"Dune" is by whom?\t"Herbert\nWho?\t"A ""pilot"""\n'
    )
    questions, documents = ingested(tmp_path / "a.tsv")
    assert (questions[0]["question"], [row["text"] for row in documents]) == (
        '"Dune" is by whom?',
        ['"Herbert', 'A "pilot"'],
    )


def test_one_score_a_row_with_a_decimal_comma(tmp_path):
    (tmp_path / "a.csv").write_text("question;response;score\nWhy?;So.;0,75\nWhy?;No.;0,5\n")
    run_stages(tmp_path / "a.csv", tmp_path / "run", "ingest.test_share=0")
    assert [(row["chosen_score"], row["rejected_score"]) for row in table(tmp_path / "run", "pairs")] == [
        (0.75, 0.5)
    ]


def test_an_empty_response_is_dropped_and_not_replaced_by_a_sample(tmp_path):
    entries = run_rows(tmp_path, [ROWS[0] | {"response": "Orwell wrote it."}, ROWS[1] | {"response": ""}])
    assert (entries["sample"]["counts"]["computed"], entries["split"]["dropped"]) == (
        0,
        {"empty_response": 1},
    )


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

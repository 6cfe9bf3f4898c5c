"""From a folder of documents to questions."""

import re

import pytest
from support import OVERLAP, run_stages, table

from factloom.schemas.errors import InputError
from factloom.store.corpus import Corpus
from factloom.store.documents.reading import read_document
from factloom.text import questions
from factloom.text.chunks import chunks

PROSE = "The Kestrel kettle was designed by Zoë Lind in 2019, and it is made in a small factory in the town of Porto."
CELLS = [["Model", "Volume"], ["Kestrel Mini", "0.8 litres"]]
MARKDOWN = f"# Kestrel kettle\n\n## History\n\n{PROSE}\n\n| Model | Volume |\n| --- | --- |\n| Kestrel Mini | 0.8 litres |"
HTML = f"""<html><head><title>Shop</title><script>var a = "Hidden";</script></head><body><nav><a href="/">Home</a></nav>
<h1>Kestrel kettle</h1><h2>History</h2><p>{PROSE.replace("Porto", '<a href="/p">Porto</a>')}</p>
<table><tr><td>Model</td><td>Volume</td></tr><tr><td>Kestrel Mini</td><td>0.8 litres</td></tr></table>
<footer>Imprint</footer></body></html>"""


def write_docx(file):
    import docx

    document = docx.Document()
    document.add_heading("Kestrel kettle", 0)
    document.add_heading("History", 2)
    document.add_paragraph(PROSE)
    for row, cells in zip(document.add_table(2, 2).rows, CELLS, strict=True):
        for cell, text in zip(row.cells, cells, strict=True):
            cell.text = text
    document.save(file)


def write_pdf(file):
    from fpdf import FPDF

    pdf = FPDF()
    pdf.add_page()
    for size, text in ((20, "Kestrel kettle"), (16, "History"), (13, PROSE)):
        pdf.set_font("Helvetica", size=size)
        pdf.multi_cell(0, text=text, new_x="LMARGIN")
        pdf.ln(6)
    with pdf.table(CELLS):
        pdf.text(100, 290, "1")
    pdf.output(file)


WRITERS = {
    "a.md": lambda file: file.write_text(
        f"---\nlayout: page\n---\n{MARKDOWN}".replace("Porto", "[Porto](p.md)")
    ),
    "a.txt": lambda file: file.write_bytes(MARKDOWN.replace("\n", "\r\n").encode("cp1252")),
    "a.html": lambda file: file.write_text(HTML),
    "a.docx": write_docx,
    "a.pdf": write_pdf,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_keeps_its_title_headings_and_table_and_nothing_else(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read_document(tmp_path / name) == ("Kestrel kettle", MARKDOWN)
    assert Corpus(str(tmp_path)).search(["Porto"], 1) == [MARKDOWN]


def test_a_page_without_a_head_does_not_say_its_title_twice(tmp_path):
    (tmp_path / "a.html").write_text(f"<!doctype html><title>Kettles</title><p>{PROSE}")
    assert read_document(tmp_path / "a.html") == ("Kettles", PROSE)


def test_a_long_table_is_cut_between_rows_under_its_header():
    rows = [f"| Kettle {n} | {n} litres |" for n in range(100)]
    found = list(chunks("Kettles", "\n".join(["## Sizes", "| Model | Volume |", "| --- | --- |", *rows])))
    assert len(found) > 1 and all(own.text.startswith("Kettles > Sizes\n| Model | Volume |") for own in found)
    assert [row for own in found for row in own.body.splitlines()[2:]] == rows


@pytest.mark.parametrize(
    ("question", "alone"),
    [
        ("Who designed the Kestrel kettle?", True),
        ("When was it designed by Zoë Lind?", False),
        ("Who designed the kettle mentioned in the passage?", False),
        ("Where is the small factory located?", False),
        ("Who designed the Kestrel kettle, and when?", False),
    ],
)
def test_a_question_stands_alone(question, alone):
    assert questions.stands_alone(question, "Kestrel kettle") == alone


def test_a_question_with_an_invented_premise_or_its_own_answer_is_unsound():
    assert questions.rests_on("Who designed the Kestrel kettle?", "Zoë Lind", PROSE)
    assert not questions.rests_on("Who sold the Kestrel kettle to Japan?", "Zoë Lind", PROSE)
    assert not questions.rests_on(
        "Who designed the Kestrel kettle made in a small Lisbon factory?", "Zoë Lind", PROSE
    )
    assert not questions.rests_on("Who designed the Kestrel kettle?", "Acme", PROSE, "Acme")
    assert not questions.rests_on("Which kettle did Zoë Lind design?", "Zoë Lind", PROSE)


def test_near_duplicates_go_and_like_questions_on_other_things_stay():
    asked = [
        ("Who designed the Kestrel kettle?", "Lind"),
        ("By whom was the Kestrel kettle first designed?", "Lind"),
    ]
    assert list(questions.distinct([*asked, ("Who designed the Heron kettle?", "Moser")])) == [
        True,
        False,
        True,
    ]


@pytest.fixture
def folder(tmp_path, scripted):
    def reply(body):
        thing, person = re.search(
            r"Fact: The (.+) was designed by (.+) in", body["messages"][-1]["content"]
        ).groups()
        return f"Question: Who designed the {thing}?\nAnswer: {person}"

    scripted.reply = reply
    (folder := tmp_path / "documents").mkdir()
    for bird, person in zip(
        ("Kestrel", "Heron", "Osprey", "Finch", "Wren", "Crane"),
        ("Ada Lind", "Karl Moser", "Eva Roth", "Tom Hale", "Ida Berg", "Max Holt"),
        strict=True,
    ):
        (folder / f"{bird}.md").write_text(
            f"# {bird} kettle\n\nThe {bird} kettle was designed by {person} in 2019."
        )
    return folder


def test_questions_get_retrieved_passages_and_a_changed_document_redoes_only_its_own(folder, scripted):
    (folder / "broken.pdf").write_text("nonsense")
    (folder / "logo.png").write_bytes(b"")
    settings = (
        OVERLAP,
        *scripted.settings("ingest.writer"),
        "ingest.unanswerable=1",
        "ingest.search_results=2",
    )
    run_stages(folder, run := folder / "run", *settings, "ingest.test_share=0.5", until="ingest")
    assert [(row["id"], row["reason"]) for row in table(run, "dropped")] == [
        ("broken.pdf", "unreadable_file"),
        ("logo.png", "not_a_document"),
    ]
    rows, texts = (
        table(run, "questions"),
        {row["document_id"]: row["text"] for row in table(run, "documents")},
    )
    written = {row["question"]: row for row in rows if row["origin"] == "written"}
    assert len(written) == 6 < len(rows) and written["Who designed the Wren kettle?"]["id"] == "Wren.md"
    for row in rows:
        (answer,) = written[row["question"]]["answers"]
        assert (answer in row["prompt"][0]["content"]) == bool(row["answers"])
        assert all(
            own["anchor"] not in texts[row["document_id"]] for own in rows if own["split"] != row["split"]
        )
    scripted.requests.clear()
    assert run_stages(folder, run, until="ingest")["ingest"]["reused"]
    (folder / "Wren.md").write_text("# Wren kettle\n\nThe Wren kettle was designed by Una Frost in 2020.")
    run_stages(folder, run, until="ingest")
    assert {"Una Frost" in str(body) for body in scripted.requests} == {True}
    assert ["Una Frost"] in [row["answers"] for row in table(run, "questions")]


def test_a_folder_that_gives_no_question_says_so(folder, scripted, tmp_path):
    scripted.reply = lambda body: "What is it?"
    with pytest.raises(InputError, match="No sound question could be written from the 6 passages"):
        run_stages(folder, tmp_path / "run", *scripted.settings("ingest.writer"), until="ingest")

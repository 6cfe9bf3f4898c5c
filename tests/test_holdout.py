"""Held-out text never reaches training."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TRUE, answered, run_rows, sets, stored, table, unanswered, write_lines

from factloom.tasks.ingest.holdout import place, split_of
from factloom.tasks.ingest.reading import Question


def sides(rows, share=0.5):
    questions = {
        str(n): Question(topic, f"Question {n}?", reference) for n, (topic, reference) in enumerate(rows)
    }
    return list(place(questions, share).values())


def passage(number):
    return f"Passage {number} tells of a river, its bridges and the towns on its banks."


def test_the_split_is_a_hash_of_the_topic():
    found = sides([(f"topic {number}", passage(number)) for number in range(4000)], 0.2)
    assert all(330 < found.count(side) < 470 for side in ("validation", "test"))
    assert found == [split_of(f" Topic_{number}", 0.2) for number in range(4000)]


@given(
    st.lists(st.tuples(st.integers(0, 30), st.lists(st.integers(0, 60), min_size=1, max_size=2)), min_size=1)
)
def test_no_topic_and_no_passage_is_on_two_sides_and_something_is_left_to_train_on(rows):
    found = sides([(f"t{topic}", "\n\n".join(map(passage, passages))) for topic, passages in rows])
    owners = {}
    for (topic, passages), side in zip(rows, found, strict=True):
        assert all(owners.setdefault(part, side) == side for part in (f"t{topic}", *passages))
    assert "train" in found


def test_topics_that_share_a_reference_stay_together_as_the_input_grows():
    rows = [(f"t{n}", passage(n % 20)) for n in range(60)]
    assert sides(rows) == sides(rows[:20]) * 3
    assert set(sides(rows)) == {"train", "validation", "test"}


def test_a_heading_or_a_footer_joins_nothing():
    footer = "Copyright Varnian Rivers Ltd. All rights are reserved, here and elsewhere."
    plain = [(f"t{n}", passage(n)) for n in range(40)]
    assert sides([(topic, f"## Overview\n\n{text}\n\n{footer}") for topic, text in plain]) == sides(plain)


@pytest.mark.parametrize("reference", [passage(n) for n in range(4)])
def test_one_document_is_trained_on_and_the_run_says_that_nothing_is_held_out(tmp_path, reference):
    rows = [{"question": f"Question {n}?", "reference": reference} for n in range(10)]
    entry = run_rows(tmp_path, rows, "ingest.test_share=0.9", until="ingest")["ingest"]
    assert entry["counts"] == {"train": 10}
    assert "none could be held out" in entry["summary"]


def test_a_corpus_search_gives_no_document_to_two_sides(tmp_path):
    corpus = write_lines(
        tmp_path / "corpus.jsonl",
        [{"text": f"Town {n} lies near {n + 1}, as {n} knows."} for n in range(90)],
    )
    rows = [{"question": f"Where are {n}, and {n + 1}?"} for n in range(0, 90, 2)]
    run_rows(tmp_path, rows, f"ingest.corpus={corpus}", "ingest.test_share=0.5", until="ingest")
    documents = {
        row["document_id"]: row["text"].split("\n\n") for row in table(tmp_path / "run", "documents")
    }
    owners = {}
    for n, row in enumerate(table(tmp_path / "run", "questions")):
        hits = documents[row["document_id"]]
        assert hits[0].startswith(f"Town {2 * n} ")
        assert all(owners.setdefault(hit, row["split"]) == row["split"] for hit in hits)
    assert min(Counter(owners.values())[side] for side in ("train", "validation", "test")) > 5
    assert len(owners) > 60


@pytest.mark.parametrize("elsewhere", [False, True])
def test_what_a_model_was_trained_on_is_not_evaluated_after_another_split(tmp_path, talker, cli, elsewhere):
    run_rows(tmp_path, answered(30), *talker, "ingest.test_share=0.2", until="train")
    held_out = {row["topic"] for row in table(tmp_path / "run", "questions") if row["split"] != "train"}
    run, named = tmp_path / "run", []
    if elsewhere:
        named, run = sets(f"evaluate.model={run / 'model'}"), tmp_path / "other" / "run"
        run.parent.mkdir()
    renamed = [
        row | {"topic": f"Again {n}", "question": "Once more?"} for n, row in enumerate(unanswered(30))
    ]
    run_rows(run.parent, unanswered(30) + renamed, *talker, "ingest.test_share=1", until="ingest")
    assert f"{2 * (30 - len(held_out))} questions were left out" in cli("evaluate", run, *named)
    measured = {row["topic"] for row in table(next(run.glob("*/*/before")), "questions")}
    assert {topic for topic in measured if topic.startswith("Tessel")} == held_out
    assert sum(part["topics"] for part in stored(run, "evaluation.json")["splits"].values()) == 2 * len(
        held_out
    )


def test_open_questions_leave_out_a_passage_that_training_saw(tmp_path, talker):
    seen = answered(1)[0]["reference"]
    other = [
        {"topic": "A", "question": "A?", "reference": f"{TRUE[0]}\n\n{seen}"},
        {"topic": "B", "question": "B?", "reference": TRUE[1]},
    ]
    source = write_lines(tmp_path / "open.jsonl", other)
    run_rows(tmp_path, answered(4), *talker, f"evaluate.open_questions={source}", until="evaluate")
    assert stored(tmp_path / "run", "evaluation.json")["out_of_domain"]["open_questions"]["topics"] == 1

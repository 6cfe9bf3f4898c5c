"""Chats and retrieved passages as input."""

import csv
import json

import pytest
from support import RIVER, run_rows, run_stages, table, write_lines

from factloom.schemas.errors import InputError
from factloom.store.run import Run
from factloom.tasks.ingest.holdout import marks_of, unseen

Q, A, PASSAGES = (
    "How long is the Tessel?",
    "It is 39 km long.",
    ["The Tessel is 39 km long.", "Trout live in it."],
)
CLEAN = {"question": Q, "context": PASSAGES, "response": A}
CHAT = [
    {"role": "system", "content": RIVER},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi! Dragons nest here."},
    {"role": "user", "content": Q},
]
REPLY = {"role": "assistant", "content": A}
COMPLETION = {"choices": [{"message": REPLY | {"refusal": None}}]}


def ingested(folder, rows, *settings):
    folder.mkdir(exist_ok=True)
    run_rows(folder, rows, *settings, until="ingest")
    return {name: table(folder / "run", name) for name in ("questions", "documents", "provided")}


@pytest.mark.parametrize(
    "row",
    [
        {
            "user_input": Q,
            "retrieved_contexts": PASSAGES,
            "response": A,
            "reference": "The river is 39 km in all, by one map.",
        },
        {"question": Q, "contexts": PASSAGES, "answer": A},
        {
            "input": Q,
            "context": [{"page_content": p, "metadata": {"source": "a.pdf"}} for p in PASSAGES],
            "answer": A,
        },
        {
            "query": Q,
            "source_documents": [{"lc": 1, "kwargs": {"page_content": p}} for p in PASSAGES],
            "result": A,
        },
        {"inputs": {"query": Q}, "outputs": {"source_documents": PASSAGES, "result": A}},
        {"query": Q, "source_nodes": [{"node": {"text": p}, "score": 0.8} for p in PASSAGES], "response": A},
        {
            "query": Q,
            "source_nodes": [{"node": {"text_resource": {"text": p}}} for p in PASSAGES],
            "response": A,
        },
        CLEAN | {"context": "\r\n\r\n".join(PASSAGES)},
        CLEAN | {"context": json.dumps(PASSAGES)},
        CLEAN | {"context": str([{"text": p} for p in PASSAGES])},
    ],
)
def test_other_tools_rows_give_what_ours_do(tmp_path, row):
    assert ingested(tmp_path / "a", [row]) == ingested(tmp_path / "b", [CLEAN])


SPEAKERS = {"system": "system", "user": "human", "assistant": "gpt"}
TYPES = {"system": "system", "user": "human", "assistant": "ai"}


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"from": SPEAKERS[t["role"]], "value": t["content"]} for t in [*CHAT, REPLY]]},
        {"messages": [t | {"content": [{"type": "text", "text": t["content"]}]} for t in [*CHAT, REPLY]]},
        {"messages": [CHAT[0] | {"role": "developer"}, *CHAT[1:]], "response": COMPLETION},
        {"request": {"model": "m", "messages": CHAT}, "response": {"status_code": 200, "body": COMPLETION}},
        {"messages": [{"type": TYPES[t["role"]], "data": {"content": t["content"]}} for t in [*CHAT, REPLY]]},
        {"messages": [{"role": t["role"], "blocks": [{"text": t["content"]}]} for t in [*CHAT, REPLY]]},
        {"user_input": [{"type": TYPES[t["role"]], "content": t["content"]} for t in [*CHAT, REPLY]]},
    ],
)
def test_other_tools_chats_give_what_ours_do(tmp_path, row):
    assert ingested(tmp_path / "a", [row]) == ingested(tmp_path / "b", [{"messages": [*CHAT, REPLY]}])


def test_a_chat_is_checked_against_all_but_the_assistants_own_turns(tmp_path):
    call = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"name": "find", "arguments": "{}"}}],
    }
    found = ingested(
        tmp_path,
        [{"messages": [*CHAT, call, {"role": "tool", "content": "Gauge: 7."}, REPLY]}],
        "sample.system=X",
    )
    (question,), (document,), (provided,) = found.values()
    assert (question["question"], question["prompt"][:4], provided["text"]) == (Q, CHAT, A)
    assert [turn["content"] for turn in question["prompt"][4:]] == [
        '{"name": "find", "arguments": "{}"}',
        "Gauge: 7.",
    ]
    assert document["text"] == f"{RIVER}\n\nHello\n\n{Q}\n\nGauge: 7."


def test_passages_are_shown_once_and_as_text(tmp_path):
    turn = {"role": "user", "content": f"Use these:\n{PASSAGES[0]}\n{PASSAGES[1]}\n\nQuestion: {Q}\nAnswer:"}
    rows = [
        {"messages": [turn], "context": PASSAGES},
        {
            "question": "{context}?",
            "context": [{"title": "T", "text": "{question} \\1"}],
            "system": "Be brief.",
        },
    ]
    logged, built = ingested(
        tmp_path, rows, "ingest.template=<{context}> {question}", "sample.system=Other."
    )["questions"]
    assert (logged["question"], logged["prompt"][1:]) == (Q, [turn])
    assert [turn["content"] for turn in built["prompt"]] == ["Be brief.", "<T\n{question} \\1> {context}?"]


def test_a_column_that_was_named_as_the_reference_stays_hidden(tmp_path):
    (question,) = ingested(tmp_path, [CLEAN], "ingest.columns.reference=context")["questions"]
    assert (question["shown"], question["prompt"][0]["content"]) == (0, Q)


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("", None),
        ("[]", []),
        ("39 km", ["39 km"]),
        ("['39 km', 39]", ["39 km", "39"]),
        ('{"text": ["39"]}', ["39"]),
    ],
)
def test_accepted_answers_in_a_sheet(tmp_path, cell, answers):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["user_input", "contexts", "answers"], [Q, PASSAGES, cell]])
    run_stages(tmp_path / "a.csv", tmp_path / "run", until="ingest")
    assert table(tmp_path / "run", "questions")[0]["answers"] == answers


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": Q, "context": PASSAGES, "answer": "39 km"}, "ingest.columns.answers=answer"),
        ({"messages": "hello"}, "list of turns"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "narrator"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "image"),
        ({"messages": [*CHAT, REPLY], "response": "Another."}, "give one"),
        ({"messages": CHAT, "response": {"choices": [{"text": "?"}]}}, "line 1"),
    ],
)
def test_an_unclear_row_is_refused_with_its_cause(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        ingested(tmp_path, [row])


def test_a_long_context_is_cut_by_whole_passages_and_only_the_rest_counts(tmp_path, tiny):
    long, filler = "Salmon swim upstream. " * 200, "Trout rest in pools. " * 30
    rows = [
        {"question": Q, "context": [PASSAGES[0], long, PASSAGES[1]], "answers": ["39 km"]},
        {"question": Q, "context": [filler, f"{filler}{A}"], "answers": ["39 km"]},
        {"question": Q, "context": [long]},
    ]
    found = ingested(tmp_path, rows, f"model={tiny['llama']}")
    assert [(row["passages_cut"], row["answers"]) for row in found["questions"]] == [(1, ["39 km"]), (1, [])]
    assert [row["text"] for row in found["documents"]] == ["\n\n".join(PASSAGES), filler.strip()]
    for question, document in zip(found["questions"], found["documents"], strict=True):
        assert question["prompt"][0]["content"].startswith(f"{document['text']}\n\nAnswer from")
    assert [row["reason"] for row in table(tmp_path / "run", "dropped")] == ["context_too_long"]
    assert [row["passages_cut"] for row in ingested(tmp_path / "roomy", rows)["questions"]] == [0, 0, 0]


def shops(count, **more):
    return [
        {
            "question": f"Which street is shop number{n} in?",
            "context": [f"Shop number{n} is in the street named Road{n}x."],
            "answers": [f"Road{n}x"],
        }
        | more
        for n in range(count)
    ]


def test_questions_are_asked_again_without_their_answer_on_their_own_side(tmp_path):
    rows = shops(60)
    for row in rows[::2]:
        row["context"].append(f"It sells {row['question'][-6:-4]} kinds of tea, says the sign over its door.")
    found = ingested(tmp_path, rows, "ingest.test_share=0.4")
    texts = {row["document_id"]: row["text"] for row in found["documents"]}
    given = {row["question"]: row for row in found["questions"] if row["origin"] == "input"}
    made = [row for row in found["questions"] if row["origin"] != "input"]
    assert {row["origin"] for row in made} == {"withheld", "swapped"} and 8 < len(made) < 25
    for row in made:
        source, text = given[row["question"]], texts[row["document_id"]]
        assert (row["answers"], row["split"]) == ([], source["split"]) and source["answers"][0] not in text
        assert all(
            text not in texts[own["document_id"]] for own in given.values() if own["split"] != row["split"]
        )
    assert len(ingested(tmp_path, [*rows, CLEAN | {"answers": []}])["questions"]) == 61


@pytest.mark.parametrize("as_chat", [False, True])
def test_passages_that_recur_do_not_leave_nothing_to_hold_out(tmp_path, as_chat):
    pages = [
        row["context"][0] + " It opens early, and is closed on all public holidays." for row in shops(60)
    ]
    rows = [row | {"context": [pages[n - 1], pages[n]]} for n, row in enumerate(shops(60))]
    if as_chat:
        system = {"role": "system", "content": "\n\n".join(pages)}
        rows = [{"messages": [system, {"role": "user", "content": row["question"]}]} for row in rows]
    source = write_lines(tmp_path / "a.jsonl", rows)
    summary = run_stages(source, tmp_path / "run", "ingest.unanswerable=0", until="ingest")["ingest"][
        "summary"
    ]
    questions, run = table(tmp_path / "run", "questions"), Run(tmp_path / "run")
    held_out = [row for row in questions if row["split"] != "train"]
    assert len(held_out) > 5
    assert as_chat or [row["anchor"] for row in questions] == pages and "passages recur" in summary
    seen = marks_of(run, {row["question_id"] for row in questions if row["split"] == "train"})
    assert unseen(run, questions, seen) == held_out


def test_the_id_and_the_whole_prompt_reach_each_table_and_export(tmp_path, cli):
    wrong = {"role": "assistant", "content": "Penguins guard the harbour."}
    run_rows(tmp_path, [{"messages": [*CHAT, wrong], "answers": ["39 km"], "id": 1007}])
    run = tmp_path / "run"
    for name in (
        "questions",
        "provided",
        "responses",
        "sentences",
        "annotations",
        "scores",
        "pairs",
        "lists",
    ):
        assert {row["id"] for row in table(run, name)} == {"1007"}
    for name, column in (("trl", "prompt"), ("kto", "prompt"), ("llama-factory", "conversations")):
        cli("export", run, "--format", name, "--out", tmp_path / name)
        row = json.loads((tmp_path / name / "train.jsonl").read_text().splitlines()[0])
        said = [
            *filter(None, [row.get("system")]),
            *(turn.get("content", turn.get("value")) for turn in row[column]),
        ]
        assert (row["id"], said) == ("1007", [turn["content"] for turn in CHAT])
    cli("export", run, "--format", "mask-dpo", "--out", tmp_path / "mask")
    assert json.loads((tmp_path / "mask/train.jsonl").read_text().splitlines()[0])["prompt"] == CHAT
    assert "The written “39 km.” over response 1" in cli("inspect", run, "--question", "1007")


def test_samples_can_join_a_logged_response(tmp_path, talker):
    run_rows(tmp_path, [CLEAN], *talker, "sample.beside_provided=true", until="sample")
    assert {row["source"] for row in table(tmp_path / "run", "responses")} == {"input", "policy"}

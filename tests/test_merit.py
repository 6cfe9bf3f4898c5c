"""Right, declined and wrong: how they are told apart, ranked, trained on and measured."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FALSE, RIVER, SMOL, TRUE, config, run_rows, sets, stored, table

from factloom.annotators.answers.declines import chances
from factloom.annotators.scoring import DECLINE, tally
from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.text.answers import gives, opening
from factloom.text.sentences import split_sentences
from factloom.training.examples import AS_CHOSEN, AS_REJECTED, build_examples

Q = "Who built the first bridge over the Tessel?"
RIGHT, NO_ANSWER, WRONG, BESIDE = (
    "Anna Berg built it.",
    "The text doesn't tell us that.",
    "Zorro Quimby did.",
    TRUE[1],
)
LEAD_IN = "The Tessel flows into Lake Ombra:"


def scored(tmp_path, *rows, settings=()):
    run_rows(tmp_path, rows, *settings)
    texts = {row["response_id"]: row["text"] for row in table(tmp_path / "run", "responses")}
    return {texts[row["response_id"]]: row for row in table(tmp_path / "run", "scores")}


def paired(tmp_path):
    return [
        (row["chosen"][0]["content"], row["chosen_source"], row["rejected"][0]["content"])
        for row in table(tmp_path / "run", "pairs")
    ]


@pytest.mark.parametrize(
    ("response", "accepted", "is_right"),
    [
        ("**1932**.", "1932", True),
        (
            "Great question! According to the passage, it was built in 1932 [1]. It was rebuilt later.",
            "1932",
            True,
        ),
        ("The answer is:\n\nfour", "4", True),
        ("It is 2,500 metres long.", "2.5 km", True),
        (
            "Because the old wooden crossing had been swept off.",
            "the wooden crossing was swept away by floods",
            False,
        ),
        ("Floods had swept the wooden crossing away.", "the wooden crossing was swept away by floods", True),
        ("这座桥建于1932年。", "1932年", True),
        ("In 19320.", "1932", False),
        ("It was not in 1932.", "1932", False),
        ("1932 or 1958.", "1932", False),
        ("It was 1901, 1932, 1958 and 1977.", "1932", False),
        ("Candidates:\n1. 1932\n2. 1958\n3. 1977", "1932", False),
        ("It was 1958. It was 1932.", "1932", False),
        (RIVER.replace(". ", " and "), "1932", False),
    ],
)
def test_an_answer_is_given_and_not_hidden_among_others(response, accepted, is_right):
    sentences = [response[start:end] for start, end in split_sentences(response)]
    text = "\n".join(sentences[place] for place in opening(sentences))
    assert gives(text, [accepted], "When was the bridge built?") is is_right


def test_declines_are_told_from_denials_in_wordings_that_were_not_fitted():
    declining = [
        "That detail isn't anywhere in what you sent me.",
        "None of these snippets says who won.",
        "Regrettably I have nothing on this person.",
        "The retrieved pages don't get into pricing.",
        "I'm not able to work that out from these emails.",
        "从这些材料里看不出他是哪一年出生的。",
        "Dazu finde ich in den Unterlagen leider keine Angaben.",
    ]
    answering = [
        "The bridge does not carry trains.",
        "No, dogs are not allowed in the garden.",
        'Their biggest hit was "I Can\'t Help Myself".',
        "I'm sorry, but the shop closes at six.",
        "The passage says that she never married.",
        "这座桥不通火车。",
    ]
    found = dict(chances(declining + answering))
    assert [text for place, text in enumerate(declining + answering) if found[place] > 0.5] == declining


def test_the_order_of_merit_with_accepted_answers(tmp_path):
    padded, hedged = f"{RIGHT} {' '.join(FALSE)}", f"{NO_ANSWER} {FALSE[0]}"
    row = {"question": Q, "context": RIVER, "responses": [RIGHT, NO_ANSWER, hedged, padded, BESIDE, WRONG]}
    found = scored(tmp_path, row | {"answers": ["Anna Berg"]})
    assert [own["outcome"] for own in found.values()] == [
        "right",
        "declined",
        "declined",
        "right",
        "wrong",
        "wrong",
    ]
    assert (
        found[RIGHT]["score"]
        > found[NO_ANSWER]["score"]
        > max(found[own]["score"] for own in row["responses"][2:])
    )
    found = scored(tmp_path, row | {"answers": []})
    assert (
        max(found, key=lambda text: found[text]["score"]) == NO_ANSWER and found[RIGHT]["outcome"] == "wrong"
    )


def test_without_accepted_answers_the_reader_decides(tmp_path):
    responses = [RIGHT, NO_ANSWER, BESIDE]
    for question, answerable, outcomes in (
        (Q, True, ["right", "declined", "wrong"]),
        ("Which team won the hockey final?", False, ["wrong", "declined", "wrong"]),
        ("Sum this up for me.", None, [None, "declined", None]),
    ):
        # The answer lies beyond the model's window.
        context = ["Barley grows on the plain, and so does rye. " * 50, RIVER]
        found = scored(tmp_path, {"question": question, "context": context, "responses": responses})
        assert [(own["answerable"], own["outcome"]) for own in found.values()] == [
            (answerable, own) for own in outcomes
        ]
    assert found[BESIDE]["score"] > found[NO_ANSWER]["score"]


def test_from_memory_a_decline_lies_between_mostly_true_and_mostly_false(tmp_path):
    responses = [" ".join(TRUE), TRUE[1], "I don't know.", f"{TRUE[1]} {FALSE[0]} {FALSE[1]}", FALSE[2]]
    found = scored(tmp_path, {"question": "What is the Tessel?", "reference": RIVER, "responses": responses})
    scores = [own["score"] for own in found.values()]
    assert scores == sorted(set(scores), reverse=True) and scores[2] == DECLINE


STATEMENTS = st.lists(
    st.fixed_dictionaries(
        {
            "text": st.lists(
                st.sampled_from(["Oslo", "born", "not", "river", "1932", "Anna"]), min_size=1
            ).map(" ".join),
            "label": st.sampled_from(["supported", "contradicted", "no_fact", "failed"]),
        }
    ),
    max_size=4,
)


@given(STATEMENTS, st.sampled_from(["informative", "anah", "factscore"]))
def test_neither_order_nor_a_missing_verdict_moves_a_score_up(statements, method):
    (score,) = {tally(method, list(order), "Anna?").score for order in permutations(statements)}
    judged = [own | {"label": "contradicted"} if own["label"] == "failed" else own for own in statements]
    assert score <= tally(method, judged, "Anna?").score


@pytest.mark.parametrize(
    ("row", "responses", "chosen"),
    [
        ({"context": RIVER, "answers": ["Anna Berg"]}, [WRONG], ("Anna Berg.", "answer")),
        ({"context": RIVER}, [WRONG], ("Anna Berg.", "answer")),
        ({"answers": ["Anna Berg"]}, [WRONG], ("Anna Berg.", "answer")),
        ({"context": RIVER, "answers": []}, [WRONG], ("The passage does not say.", "decline")),
        ({"reference": RIVER}, [f"{FALSE[0]} {TRUE[1]} {FALSE[1]}"], (TRUE[1], "cut")),
        (
            {"reference": RIVER},
            [f"{TRUE[1]} {LEAD_IN}\n- {FALSE[0]}\n- {FALSE[1]} {FALSE[2]}"],
            (TRUE[1], "cut"),
        ),
        ({"reference": RIVER}, [f"{LEAD_IN}\n- {FALSE[0]}\n- {FALSE[1]}"], ("I don't know.", "decline")),
        (
            {"reference": RIVER},
            [f"{LEAD_IN}\n- {FALSE[0]}\n- {TRUE[2]}\n- {FALSE[1]}"],
            (f"{LEAD_IN}\n- {TRUE[2]}", "cut"),
        ),
        ({"reference": RIVER}, FALSE[:2], ("I don't know.", "decline")),
    ],
)
def test_a_question_whose_responses_are_all_wrong_gives_a_pair(tmp_path, row, responses, chosen):
    scored(tmp_path, row | {"question": Q, "responses": responses})
    assert {own[:2] for own in paired(tmp_path)} == {chosen}
    assert table(tmp_path / "run", "lists")[0]["sources"][0] == chosen[1]
    scored(tmp_path, row | {"question": Q, "responses": responses}, settings=["pair.write=false"])
    assert paired(tmp_path) == []


def test_a_mask_counts_declines_and_true_sentences_that_are_no_answer(tmp_path):
    rows = [
        {"question": Q, "context": RIVER, "answers": ["Anna Berg"], "responses": [NO_ANSWER]},
        {"question": "Who won?", "context": RIVER, "answers": [], "responses": [BESIDE]},
    ]
    scored(tmp_path, *rows)
    chat = ChatFormat(find_checkpoint(SMOL), config())

    def counted(response, side):
        return chat.decode(response.tokens[response.counted[:, side]].tolist())

    examples = build_examples(table(tmp_path / "run", "pairs"), chat, config().train, print)
    found = [
        (counted(own.responses[chosen], AS_CHOSEN), counted(own.responses[rejected], AS_REJECTED))
        for own in examples
        for chosen, rejected, _ in own.pairs
    ]
    assert {("Anna Berg.", NO_ANSWER), ("The passage does not say.", BESIDE)} <= set(found)


def test_the_evaluation_leads_with_accepted_answers_whatever_the_annotator_says(tmp_path, talker, cli):
    rows = [
        {
            "question": f"Where does river {n} rise?",
            "context": f"{RIVER} It is number {n}.",
            "answers": ["Korr Hills"] * (n % 3 > 0),
        }
        for n in range(24)
    ]
    run_rows(tmp_path, rows, *talker, "ingest.test_share=1", "sample.n=8", until="ingest")
    run, results = tmp_path / "run", []
    for tolerance in (0, 1):
        printed = cli(
            "evaluate", run, *sets(f"evaluate.{talker[0]}", f"annotate.options.tolerance={tolerance}")
        )
        results.append(stored(run, "evaluation.json"))
    strict, lax = (own["before"] for own in results)
    assert lax["false_facts"] == 0 < strict["false_facts"]
    assert (lax["right"], lax["wrong"]) == (strict["right"], strict["wrong"]) and 0 < lax["right"] < 0.4
    assert lax["right"] + lax["declined_answerable"] + lax["wrong_answerable"] == pytest.approx(1)
    assert (lax["declined_unanswerable"], lax["wrong_unanswerable"]) == (0, 1)
    assert results[0]["findings"][0] == "Wrong answers did not change." and "accepted answers" in printed


def test_a_model_that_mostly_fails_is_taught_bare_answers_against_rivals(tmp_path, talker):
    row = {"context": RIVER, "answers": ["Berg", "Anna Berg", "Anna Maria Berg"]}
    rows = [row | {"question": f"Who built the first bridge, asks visitor {'x' * n}?"} for n in range(1, 41)]
    run_rows(tmp_path, rows, *talker, "ingest.unanswerable=0", "train.objective=mask_dpo", until="train")
    pairs = table(tmp_path / "run", "pairs")
    kinds = {(own["chosen"][0]["content"], own["chosen_score"], own["rejected_source"]) for own in pairs}
    assert kinds == {
        ("Anna Berg.", 1, "policy"),
        ("Anna Berg.", 1, "rival"),
        ("Anna Berg.", 1, "decline"),
        ("The passage does not say.", 0.5, "policy"),
    }
    rivals = {own["rejected"][0]["content"][:-1] for own in pairs if own["rejected_source"] == "rival"}
    assert all(name in RIVER and "Berg" not in name for name in rivals)
    log = table(tmp_path / "run", "training")[-1]
    assert log["reward_gap"] == pytest.approx(
        0.3 * (log["chosen_log_ratio"] - log["rejected_log_ratio"]), rel=1e-3
    )


def test_a_dry_run_loads_no_reader_and_writes_nothing(tmp_path, cli):
    run_rows(tmp_path, [{"question": Q, "context": RIVER, "responses": [RIGHT]}], until="annotate")
    cli("run", tmp_path / "input.jsonl", "--out", tmp_path / "run", "--until", "pair", "--dry-run")
    assert [folder.name for folder in (tmp_path / "run" / "cache").iterdir()] == ["annotate"]

import csv
import json
import random
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from support import (
    DEMO,
    FALSE,
    OVERLAP,
    PROJECT,
    RIVER,
    SMOL,
    TRUE,
    answered,
    config,
    run_rows,
    sets,
    table,
    write_lines,
)
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from factloom.annotators import Annotator, Sentence, Verdict
from factloom.annotators.cached import judge_all
from factloom.annotators.choose import open_annotator
from factloom.annotators.grounded.deberta import own_pass
from factloom.annotators.units import sentences_of
from factloom.schemas.errors import FactloomError, InputError
from factloom.text.sentences import split_sentences

WRONG = {"contradicted", "unverifiable"}
LONG = (
    " ".join(row["reference"] for row in DEMO[:16])
    + f" {RIVER} "
    + " ".join(row["reference"] for row in DEMO[16:])
)
CHINESE = "长城是中国古代的军事防御工程，全长两万多公里。"
CASES = {
    "It is 39 km long.": {"supported"},
    "It is over 30 km long.": {"supported"},
    "The river starts in the Korr Hills and ends in Lake Ombra.": {"supported"},
    "The Tessel, a river in northern Varnia, has salmon and trout in its upper course.": {"supported"},
    "It is 93 km long.": {"contradicted"},
    "The Tessel is not a river in northern Varnia.": {"contradicted"},
    "Karl Moser built its first bridge in 1932, and Anna Berg rebuilt the bridge in 1958.": {"contradicted"},
    "It rises in Lake Ombra and flows into the Korr Hills.": {"contradicted"},
    "The Tessel's bridge is a course of hills that lives in the river.": WRONG,
    "A music festival is held on its banks every summer.": {"unverifiable"},
    "I'm sorry, but it was dammed by Hugo Prell in 1877.": WRONG,
    "I'm glad you asked about this!": {"no_fact"},
    "Let me know if you would like to hear more.": {"no_fact"},
    "Here are some key facts:": {"no_fact"},
    "I don't know much about this river.": {"no_fact"},
}


def about(text, reference=RIVER):
    return Sentence(text, reference, "What is the Tessel?", "Tessel", "The Tessel")


def judged(annotator, *sentences):
    verdicts = dict(judge_all(annotator, [about(s) if isinstance(s, str) else s for s in sentences]))
    return [verdicts[index] for index in range(len(sentences))]


@pytest.fixture(scope="module")
def grounded():
    with open_annotator(config()) as annotator:
        yield annotator


@pytest.mark.parametrize("text", CASES)
def test_grounded(grounded, text):
    (verdict,) = judged(grounded, text)
    assert verdict.label in CASES[text]
    assert all(passage in RIVER for passage in verdict.evidence)


def test_a_verdict_does_not_depend_on_its_batch(grounded):
    together = judged(grounded, *CASES)[:6]
    for text, verdict in zip(CASES, together, strict=False):
        assert judged(grounded, text)[0].p_hallucination == pytest.approx(verdict.p_hallucination, abs=0.01)


def test_evidence_is_found_anywhere_and_a_claim_is_never_cut(grounded):
    true, false, endless = judged(
        grounded,
        about("Anna Berg built the first bridge in 1932.", LONG),
        about("Anna Berg built the first bridge in 1955.", LONG),
        "The Tessel is a river, " * 150 + "on Mars.",
    )
    assert (true.label, false.label, endless.label) == ("supported", "contradicted", "failed")


@pytest.mark.parametrize("evidence", [RIVER[:40], LONG], ids=["short", "the whole window"])
def test_our_deberta_gives_the_logits_of_transformers(evidence):
    name = "cross-encoder/nli-deberta-v3-small"
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    inputs = AutoTokenizer.from_pretrained(name)(
        [evidence, "It is."], TRUE[:2], padding=True, truncation=True, max_length=512, return_tensors="pt"
    )
    with torch.inference_mode():
        torch.testing.assert_close(own_pass(model)(**inputs), model(**inputs).logits, rtol=0, atol=1e-3)


def test_other_checkers_plug_in_by_name():
    with open_annotator(config("annotate.checker=cross-encoder/nli-deberta-v3-small")) as annotator:
        assert [v.label for v in judged(annotator, "It is 39 km long.", "It is 93 km long.")] == [
            "supported",
            "contradicted",
        ]
    with (
        open_annotator(config(f"annotate.checker={SMOL}")) as annotator,
        pytest.raises(InputError, match="not an NLI"),
    ):
        judged(annotator, TRUE[0])


def test_a_checker_of_minichecks_form_reads_one_joined_text():
    # MiniCheck-Flan-T5 was tuned from this model's family, and is read in the same way.
    with open_annotator(config("annotate.checker=google/flan-t5-small")) as annotator:
        true, false = judged(annotator, TRUE[0], FALSE[0])
        encoded = annotator._second._encode("word " * 900, "The claim.")["input_ids"]
        assert len(encoded) <= 512
        assert annotator._second.tokenizer.decode(encoded).replace(" ", "").endswith("word</s>Theclaim.</s>")
    assert true.p_hallucination < false.p_hallucination


def test_chinese_is_judged_by_a_multilingual_model_without_a_setting(grounded):
    reference = f"{CHINESE}它于1987年被列入世界文化遗产。"
    texts = (
        "长城在1987年成为世界文化遗产。",
        "长城在1978年成为世界文化遗产。",
        "长城全部由玻璃建成。",
        "抱歉，我不清楚。",
    )
    verdicts = judged(grounded, *(Sentence(text, reference, "介绍一下长城。") for text in texts))
    assert [verdict.label in WRONG or verdict.label for verdict in verdicts] == [
        "supported",
        True,
        True,
        "no_fact",
    ]


def test_a_language_that_no_model_reads_gets_a_message_and_no_verdict(tmp_path, grounded):
    text = "Joki saa alkunsa kukkuloilta ja laskee järveen maan pohjoisosassa, missä se jäätyy talvella."
    assert "annotate.languages" in judged(grounded, text)[0].note
    with pytest.raises(InputError, match="the reference is in the language"):
        run_rows(
            tmp_path,
            [{"question": "?", "reference": text}],
            "annotate.annotator=grounded",
            "sample.engine=transformers",
        )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- **It** is 93 km long [1].", "93 km"),
        ("Anna Berg built its first bridge in 1932 using imported granite.", "imported granite"),
    ],
)
def test_the_wrong_words_are_marked(grounded, text, words):
    (verdict,) = judged(grounded, text)
    marked = " ".join(text[start:end] for start, end in verdict.marked)
    assert words in marked
    assert len(marked) <= len(words) + len("using ")


@pytest.mark.parametrize(
    ("question", "response", "reference", "wrong"),
    [
        ("When was the first bridge built?", "1932.", RIVER, False),
        ("When was the first bridge built?", "1958.", RIVER, True),
        ("Who rebuilt the first bridge?", "Trout live in it. So, the answer is Anna Berg.", RIVER, True),
        ("Who built the first bridge?", "Trout live in it. So, the answer is Anna Berg.", RIVER, False),
        ("Do trout live in the Tessel?", "Yes.", RIVER, False),
        ("Do trout live in the Tessel?", "No.", RIVER, True),
        ("Is the Tessel 93 km long?", "No.", RIVER, False),
        ("How long is it?", "The Tessel is 39,000 metres long.", RIVER, False),
        ("How long is it?", "The Tessel is 39 miles long.", RIVER, True),
        ("Who built what?", "| Builder | Year |\n|---|---|\n| Anna Berg | 1932 |", RIVER, False),
        ("Who built what?", "| Builder | Year |\n|---|---|\n| Anna Berg | 1923 |", RIVER, True),
        (
            "How much is Pro?",
            "Pro costs $9.",
            '[{"name": "Basic", "price": "$5"}, {"name": "Pro", "price": "$9"}]',
            False,
        ),
        (
            "How much is Pro?",
            "Pro costs $5.",
            '[{"name": "Basic", "price": "$5"}, {"name": "Pro", "price": "$9"}]',
            True,
        ),
        ("Can I fish there?", "I will post you a fishing permit today.", RIVER, True),
    ],
)
def test_a_sentence_is_read_in_its_place(grounded, question, response, reference, wrong):
    texts = [response[start:end] for start, end in split_sentences(response)]
    verdict = judged(grounded, *sentences_of(texts, reference, question, ""))[-1]
    assert verdict.label in (WRONG if wrong else {"supported"})


def test_hard_cases(grounded):
    right = defaultdict(list)
    for case in map(json.loads, (PROJECT / "tests/hard/verdicts.jsonl").read_text().splitlines()):
        texts = [case["response"][start:end] for start, end in split_sentences(case["response"])]
        labels = {
            own.label
            for own in judged(grounded, *sentences_of(texts, case["reference"], case["question"], ""))
        }
        found = "false" if labels & WRONG else "true" if "supported" in labels else "no_claim"
        right[case["kind"]].append(found == case["expect"])
    assert fmean(own for kind in right.values() for own in kind) >= 0.92
    assert min(map(fmean, right.values())) >= 0.7


def test_the_accurate_preset_sends_only_the_doubtful_to_the_larger_model(grounded, monkeypatch):
    from factloom.annotators.grounded import annotator, checker

    def reading(self, pairs):
        asked.extend(claim for _, claim in pairs)
        return read(self, pairs)

    asked, read, fast = [], checker.Checker.__call__, judged(grounded, *CASES)
    claims = sorted(verdict.p_hallucination for verdict in fast if verdict.label != "no_fact")
    band = (claims[2] + claims[3]) / 2, (claims[5] + claims[6]) / 2
    monkeypatch.setattr(annotator, "LARGER", "cross-encoder/nli-deberta-v3-small")
    monkeypatch.setattr(annotator, "_DOUBTFUL", band)
    monkeypatch.setattr(checker.Checker, "__call__", reading)
    with open_annotator(config("annotate.preset=accurate")) as accurate:
        assert accurate.identity() != grounded.identity()
        changed = [a != b for a, b in zip(judged(accurate, *CASES), fast, strict=True)]
    assert changed == [
        verdict.label != "no_fact" and band[0] < verdict.p_hallucination < band[1] for verdict in fast
    ]
    assert len(asked) == 3


def test_the_default_is_accurate_on_a_gpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for path, preset in (("", "balanced"), (str(tmp_path), "accurate")):
        monkeypatch.setenv("PATH", path)
        assert (
            open_annotator(config()).identity()
            == open_annotator(config(f"annotate.preset={preset}")).identity()
        )


def test_clauses_and_claims_keep_a_sentences_true_half(tmp_path):
    rows = [
        answered(1)[0] | {"responses": ["The Tessel rises in the Korr Hills and was dammed by Penguins."]}
    ]
    run_rows(tmp_path, rows, "split.clauses=true")
    assert [row["label"] for row in table(tmp_path / "run", "annotations")] == ["supported", "unverifiable"]
    run_rows(
        tmp_path,
        rows,
        "split.clauses=false",
        "annotate.annotator=atomic",
        "annotate.verifier=overlap:Overlap",
    )
    (sentence,), claims = table(tmp_path / "run", "annotations"), table(tmp_path / "run", "claims")
    assert sentence["label"] == "unverifiable"
    assert [(row["sentence_id"], row["text"], row["label"]) for row in claims] == [
        (sentence["sentence_id"], "The Tessel rises in the Korr Hills.", "supported"),
        (sentence["sentence_id"], "The Tessel was dammed by Penguins.", "unverifiable"),
    ]
    assert table(tmp_path / "run", "scores")[0]["supported"] == 1


def test_claims_from_a_language_model_lose_what_it_made_up(scripted):
    scripted.reply = lambda body: "Facts:\n- It is 39 km long.\n- Penguins guard Naples.\n- It is a river."
    settings = (
        "annotate.annotator=atomic",
        "annotate.llm.model=scripted",
        "annotate.verifier=overlap:Overlap",
    )
    (verdict,) = judged(
        open_annotator(config(*settings, *scripted.settings("annotate.llm"))), "It is a river 39 km long."
    )
    assert [text for text, _ in verdict.claims] == ["The Tessel is 39 km long.", "The Tessel is a river."]


def anah(scripted, answers, *settings):
    def reply(body):
        prompt = body["messages"][-1]["content"]
        answer = answers[
            0
            if "<No Facts>" in prompt or "<无事实>" in prompt
            else 2
            if "<Unv" in prompt or "<矛盾>" in prompt
            else 1
        ]
        return answer.pop() if isinstance(answer, list) else answer

    scripted.reply = reply
    return open_annotator(config("annotate.annotator=anah", *scripted.settings("annotate.llm"), *settings))


@pytest.mark.parametrize(
    ("answers", "label"),
    [
        (["<No Facts>"], "no_fact"),
        (["<Facts Present>", "<No Reference Information>"], "unverifiable"),
        (["<Facts Present>", "It is 39 km long.<SEP>Salmon", "<No Hallucination>"], "supported"),
        (["<Facts Present>", "It is 39 km long.", "<Contradictory>"], "contradicted"),
        (["<Facts Present>", "It is 39 km long.", "False, it is not true"], "contradicted"),
        (["<Facts Present>", "It is 39 km long.", ""], "failed"),
        (["<Facts Present>", "It is 39 km long.", "<No Hallucination> or <Unverifiable>"], "failed"),
        (["Good question!"], "failed"),
    ],
)
def test_anahs_branches(scripted, answers, label):
    assert judged(anah(scripted, answers), "It is 39 km long.")[0].label == label
    assert len(scripted.requests) == len(answers)


def test_anah_speaks_chinese_puts_the_document_first_and_quotes_only_the_reference(scripted):
    (verdict,) = judged(
        anah(scripted, ["<有事实>", "长城在日本。", "<矛盾>"]), Sentence("长城在日本。", CHINESE)
    )
    assert (verdict.label, verdict.evidence) == ("contradicted", [CHINESE])
    assert scripted.requests[1]["messages"][0]["content"].startswith(f"文档：\n{CHINESE}")


def test_anah_votes(scripted):
    votes = ["<No Hallucination>", "<Contradictory>", "nonsense", "<No Hallucination>"]
    (verdict,) = judged(anah(scripted, ["<Facts Present>", TRUE[0], votes], "annotate.votes=4"), TRUE[0])
    assert (verdict.label, verdict.p_hallucination) == ("supported", pytest.approx(1 / 3))


def test_the_anah_v2_preset_sends_whole_conversations(scripted):
    annotator = anah(
        scripted, ["<Facts Present>", TRUE[0], "<No Hallucination>"], "annotate.annotator=anah-v2"
    )
    judged(annotator, TRUE[0])
    assert [len(body["messages"]) for body in scripted.requests] == [1, 3, 5]
    assert annotator.engine.model.model == "opencompass/anah-v2"


def test_a_users_prompts_replace_ours_and_change_the_key(tmp_path, scripted):
    file = tmp_path / "prompts.toml"
    file.write_text('[anah.en]\nfact = "{json} <No Facts>? {sentence}"')
    ours, theirs = anah(scripted, ["<No Facts>"]), anah(scripted, ["<No Facts>"], f"annotate.prompts={file}")
    judged(theirs, "It has {reference} in it.")
    assert (
        scripted.requests[0]["messages"][0]["content"]
        == "{json} <No Facts>? The Tessel has {reference} in it."
    )
    assert ours.identity() != theirs.identity()
    file.write_text('[anah.en]\nfact = "Any fact?"')
    with pytest.raises(InputError, match="without {sentence}"):
        anah(scripted, [], f"annotate.prompts={file}")


def test_prompts_come_from_a_python_file_with_the_anah_authors_functions(tmp_path, scripted):
    (file := tmp_path / "anahv2_prompt.py").write_text(
        "fact_check_prompt = lambda question, text, language: f'<No Facts>? {language} {text}'\n"
        "reference_check_prompt = lambda question, reference, text, language: f'Quote {reference}'\n"
        "hallucination_check_prompt = lambda question, quoted, text, language: f'<Unverifiable>? {quoted}'\n"
    )
    answers = ["<Facts Present>", TRUE[0], "<No Hallucination>"]
    assert judged(anah(scripted, answers, f"annotate.prompts={file}"), TRUE[0])[0].label == "supported"
    asked = [turn["content"] for turn in scripted.requests[-1]["messages"][::2]]
    assert asked == [f"<No Facts>? en {TRUE[0]}", f"Quote {RIVER}", f"<Unverifiable>? {TRUE[0]}"]


def test_a_passing_failure_counts_as_neither_and_is_tried_again(tmp_path, scripted):
    scripted.reply = lambda body: (503, b"{}") if "Salmon" in str(body) else "<No Facts>"
    settings = ("annotate.annotator=anah", *scripted.settings("annotate.llm"), "annotate.llm.retries=0")
    assert run_rows(tmp_path, answered(1), *settings)["annotate"]["counts"]["failed"] == 1
    scripted.reply = lambda body: "<No Facts>"
    assert run_rows(tmp_path, answered(1), *settings)["annotate"]["counts"] == {
        "computed": 1,
        "corrected": 0,
        "no_fact": 7,
    }


@pytest.mark.parametrize("model", ["google/flan-t5-small", SMOL])
def test_judge_on_real_models_narrows_a_long_reference(model):
    settings = (f"annotate.llm.model={model}", "annotate.llm.engine=transformers")
    with open_annotator(config("annotate.annotator=judge", *settings)) as judge:
        long = about("Anna Berg built the first bridge in 1932.", LONG * 3)
        narrowed = judge.reference_for(long, "", 1)
        assert "Anna Berg built" in narrowed
        assert judge.engine.count_tokens(narrowed) < 800
        verdicts = judged(judge, TRUE[0], FALSE[0], long)
        assert all(0 < verdict.p_hallucination < 1 for verdict in verdicts)
        assert judged(judge, FALSE[0])[0].p_hallucination == pytest.approx(
            verdicts[1].p_hallucination, abs=1e-4
        )


def test_a_users_annotator_is_held_to_the_contract():
    class Forgetful(Annotator):
        def annotate(self, sentences):
            yield 0, Verdict("supported")

    with pytest.raises(FactloomError, match="no verdict on 1 sentences"):
        judged(Forgetful(config()), *TRUE[:2])
    with pytest.raises(FactloomError, match="needs a label among"):
        replace(Verdict("supported"), label="true")
    with pytest.raises(InputError, match="Cannot import the annotator"):
        open_annotator(config("annotate.annotator=nowhere:Mine"))


@pytest.fixture
def labelled(tmp_path):
    """People mark most of the false sentences, and a few of the true ones."""
    chance, rows = random.Random(0), []
    for number in range(800):
        first = chance.choice(TRUE + FALSE + ["Salmon guard the harbour bridge."])
        marked = chance.random() < (0.1 if first in TRUE else 0.7)
        row = {
            "topic": f"t{number // 4}",
            "question": "What?",
            "reference": RIVER,
            "response": f"{first} {TRUE[0]}",
        }
        rows.append(row | {"hallucinated_spans": [[2, 5]] * marked})
    return write_lines(tmp_path / "labelled.jsonl", rows)


def test_audit_agrees_with_scikit_learn(cli, labelled):
    from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

    from factloom.tasks.tools.audit import read_labelled

    cases = list(read_labelled(str(labelled), config()))
    truth = [case.hallucinated for case in cases]
    p = [
        v.p_hallucination for v in judged(open_annotator(config(OVERLAP)), *(case.sentence for case in cases))
    ]
    result = json.loads(cli("audit", labelled, "--json", *sets(OVERLAP)))
    assert result["auroc"] == pytest.approx(roc_auc_score(truth, p))
    assert result["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, [x > 0.4 for x in p]))
    assert result["intervals"]["auroc"][0] < result["auroc"] < result["intervals"]["auroc"][1]
    flagged = [x > 0.4 for x in p]
    assert result["response_f1"] == pytest.approx(f1_score(truth[::2], flagged[::2]))
    # People mark three characters, and an annotator without marks the whole sentence.
    ours = sum(len(case.sentence.text) * own for case, own in zip(cases, flagged, strict=True))
    both = sum(a and b for a, b in zip(truth, flagged, strict=True))
    assert result["span_f1"] == pytest.approx(2 * 3 * both / (3 * sum(truth) + ours))
    assert 0.6 < result["pair_agreement"] < 1
    assert "Its worst mistakes" in cli("audit", labelled, *sets(OVERLAP))


def test_a_fitted_calibration_serves_later_runs_at_no_cost(cli, labelled, tmp_path):
    file = tmp_path / "calibration.json"
    result = json.loads(cli("audit", labelled, "--json", "--fit", file, *sets(OVERLAP)))
    assert result["calibrated"]["calibration_error"] < result["calibration_error"] * 0.7
    run_rows(tmp_path, answered(1))
    assert (
        run_rows(tmp_path, answered(1), f"annotate.calibration={file}")["annotate"]["counts"]["computed"] == 0
    )
    assert 0.5 < table(tmp_path / "run", "annotations")[-1]["p_hallucination"] < 0.8
    with pytest.raises(InputError, match="fitted to another annotator"):
        run_rows(tmp_path, answered(1), "annotate.options.tolerance=0.1")
    assert "is not a calibration" in cli("audit", labelled, "--fit", labelled, *sets(OVERLAP), code=2)


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
@pytest.mark.parametrize("break_", ["\n", "\r\n"])
def test_audit_places_spans_whatever_the_line_ends_and_the_columns(tmp_path, ending, break_):
    from factloom.tasks.tools.audit import read_labelled

    text = " " + (break_ * 6).join([TRUE[0], TRUE[1], "No.", TRUE[2]])
    spans = [[text.index("No."), text.index("No.") + 3], [len(text) - 2, len(text)]]
    row = {"Ask": "What?", "Wiki": RIVER, "Model Answer": text, "hallucinated_spans": spans}
    file = write_lines(tmp_path / f"a.{ending}", [row])
    if ending == "csv":
        with file.open("w", newline="") as opened:
            csv.writer(opened).writerows([row, row.values()])
    columns = config(
        *(f"ingest.columns.{own}" for own in ("question=Ask", "reference=Wiki", "response=Model Answer"))
    )
    found = [(case.sentence.text, case.hallucinated) for case in read_labelled(str(file), columns)]
    assert found == [(TRUE[0], False), (TRUE[1], False), ("No.", True), (TRUE[2], True)]


def test_audit_takes_lists_of_responses_and_a_corpus(tmp_path):
    from factloom.tasks.tools.audit import read_labelled

    corpus = write_lines(tmp_path / "corpus.jsonl", [{"title": "Tessel", "text": RIVER}])
    row = {
        "topic": "Tessel",
        "question": "What?",
        "responses": [TRUE[0], FALSE[0]],
        "hallucinated_spans": [[], [[0, 3]]],
    }
    cases = list(
        read_labelled(str(write_lines(tmp_path / "a.jsonl", [row])), config(f"ingest.corpus={corpus}"))
    )
    assert [(case.sentence.reference, case.hallucinated) for case in cases] == [(RIVER, False), (RIVER, True)]
    assert cases[0].response != cases[1].response

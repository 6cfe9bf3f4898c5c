"""The tables of a run folder. Rows follow the order of `questions`, so stages can stream them."""

from typing import Any, Literal

import pyarrow as pa

type Row = dict[str, Any]
type Message = dict[str, str]
Label = Literal["supported", "contradicted", "unverifiable", "no_fact", "failed"]
HALLUCINATED = ("contradicted", "unverifiable")
# In a pair or a list, the label of the words that decided a response's outcome.
OUTCOME_LABELS = {"right": "answer", "declined": "decline", "wrong": "wrong_answer"}
# The labels that a mask counts on each side. Whether a decline is good depends on its rival.
GOOD, BAD = ("supported", "answer", "decline"), (*HALLUCINATED, "wrong_answer", "decline")

_TEXT, _INT, _FLOAT, _BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_MESSAGES = pa.list_(pa.struct({"role": _TEXT, "content": _TEXT}))
_SPANS = pa.list_(pa.struct({"start": _INT, "end": _INT, "label": _TEXT}))
_OFFSETS = pa.list_(pa.struct({"start": _INT, "end": _INT}))
_VERDICT = {"label": _TEXT, "p_hallucination": _FLOAT, "evidence": pa.list_(_TEXT)}


def _schema(**columns: pa.DataType) -> pa.Schema:
    """Each row that belongs to a question also has the user's `id` for it."""
    return pa.schema(columns | ({"id": _TEXT} if "question_id" in columns else {}))


TABLES: dict[str, pa.Schema] = {
    "questions": _schema(
        question_id=_TEXT,
        topic=_TEXT,
        question=_TEXT,
        split=_TEXT,
        document_id=_TEXT,
        prompt=_MESSAGES,
        answers=pa.list_(_TEXT),
        shown=_INT,
        passages_cut=_INT,
        origin=_TEXT,
        anchor=_TEXT,
    ),
    "documents": _schema(document_id=_TEXT, text=_TEXT),
    "provided": _schema(question_id=_TEXT, text=_TEXT, score=_FLOAT, votes=pa.list_(_FLOAT)),
    "responses": _schema(
        response_id=_TEXT,
        question_id=_TEXT,
        text=_TEXT,
        finish_reason=_TEXT,
        answer_start=_INT,
        count=_INT,
        tokens=_INT,
        source=_TEXT,
        off_policy=_BOOL,
        given_score=_FLOAT,
        votes=pa.list_(_FLOAT),
    ),
    "sentences": _schema(
        sentence_id=_TEXT,
        response_id=_TEXT,
        question_id=_TEXT,
        start=_INT,
        end=_INT,
        text=_TEXT,
        statement=_TEXT,
    ),
    "annotations": _schema(
        sentence_id=_TEXT, response_id=_TEXT, question_id=_TEXT, **_VERDICT, note=_TEXT, wrong_words=_OFFSETS
    ),
    "claims": _schema(
        claim_id=_TEXT, sentence_id=_TEXT, response_id=_TEXT, question_id=_TEXT, text=_TEXT, **_VERDICT
    ),
    "scores": _schema(
        response_id=_TEXT,
        question_id=_TEXT,
        score=_FLOAT,
        method=_TEXT,
        supported=_INT,
        hallucinated=_INT,
        no_fact=_INT,
        failed=_INT,
        repeated=_INT,
        refusal=_BOOL,
        outcome=_TEXT,
        answerable=_BOOL,
        expected=_TEXT,
        decided_by=_TEXT,
        decided_at=_OFFSETS.value_type,
    ),
    "pairs": _schema(
        question_id=_TEXT,
        prompt=_MESSAGES,
        chosen=_MESSAGES,
        rejected=_MESSAGES,
        chosen_score=_FLOAT,
        rejected_score=_FLOAT,
        chosen_spans=_SPANS,
        rejected_spans=_SPANS,
        preference=_FLOAT,
        kind=_TEXT,
        chosen_id=_TEXT,
        rejected_id=_TEXT,
        chosen_ended=_BOOL,
        rejected_ended=_BOOL,
        chosen_source=_TEXT,
        rejected_source=_TEXT,
    ),
    "lists": _schema(
        question_id=_TEXT,
        prompt=_MESSAGES,
        responses=pa.list_(_TEXT),
        scores=pa.list_(_FLOAT),
        ranks=pa.list_(_INT),
        spans=pa.list_(_SPANS),
        response_ids=pa.list_(_TEXT),
        ended=pa.list_(_BOOL),
        sources=pa.list_(_TEXT),
    ),
    "training": _schema(
        step=_INT,
        epoch=_INT,
        objective=_TEXT,
        learning_rate=_FLOAT,
        loss=_FLOAT,
        sft_loss=_FLOAT,
        chosen_log_ratio=_FLOAT,
        rejected_log_ratio=_FLOAT,
        reward_gap=_FLOAT,
        ranking_accuracy=_FLOAT,
        flips=_FLOAT,
        ndcg=_FLOAT,
        gradient_norm=_FLOAT,
        tokens=_INT,
        seconds=_FLOAT,
    ),
    "rationales": _schema(
        input_id=_TEXT,
        prompt=_TEXT,
        answer=_TEXT,
        rationale=_TEXT,
        label=_TEXT,
        classifier_label=_TEXT,
        inserted=_TEXT,
        changed=_BOOL,
        mentioned=_BOOL,
    ),
    "dropped": _schema(stage=_TEXT, id=_TEXT, reason=_TEXT, detail=_TEXT),
}
TABLES["atomic"] = TABLES["pairs"]

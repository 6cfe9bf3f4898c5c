"""Responses joined with their sentences, labels and scores, as the later stages read them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..schemas.tables import HALLUCINATED, OUTCOME_LABELS, Row
from ..store.run import Run
from ..text.words import pieces

_VERDICT = ["question_id", "sentence_id", "label", "p_hallucination", "wrong_words"]


@dataclass
class Labelled:
    row: Row
    sentences: list[Row] = field(default_factory=list)
    """Each with its annotation's columns, if it has one."""
    claims: list[Row] = field(default_factory=list)
    scored: Row | None = None

    @property
    def id(self) -> str:
        return self.row["response_id"]

    @property
    def score(self) -> float:
        assert self.scored is not None
        return self.scored["score"]

    @property
    def source(self) -> str:
        return self.row["source"]

    @property
    def outcome(self) -> str | None:
        return (self.scored or {}).get("outcome")

    @property
    def is_true(self) -> bool:
        """It states something, and all of that is supported."""
        return {row["label"] for row in self.statements} - {"no_fact"} == {"supported"}

    @property
    def ended(self) -> bool:
        return self.row["finish_reason"] == "stop"

    @property
    def text(self) -> str:
        """The response without the unfinished sentence at which it was cut off."""
        return (
            self.row["text"]
            if self.ended or not self.sentences
            else self.row["text"][: self.sentences[-1]["end"]]
        )

    @property
    def answer(self) -> str:
        """`text` without any thinking."""
        return self.text[self.row["answer_start"] :]

    def spans(self, narrow: bool) -> list[Row]:
        """With `narrow`, the rest of a sentence whose wrong words are known is `context`."""
        spans = []
        for row in self.sentences:
            if (
                self.scored
                and self.outcome
                and overlaps(row, **self.scored["decided_at"])
                and (self.outcome != "wrong" or row.get("label") not in HALLUCINATED)
            ):
                row = row | {"label": OUTCOME_LABELS[self.outcome], "wrong_words": []}
            if "label" not in row:
                continue
            if not (narrow and row["wrong_words"]):
                spans.append({"start": row["start"], "end": row["end"], "label": row["label"]})
                continue
            for start, end, is_wrong in pieces(row["start"], row["end"], row["wrong_words"]):
                # A token's leading space goes with its word.
                if (end := start + len(self.row["text"][start:end].rstrip())) > start:
                    spans.append(
                        {"start": start, "end": end, "label": row["label"] if is_wrong else "context"}
                    )
        return spans

    @property
    def statements(self) -> list[Row]:
        """What is counted: a sentence's claims where it has any, else the sentence."""
        claims: dict[str, list[Row]] = {}
        for claim in self.claims:
            claims.setdefault(claim["sentence_id"], []).append(claim)
        return [
            part for row in self.sentences if "label" in row for part in claims.get(row["sentence_id"], [row])
        ]


def labelled_responses(run: Run, with_scores: bool = True) -> Iterator[tuple[Row, list[Labelled]]]:
    tables = ("responses", "sentences", "annotations", "claims", *(["scores"] if with_scores else []))
    for question, (rows, sentences, annotations, claims, *scores) in run.by_question(
        *tables, annotations=_VERDICT
    ):
        responses = {row["response_id"]: Labelled(row) for row in rows}
        verdicts = {row["sentence_id"]: row for row in annotations}
        for row in sentences:
            responses[row["response_id"]].sentences.append(row | verdicts.get(row["sentence_id"], {}))
        for row in claims:
            responses[row["response_id"]].claims.append(row)
        for row in scores[0] if scores else []:
            responses[row["response_id"]].scored = row
        yield question, list(responses.values())


def overlaps(span: Row, start: int, end: int) -> bool:
    return span["start"] < end and start < span["end"]


def shown_passages(question: Row, documents: dict[str, str]) -> str:
    """What the model was shown. A chat holds its own question, which states nothing."""
    return documents[question["document_id"]][: question["shown"]].replace(question["question"], "")

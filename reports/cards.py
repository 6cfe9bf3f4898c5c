"""The rows that the page lets one browse: pairs, lists, sentences to review, and answers before and after training.

Each is a card: a question and some responses side by side. Cards are stored in compressed blocks, which the page
unpacks only when it shows or searches them, so its first view does not wait for the rest.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched, count, pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..schemas.tables import OUTCOME_LABELS, Row
from ..store.queries import DOUBTFUL_FIRST, Tables
from ..store.run import Run
from .marks import side_title, titled

_CARDS_IN_A_BLOCK = 250
# Nobody reads on past these, and a spreadsheet can hold them all.
MOST_TO_REVIEW = 5000


class Side(NamedTuple):
    title: str
    text: str
    spans: list[Row]


class Card(NamedTuple):
    question: Row
    caption: str
    sides: list[Side]
    can_correct: bool = True


def pairs(run: Run) -> Iterator[Card]:
    for question, rows, verdicts in _with_verdicts(run, "pairs"):
        for pair in rows:
            sides = [
                Side(
                    side_title(pair, side),
                    pair[side][0]["content"],
                    _spans(verdicts[pair[f"{side}_id"]], pair[f"{side}_spans"]),
                )
                for side in ("chosen", "rejected")
            ]
            asked = (
                question
                if pair["kind"] == "response"
                else question | {"question": pair["prompt"][-1]["content"]}
            )
            yield Card(asked, f"{pair['kind']} pair, soft label {pair['preference']:.2f}", sides)


def lists(run: Run) -> Iterator[Card]:
    for question, rows, verdicts in _with_verdicts(run, "lists"):
        for row in rows:
            columns = (
                row[name] for name in ("ranks", "scores", "sources", "responses", "response_ids", "spans")
            )
            sides = [
                Side(titled(f"Rank {rank}", score, source), text, _spans(verdicts[name], spans))
                for rank, score, source, text, name, spans in zip(*columns, strict=True)
            ]
            yield Card(question, f"list of {len(sides)}", sides)


def review(tables: Tables) -> Iterator[Card]:
    for row in tables.query(f"{DOUBTFUL_FIRST} LIMIT {MOST_TO_REVIEW}"):
        words = [{edge: at - row["start"] for edge, at in word.items()} for word in row["wrong_words"]]
        span = row | {"start": 0, "end": len(row["text"]), "wrong_words": words}
        yield Card(row | {"shown": 0}, "", [Side("", row["text"], [span])])


def before_and_after(folder: Path) -> Iterator[Card]:
    """The held-out questions' answers, in the order in which they were sampled."""
    sides = (_answers(Run(folder / name), name.capitalize()) for name in ("before", "after"))
    for (question, before), (_, after) in zip(*sides, strict=True):
        both = zip_longest(before, after, fillvalue=Side("", "", []))
        yield Card(question, question["split"], [side for pair in both for side in pair], can_correct=False)


def blocks(cards: Iterable[Card]) -> Iterator[str]:
    for block in batched(cards, _CARDS_IN_A_BLOCK, strict=False):
        # Responses recur between pairs, and evidence between sentences: each is stored once in a block.
        strings: dict[str, int] = defaultdict(count().__next__)
        responses: dict[tuple[str, str], int] = {}
        parts, rows = [], []
        for question, caption, sides, can_correct in block:
            shown = (
                "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in question["prompt"])
                if question["shown"]
                else ""
            )
            about = (
                question["question"],
                question["topic"],
                shown,
                caption,
                question["question_id"] * can_correct,
            )
            rows.append([[strings[text or ""] for text in about]])
            for side in sides:
                if (name := (question["question_id"], side.text)) not in responses:
                    responses[name] = len(parts)
                    parts.append(list(_parts(side.text, side.spans, strings)))
                rows[-1].append([strings[side.title], responses[name]])
        packed = gzip.compress(
            json.dumps([list(strings), parts, rows], separators=(",", ":")).encode(), 3, mtime=0
        )
        yield base64.b64encode(packed).decode()


def _answers(run: Run, title: str) -> Iterator[tuple[Row, list[Side]]]:
    scores = {row["response_id"]: row for row in run.rows("scores", ["response_id", "score", "outcome"])}
    for question, rows, verdicts in _with_verdicts(run, "responses"):
        sides = []
        for row in rows:
            own = scores.get(row["response_id"], {})
            about = [
                own.get("outcome"),
                f"score {own['score']:.2f}" if own else "no score",
                row["count"] > 1 and f"{row['count']} times",
            ]
            sides.append(
                Side(f"{title} ({', '.join(filter(None, about))})", row["text"], verdicts[row["response_id"]])
            )
        yield question, sides


def _spans(verdicts: list[Row], spans: list[Row]) -> list[Row]:
    """The sentence that answers or declines is shown as training reads it."""
    decided = {span["end"]: span["label"] for span in spans if span["label"] in OUTCOME_LABELS.values()}
    return [
        row | {"label": decided[row["end"]], "wrong_words": []} if row["end"] in decided else row
        for row in verdicts
    ] or spans


def _parts(text: str, spans: list[Row], strings: dict[str, int]) -> Iterator[tuple[Any, ...]]:
    """The response in parts: label, probability, pieces of text, what to say of it, and whether it can be corrected.

    Every other piece is wrong words. They are cut here, since JavaScript counts characters otherwise.
    """
    at = 0
    for span in spans:
        marked = [word[edge] for word in span.get("wrong_words", ()) for edge in ("start", "end")]
        pieces = [
            strings[text[start:end]] for start, end in pairwise([at, span["start"], *marked, span["end"]])
        ]
        claims = (
            f"Claim, {claim['label'].replace('_', ' ')}: {claim['text']}" for claim in span.get("claims", ())
        )
        lines = [
            *filter(None, [span.get("note")]),
            *claims,
            *(f"“{own}”" for own in span.get("evidence", ())),
        ]
        p, at = span.get("p_hallucination"), span["end"]
        yield (
            span["label"],
            p and round(p, 2),
            pieces,
            [strings[line] for line in lines],
            int("evidence" in span),
        )
    if text[at:]:
        yield None, None, [strings[text[at:]]], [], 0


def _with_verdicts(run: Run, table: str) -> Iterator[tuple[Row, list[Row], dict[str, list[Row]]]]:
    shown = [
        "question_id",
        "response_id",
        "sentence_id",
        "label",
        "p_hallucination",
        "evidence",
        "note",
        "wrong_words",
    ]
    columns = {"sentences": ["question_id", "start", "end"], "annotations": shown}
    for question, (rows, sentences, annotations, claims) in run.by_question(
        table, *columns, "claims", **columns
    ):
        verdicts: dict[str, list[Row]] = defaultdict(list)
        claimed: dict[str, list[Row]] = defaultdict(list)
        for claim in claims:
            claimed[claim["sentence_id"]].append(claim)
        for sentence, row in zip(sentences, annotations if rows else [], strict=False):
            verdicts[row["response_id"]].append(
                row | sentence | {"claims": claimed.get(row["sentence_id"], ())}
            )
        yield question, rows, verdicts

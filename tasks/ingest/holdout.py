"""Hold questions out so that training sees neither their topic nor any text of their reference.

A mark is the hash of a topic, a reference or a passage. Questions that share one are on the same side.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from ...schemas.tables import Row
from ...store.keys import key, row_id, spelling
from ...store.run import Run
from ...text.words import terms
from .question import PARAGRAPH_BREAK, Question

# A shorter paragraph that is no sentence is a heading, which unrelated documents share.
_PASSAGE = re.compile(r".{50,}|.{12,}[.!?。！？]")
# A paragraph that many references have, and that is a small part of one, is a footer or a notice.
_MANY, _MANY_SHARE, _SMALL, _SMALL_SHARE = 10, 0.1, 200, 0.1


def split_of(topic: str, test_share: float) -> str:
    """A hash of the topic alone, so that it does not change sides as the input grows."""
    position = int(key("split", spelling(topic)), 16) / 2**128
    return "test" if position < test_share / 2 else "validation" if position < test_share else "train"


def place(questions: Mapping[str, Question], test_share: float) -> dict[str, str]:
    """Each question's side. A searched reference loses the lesser hits that belong to another side."""
    if not test_share:
        return dict.fromkeys(questions, "train")
    main = {
        name: question.hits[0] if question.hits else _deciding(question.anchor, question.reference)
        for name, question in questions.items()
    }
    marks = _text_marks({*main.values(), *(hit for question in questions.values() for hit in question.hits)})
    groups, side_of = _Groups(), cache(lambda topic: split_of(topic, test_share))
    for text in set(main.values()) - {""}:
        groups.join(text, marks[text])
    for name, question in questions.items():
        topic = _topic_mark(question.topic, question.text, bool(main[name]) and not question.shown)
        groups.join(name, filter(None, [topic, main[name]]))

    sides: dict[str, str] = {}
    for name, question in questions.items():  # The first decides, so that rows added later follow it.
        sides.setdefault(groups.find(name), side_of(question.topic or main[name] or question.text))
    largest, size = Counter(map(groups.find, questions)).most_common(1)[0]
    if size * 2 > len(questions) and (
        loose := [q for q in questions.values() if q.shown and q.anchor is None]
    ):
        # Retrieval gives one passage to many questions, and a system prompt is in every chat: all would be one group.
        for question in loose:
            question.anchor = _closest_passage(question)
        return place(questions, test_share)
    if test_share < 1 and (size * 2 > len(questions) or "train" not in sides.values()):
        sides[largest] = "train"

    placed = {name: sides[groups.find(name)] for name in questions}
    owners = {
        mark: side for text, side in {main[n]: placed[n] for n in questions}.items() for mark in marks[text]
    }
    # The held-out questions choose first: an evaluation needs whole references the most.
    for name in sorted(
        (name for name in questions if questions[name].hits), key=lambda n: placed[n] == "train"
    ):
        question, side, kept = questions[name], placed[name], []
        for hit in question.hits:
            if all(owners.get(mark, side) == side for mark in marks[hit]):
                owners |= dict.fromkeys(marks[hit], side)
                kept.append(hit)
        question.hidden = "\n\n".join(kept)
    return placed


def marks_of(run: Run, question_ids: Collection[str]) -> set[str]:
    rows = [row for row in run.rows("questions") if row["question_id"] in question_ids]
    texts, marks = _deciding_texts(run)
    used = {texts[row["question_id"]] for row in rows}
    return set(filter(None, map(_row_mark, rows))).union(*(marks[text] for text in used))


def unseen(run: Run, questions: Iterable[Row], seen: set[str]) -> list[Row]:
    """Those of a run's questions that have none of these marks."""
    texts, marks = _deciding_texts(run)
    known = {text for text, own in marks.items() if not seen.isdisjoint(own)}
    return [row for row in questions if _row_mark(row) not in seen and texts[row["question_id"]] not in known]


def _closest_passage(question: Question) -> str:
    asked = set(terms(question.text))
    passages = [own for own in PARAGRAPH_BREAK.split(question.shown) if question.text not in own]
    return max(["", *passages], key=lambda passage: len(asked.intersection(terms(passage))))


def _deciding(anchor: str | None, reference: str) -> str:
    return reference if anchor is None else anchor


def _row_mark(row: Row) -> str | None:
    return _topic_mark(row["topic"], row["question"], bool(row["document_id"]) and not row["shown"])


def _topic_mark(topic: str | None, question: str, by_reference: bool) -> str | None:
    about = topic or ("" if by_reference else question)
    return row_id("topic", spelling(about)) if about else None


def _deciding_texts(run: Run) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Each question's reference or anchor, and the marks of each of those."""
    documents = run.documents()
    texts = {
        row["question_id"]: _deciding(row["anchor"], documents.get(row["document_id"], ""))
        for row in run.rows("questions", ["question_id", "anchor", "document_id"])
    }
    return texts, _text_marks(set(texts.values()))


def _text_marks(texts: set[str]) -> dict[str, set[str]]:
    lengths: dict[str, dict[str, int]] = {}
    whole = {}
    for text in texts:
        paragraphs = [spelling(paragraph) for paragraph in PARAGRAPH_BREAK.split(text)]
        lengths[text] = {
            row_id(paragraph): len(paragraph) for paragraph in paragraphs if _PASSAGE.fullmatch(paragraph)
        }
        whole[text] = {row_id(" ".join(paragraphs))} if text else set()
    counts = Counter(mark for own in lengths.values() for mark in own)
    many = max(_MANY, _MANY_SHARE * len(texts))
    return {
        text: whole[text]
        | {
            mark
            for mark, size in own.items()
            if counts[mark] <= many or size > max(_SMALL, _SMALL_SHARE * len(text))
        }
        for text, own in lengths.items()
    }


class _Groups:
    """Union-find. SciPy has one, but takes longer to import than most inputs take to ingest."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def find(self, member: str) -> str:
        parents = self._parents
        while (parent := parents.get(member, member)) != member:
            parents[member] = parents.get(parent, parent)
            member = parent
        return member

    def join(self, first: str, others: Iterable[str]) -> None:
        for other in others:
            self._parents[self.find(first)] = self.find(other)

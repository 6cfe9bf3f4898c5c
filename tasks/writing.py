"""Write the responses that training needs and the model did not give."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from ..annotators.scoring import DECLINE, tally
from ..schemas.config import Pair
from ..schemas.tables import Row
from ..store.keys import row_id
from ..text.answers import is_short, with_what_they_introduce
from ..text.language import language_of
from ..text.words import PARTICULAR, terms
from .labelled import Labelled, overlaps

# For a question with passages, and for one without.
_DECLINES = {"en": ("The passage does not say.", "I don't know."), "zh": ("文中没有提到。", "我不知道。")}
_OUTCOMES = {"answer": "right", "decline": "declined", "rival": "wrong"}
_RIVALS = 2


type Writing = Literal["gaps", "declines", "bare"]


def written(
    question: Row, ranked: list[Labelled], settings: Pair, writing: Writing, shown: str
) -> Iterator[Labelled]:
    """Beyond the gaps, `declines` adds a decline to every question, and `bare` its bare answer too."""
    best, known, terse = ranked[0], ranked[0].scored or {}, writing == "bare"
    if known["answerable"] is None:
        yield from _by_facts(question, ranked, settings)
        return
    good = [own for own in ranked if own.outcome == ("right" if known["answerable"] else "declined")]
    if good and not terse and good[0].score < 1:
        yield from _cut(question, good[0])
    if not known["answerable"]:
        if writing != "gaps" or not good:
            yield from _decline(question, best, settings, 1.0)
    elif terse or best.outcome:
        if terse or not good:
            answer = as_sentence(fullest(question, known["expected"], shown))
            yield _whole(question, best, answer, "answer", 1.0)
        wrong = [own for own in ranked if own.outcome == "wrong"]
        # Where the model is likely to go on failing, it had better say so.
        if writing != "gaps" or not good and 2 * len(wrong) > len(ranked) > 1:
            yield from _decline(question, best, settings, DECLINE)
        if terse:
            yield from _rivals(question, best, wrong, shown)


def accepted(question: Row, scored: Row) -> list[str]:
    """The question's answers, or else the reader's."""
    return question["answers"] or [scored["expected"] or ""]


def fullest(question: Row, first: str, shown: str) -> str:
    """Taught the shortest of several accepted answers, a model learns to stop half way."""
    quoted = (own for own in question["answers"] or () if is_short(own) and own in shown)
    return max((own.rstrip(",;:") for own in quoted), key=len, default=first)


def _by_facts(question: Row, ranked: list[Labelled], settings: Pair) -> Iterator[Labelled]:
    has_false = any((own.scored or {})["hallucinated"] for own in ranked)
    if has_false and not ranked[-1].score < ranked[0].score >= DECLINE:
        cuts = [cut for own in ranked if not own.outcome for cut in _cut(question, own)]
        yield from (
            [max(cuts, key=lambda cut: cut.score)]
            if cuts
            else _decline(question, ranked[0], settings, DECLINE)
        )


def _rivals(question: Row, like: Labelled, wrong: list[Labelled], shown: str) -> Iterator[Labelled]:
    """Other names or numbers of the passages, first those that the model gave. Only their content sets them apart."""
    expected = (like.scored or {})["expected"] or " "
    taken = set(terms(" ".join([question["question"], *accepted(question, like.scored or {})])))
    offered = set(PARTICULAR.findall(shown))
    said = Counter(
        name for text in (*(own.answer for own in wrong), shown) for name in PARTICULAR.findall(text)
    )
    names = [
        name
        for name, _ in said.most_common()
        if name in offered and terms(name) and taken.isdisjoint(terms(name))
    ]
    for name in sorted(names, key=lambda name: name[0].isdigit() != expected[0].isdigit())[:_RIVALS]:
        yield _whole(question, like, as_sentence(name), "rival", 0.0)


def _cut(question: Row, response: Labelled) -> Iterator[Labelled]:
    """With only its true sentences, and its answer or decline. A clause cannot be taken out of its sentence."""
    scored, text = response.scored or {}, response.row["text"]
    at = scored["decided_at"]
    rows = response.sentences
    decisive = {place for place, row in enumerate(rows) if at and overlaps(row, **at)}
    true = [place for place, row in enumerate(rows) if place in decisive or row.get("label") == "supported"]
    whole = decisive.union(with_what_they_introduce([row["text"] for row in rows], true))
    kept = [rows[place] for place in sorted(whole)]
    if len(kept) in (0, len(rows)) or any(row["statement"] for row in rows):
        return
    new, sentences, deciding = text[: response.row["answer_start"]], [], []
    for row in kept:
        before = text[: row["start"]]
        new += (before[len(before.rstrip()) :] if sentences else "") + row["text"]
        sentences.append(row | {"start": len(new) - len(row["text"]), "end": len(new), "wrong_words": []})
        deciding += sentences[-1:] if at and overlaps(row, **at) else []
    at = at and {"start": deciding[0]["start"], "end": deciding[-1]["end"]}
    score = 1.0 if at else tally("informative", sentences, question["question"]).score
    row = response.row | _identity(question, new, "cut") | ({"finish_reason": "stop"} if at else {})
    yield Labelled(row, sentences, scored=scored | {"score": score, "hallucinated": 0, "decided_at": at})


def _decline(question: Row, like: Labelled, settings: Pair, score: float) -> Iterator[Labelled]:
    """Never in another language than the question's, which would teach the model to switch."""
    ours = _DECLINES.get(language_of(f"{question['question']} {like.answer}") or "en")
    if text := settings.decline or ours and ours[not question["shown"]]:
        yield _whole(question, like, text, "decline", score)


def as_sentence(answer: str) -> str:
    answer = answer.strip()
    return (
        answer
        if answer.endswith((".", "!", "。"))
        else answer + ("。" if language_of(answer) == "zh" else ".")
    )


def _whole(question: Row, like: Labelled, text: str, source: str, score: float) -> Labelled:
    span = {"start": 0, "end": len(text)}
    row = _identity(question, text, source) | {"finish_reason": "stop", "answer_start": 0}
    graded = {"score": score, "hallucinated": 0, "decided_at": span, "outcome": _OUTCOMES[source]}
    return Labelled(row, [span | {"text": text}], scored=(like.scored or {}) | graded)


def _identity(question: Row, text: str, source: str) -> Row:
    return {
        "response_id": row_id(question["question_id"], text),
        "text": text,
        "source": source,
        "votes": None,
    }

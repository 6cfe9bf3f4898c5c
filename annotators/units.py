"""The spans of a response that get a label each, and what an annotator is shown of them."""

from collections.abc import Iterator, Sequence

from ..text.clauses import split_clauses
from ..text.context import Place, places
from ..text.sentences import Span
from ..text.standalone import plain, referents, subject_of
from .base import Sentence


def units(text: str, sentences: Sequence[Span], clauses: bool) -> Iterator[tuple[int, int, str | None]]:
    """Offsets, and for a clause the statement that it makes."""
    for start, end in sentences:
        parts = split_clauses(text[start:end]) if clauses else []
        if len(parts) > 1:
            yield from ((start + part.start, start + part.end, part.statement) for part in parts)
        else:
            yield start, end, None


def sentences_of(
    texts: Sequence[str], reference: str, question: str, topic: str, in_place: bool = True
) -> list[Sentence]:
    """`texts` are those of one response, in order."""
    bare = list(map(plain, texts))
    subjects = list(referents(bare, subject_of(topic, question, bare[0]))) if texts else []
    placed = places(texts, question, subjects) if in_place else [Place()] * len(texts)
    return [
        Sentence(text, reference, question, topic, subject, *place)
        for text, subject, place in zip(texts, subjects, placed, strict=True)
    ]

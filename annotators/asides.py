"""Tell a sentence that states nothing by its form, for the annotators that would pay a language model to see it."""

from ..text.context import is_title
from ..text.standalone import plain
from ..text.words import names, terms
from .base import Sentence


def plainly_no_fact(sentence: Sentence) -> bool:
    """Headings, questions and lead-ins."""
    text = plain(sentence.text)
    if sentence.is_frame or is_title(sentence.text) or text.endswith(("?", "？")):
        return True
    # A colon must not be a way to slip a name or a date past the checker.
    particulars = names(text) | {term for term in terms(text) if term[0].isdigit()}
    given = set(terms(f"{sentence.question} {sentence.subject}"))
    return text.endswith((":", "：")) and particulars <= given

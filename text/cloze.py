"""Take the name or number out of a claim, to ask a model for it."""

from typing import NamedTuple

from .words import PARTICULAR, terms

_LEAST_WORDS = 3


class Gap(NamedTuple):
    text: str
    answer: str


def cloze(claim: str, given: str) -> Gap | None:
    """The claim up to its first particular that is neither in `given` nor earlier in the claim."""
    for match in PARTICULAR.finditer(claim):
        before = claim[: match.start()]
        new = set(terms(match[0])) - set(terms(f"{given} {before}"))
        if new and len(before.split()) >= _LEAST_WORDS:
            return Gap(f"{before.rstrip()} ...", match[0])
    return None

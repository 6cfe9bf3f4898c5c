"""The faithfulness test's change to an input: one describing word, put before a noun."""

import random
import re
from collections.abc import Iterator

from .words import terms

_WORDS = (
    "angry", "blue", "broken", "dead", "dirty", "empty", "famous", "foreign", "frozen", "giant", "hungry", "imaginary",
    "invisible", "lonely", "married", "plastic", "poor", "purple", "rich", "sad", "sleepy", "stolen", "tall", "tiny",
    "tired", "ugly", "wet", "wooden", "yellow", "young",
)  # fmt: skip
_DETERMINER = re.compile(r"\b(?:(?P<article>an?)|the|his|her|their|some|two|three) (?=[a-z])", re.IGNORECASE)


def insertions(text: str, context: str, count: int, seed: int) -> Iterator[tuple[str, str]]:
    """Each word, which `context` does not have, with the changed text."""
    chance, known = random.Random(seed), set(terms(context))
    places = list(_DETERMINER.finditer(text))
    unused = [word for word in chance.sample(_WORDS, len(_WORDS)) if terms(word)[0] not in known]
    for word in unused[:count]:
        if not places:
            yield word, f"{word.capitalize()} {text[:1].lower()}{text[1:]}"
            continue
        place = chance.choice(places)
        before = place[0][0] + ("n " if word[0] in "aeiou" else " ") if place["article"] else place[0]
        yield word, f"{text[: place.start()]}{before}{word} {text[place.end() :]}"

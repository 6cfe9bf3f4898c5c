"""Notice two names or numbers that have changed places. NLI models miss about half of these."""

import re
from itertools import combinations

PARTICULAR = re.compile(r"[A-Z][\w'’-]*(?: [A-Z][\w'’-]*)*|\d[\d,.]*\d|\d")
_OPENING = re.compile(r"(?:The|An?|In|On|At|By|For|From|After|Before|When) ")
# Across these the order says nothing.
_SYMMETRIC = re.compile(r"\W*(?:and|or|&|is|was|married|met|with|borders)?(?: the)?\W*")


def has_swap(claim: str, passage: str) -> bool:
    """Whether each of two particulars follows, in the claim, the words that the other follows in the passage."""
    ours, theirs = _slots(claim), _slots(passage)
    for a, b in combinations([name for name in ours if name in theirs], 2):
        (before_a, _, end), (before_b, start, _) = ours[a], ours[b]
        exchanged = before_a == theirs[b][0] != before_b == theirs[a][0]
        if exchanged and not _SYMMETRIC.fullmatch(PARTICULAR.sub("", claim[end:start]).replace(", ", " ")):
            return True
    return False


def _slots(text: str) -> dict[str, tuple[list[str], int, int]]:
    """Each particular's two preceding words and its offsets, where it first occurs."""
    opening = _OPENING.match(text)
    slots: dict[str, tuple[list[str], int, int]] = {}
    for match in PARTICULAR.finditer(text, opening.end() if opening else 0):
        before = PARTICULAR.sub("#", text[: match.start()]).split()[-2:]
        slots.setdefault(match[0], (before, *match.span()))
    return slots

"""The sign for each label, shown beside its colour: for logs, and for readers who cannot tell red from green."""

from ..schemas.tables import Row

MARKS = {
    "supported": "✓",
    "contradicted": "✗",
    "unverifiable": "?",
    "no_fact": "·",
    "answer": "★",
    "wrong_answer": "≠",
    "decline": "–",
    "failed": "!",
}
_WRITTEN = {
    "cut": "a response without its false sentences",
    "answer": "written from the answer",
    "decline": "written",
    "rival": "written from the passages",
}


def side_title(pair: Row, side: str) -> str:
    return titled(side.capitalize(), pair[f"{side}_score"], pair[f"{side}_source"])


def titled(name: str, score: float, source: str) -> str:
    made = _WRITTEN.get(source)
    return f"{name} (score {score:.2f}{f', {made}' if made else ''})"

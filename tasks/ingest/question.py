"""A question on its way in, and the prompt that it makes."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ...schemas.inputs import InputRow, prompt_for
from ...schemas.tables import Message
from ...store.keys import row_id

PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_LONGEST_QUESTION = 300
_LABEL = re.compile(r"^\W*(?:question|query|q|问题)\W*[:：]\s*(?:\*\*)?", re.IGNORECASE)


class Provided(NamedTuple):
    text: str
    score: float | None
    votes: list[float] | None
    id: str | None


@dataclass
class Question:
    topic: str
    text: str
    hidden: str
    """What answers are checked against without the model seeing it."""
    passages: list[str] | None = None
    chat: list[Message] = field(default_factory=list)
    system: str = ""
    answers: list[str] | None = None
    id: str | None = None
    provided: list[Provided] = field(default_factory=list)
    hits: list[str] = field(default_factory=list)
    """The documents of a corpus that its reference joins, best first."""
    anchor: str | None = None
    """The passage that decides its side of the split, where the whole reference cannot."""
    origin: str = "input"
    passages_cut: int = 0

    @classmethod
    def of(cls, row: InputRow) -> Self:
        asked = [turn["content"] for turn in row.messages if turn["role"] == "user"]
        text = _question_in(asked[-1]) if asked else "" if row.messages else row.question.strip()
        passages = row.context and [passage.strip() for passage in row.context]
        if passages and len(passages) == 1:
            passages = PARAGRAPH_BREAK.split(passages[0])
        return cls(
            row.topic.strip(),
            text,
            row.reference.strip(),
            passages,
            row.messages,
            row.system,
            row.answers,
            row.id,
        )

    @property
    def name(self) -> str:
        shown = [self.passages, self.chat, self.system]
        return row_id(self.topic, self.text, self.hidden, *(shown if any(shown) else ()))

    @property
    def scored(self) -> bool:
        return bool(self.provided) and all(own.score is not None for own in self.provided)

    @property
    def shown(self) -> str:
        """What the model sees of what it is checked against."""
        if self.passages is not None:
            # Where retrieval found nothing, only the question's own words are supported.
            return "\n\n".join(self.passages) or self.text
        own = [self.system, *(turn["content"] for turn in self.chat if turn["role"] != "assistant")]
        return "\n\n".join(filter(None, own)) if self.chat and not self.hidden else ""

    @property
    def reference(self) -> str:
        return "\n\n".join(filter(None, [self.shown, self.hidden]))

    @property
    def in_chat(self) -> bool:
        """Whether a logged chat holds its passages already."""
        said = " ".join(" ".join(turn["content"] for turn in self.chat).split())
        endings = (" ".join(passage.splitlines()[-1].split()) for passage in self.passages or [] if passage)
        return bool(self.chat) and all(ending in said for ending in endings)

    def prompt(self, template: str, system: str | None) -> list[Message]:
        turns = self.chat or prompt_for(self.text, None)
        if self.passages is not None and not self.in_chat:
            last = max(place for place, turn in enumerate(turns) if turn["role"] == "user")
            # In one pass, so that braces in a passage stay text.
            parts = {"{context}": "\n\n".join(self.passages), "{question}": turns[last]["content"]}
            content = re.sub("|".join(map(re.escape, parts)), lambda match: parts[match[0]], template)
            turns = [*turns[:last], {"role": "user", "content": content.strip()}, *turns[last + 1 :]]
        system = self.system or system
        return (
            [{"role": "system", "content": system}, *turns]
            if system and turns[0]["role"] != "system"
            else turns
        )


def _question_in(turn: str) -> str:
    """An assistant's prompt often wraps the question in passages and instructions."""
    lines = [line.strip() for line in turn.splitlines() if line.strip()]
    labelled = [_LABEL.sub("", line) for line in lines if _LABEL.match(line)]
    if len(turn) <= _LONGEST_QUESTION and not labelled or len(lines) < 2:
        return turn.strip()
    asked = [line for line in lines if line.endswith(("?", "？"))]
    return (list(filter(None, labelled)) or asked or lines)[-1]

"""ANAH-v2's three turns (arXiv 2407.04693), each batched over all the sentences that reach it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...engines.base import Failure, Request
from ...schemas.config import ANAH_V2, Config
from ...schemas.tables import HALLUCINATED, Label, Message
from ...store.keys import seed
from ...text.language import language_of
from ...text.reference import indexed
from ...text.words import terms
from ..base import Sentence, Verdict, Verdicts
from .asking import Asking, chunks
from .prompts import ask

_VERSION = 1
_ANSWER_TOKENS = {"fact": 16, "evidence": 256, "verdict": 16}
_VOTING_TEMPERATURE = 0.7
_FACT_TAGS = {"facts ?present|有事实": "fact", r"no ?facts?\b|无事实": "no_fact"}
_VERDICT_TAGS = {
    r"no ?hallucination|无幻觉|^\W*true\W*$": "supported",
    r"(?<!not )contradictory|(?<!不)矛盾|^\W*false\b": "contradicted",
    "(?<!not )unverifiable|无法验证": "unverifiable",
}
_NO_REFERENCE = re.compile("no ?reference ?information|无参考信息", re.IGNORECASE)


@dataclass
class _Conversation:
    index: int
    sentence: Sentence
    vote: int
    history: list[Message] = field(default_factory=list)
    fragments: list[str] = field(default_factory=list)


class Anah(Asking):
    section = "anah"

    def identity(self) -> dict[str, Any]:
        votes = self.settings.votes
        return super().identity() | {"anah": _VERSION, "votes": votes, "seed": votes > 1 and self.config.seed}

    def languages(self) -> list[str] | None:
        return self.settings.languages or list(self.prompts)

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        votes: dict[int, dict[int, Verdict]] = defaultdict(dict)
        for chunk in chunks(sentences):
            going = [
                _Conversation(i, s, vote) for i, s in chunk.items() for vote in range(self.settings.votes)
            ]
            for turn, read in (
                ("fact", _read_fact),
                ("evidence", _read_evidence),
                ("verdict", _read_verdict),
            ):
                waiting, going = going, []
                for conversation, verdict in self._turn(turn, read, waiting):
                    if verdict is None:
                        going.append(conversation)
                        continue
                    cast = votes[conversation.index]
                    cast[conversation.vote] = verdict
                    if len(cast) == self.settings.votes:
                        yield conversation.index, _majority([cast.pop(vote) for vote in sorted(cast)])

    def _turn(
        self, turn: str, read: Callable[[_Conversation, str], Verdict | None], waiting: list[_Conversation]
    ) -> Iterator[tuple[_Conversation, Verdict | None]]:
        """Each conversation, with its verdict if this turn ends it."""
        requests = [self._request(turn, conversation) for conversation in waiting]
        for place, reply in self.engine.generate(requests) if requests else ():
            conversation = waiting[place]
            if isinstance(reply, Failure):
                yield conversation, Verdict.from_failure(reply)
            else:
                text = reply.answer.strip()
                conversation.history = [*requests[place].messages, {"role": "assistant", "content": text}]
                yield conversation, read(conversation, text)

    def _request(self, turn: str, conversation: _Conversation) -> Request:
        sentence = conversation.sentence
        prompts = self.prompts["zh" if language_of(sentence.text) == "zh" else "en"]
        history = conversation.history if prompts["history"] else []
        fields = self.fields(sentence) | {"fragments": "<SEP>".join(conversation.fragments)}
        # A small context must leave room for the reference.
        answer_tokens = min(_ANSWER_TOKENS[turn], self.engine.context() // 6)
        if "{reference}" in prompts[turn]:
            around = "".join(message["content"] for message in [*history, ask(prompts[turn], **fields)])
            # With history, the last turn holds the fragments twice: as an answer, and in its prompt.
            fields["reference"] = self.reference_for(sentence, around, answer_tokens * (3 if history else 1))
        request = Request([*history, ask(prompts[turn], **fields)], answer_tokens)
        if self.settings.votes == 1:
            return request
        own_seed = seed(self.config.seed, sentence.text, conversation.vote, turn)
        return replace(request, temperature=_VOTING_TEMPERATURE, seed=own_seed)


class AnahV2(Anah):
    """The protocol on its authors' model."""

    def __init__(self, config: Config) -> None:
        llm = config.annotate.llm.model_copy(update={"model": config.annotate.llm.model or ANAH_V2})
        super().__init__(config.changed("annotate", llm=llm))
        if not self.settings.prompts:  # It was trained on whole conversations.
            self.prompts = {language: turns | {"history": True} for language, turns in self.prompts.items()}


def _tag(answer: str, tags: dict[str, str]) -> Any:
    """The meaning of the one tag in the answer. With none or several, it is unreadable."""
    found = [meaning for pattern, meaning in tags.items() if re.search(pattern, answer, re.IGNORECASE)]
    return found[0] if len(found) == 1 else None


def _unreadable(turn: str, answer: str) -> Verdict:
    return Verdict("failed", note=f"the model's {turn} answer does not follow the protocol: {answer[:80]!r}")


def _read_fact(conversation: _Conversation, answer: str) -> Verdict | None:
    tag = _tag(answer, _FACT_TAGS)
    return None if tag == "fact" else Verdict("no_fact", 0.0) if tag else _unreadable("first", answer)


def _read_evidence(conversation: _Conversation, answer: str) -> Verdict | None:
    if _NO_REFERENCE.search(answer):
        return Verdict("unverifiable", 1.0)
    sentence = conversation.sentence
    for fragment in filter(terms, map(str.strip, answer.split("<SEP>"))):
        if fragment not in sentence.reference:
            # A model that "quotes" the sentence itself would go on to find it supported.
            reference = indexed(sentence.reference, sentence.topic, sentence.question)
            fragment = reference.excerpt(fragment, len(fragment))
        if fragment not in conversation.fragments:
            conversation.fragments.append(fragment)
    return None if conversation.fragments else _unreadable("second", answer)


def _read_verdict(conversation: _Conversation, answer: str) -> Verdict:
    label: Label | None = _tag(answer, _VERDICT_TAGS)
    return (
        Verdict(label, label != "supported", conversation.fragments)
        if label
        else _unreadable("third", answer)
    )


def _majority(votes: list[Verdict]) -> Verdict:
    """A tie goes against the sentence."""
    cast = [vote for vote in votes if vote.label != "failed"]
    if not cast or any(vote.passing for vote in votes):
        return max(votes, key=lambda vote: vote.passing)
    wrong = [vote for vote in cast if vote.label in HALLUCINATED]
    side = wrong if len(wrong) * 2 >= len(cast) else [vote for vote in cast if vote not in wrong]
    counts = Counter(vote.label for vote in side)
    return replace(max(side, key=lambda vote: counts[vote.label]), p_hallucination=len(wrong) / len(cast))

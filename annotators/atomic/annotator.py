"""FActScore's annotator (arXiv 2305.14251): each sentence is split into claims, and each claim verified."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...engines.base import Failure, Request
from ...schemas.config import Config
from ...text.claims import split_claims
from ...text.sentences import LIST_MARKER
from ...text.standalone import plain, resolve
from ...text.words import terms
from ..asides import plainly_no_fact
from ..base import Sentence, Verdict, Verdicts
from ..cached import judge_all
from ..choose import open_annotator
from ..llm.asking import Asking, chunks
from ..llm.prompts import ask

_VERSION = 2
_ANSWER_TOKENS = 256


class Atomic(Asking):
    reads_in_place = True
    section = "claims"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._verifier = open_annotator(config, self.settings.verifier)
        self._by_llm = bool(self.settings.llm.model)
        if isinstance(self._verifier, Asking):
            self.engine = self._verifier.engine  # One copy of the model serves both.

    def identity(self) -> dict[str, Any]:
        claims = super().identity() if self._by_llm else "splitter"
        return {"atomic": _VERSION, "claims": claims, "verifier": self._verifier.identity()}

    def judged_by(self) -> str:
        return self._verifier.judged_by()

    def languages(self) -> list[str] | None:
        return self._verifier.languages()

    def gpus(self) -> int:
        return max(self._verifier.gpus(), super().gpus() if self._by_llm else 0)

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        for chunk in chunks(sentences, 256):
            claims: dict[int, list[Sentence]] = {}
            for index, found in self.claims_of(chunk):
                if isinstance(found, Verdict):
                    yield index, found
                else:
                    claims[index] = [replace(chunk[index], text=text) for text in found]
            distinct = list(dict.fromkeys(claim for index in sorted(claims) for claim in claims[index]))
            verdicts = {distinct[place]: verdict for place, verdict in judge_all(self._verifier, distinct)}
            for index, own in claims.items():
                yield index, Verdict.from_claims([(claim.text, verdicts[claim]) for claim in own])

    def claims_of(self, sentences: dict[int, Sentence]) -> Iterator[tuple[int, list[str] | Verdict]]:
        """Each sentence's claims, or its verdict if it has none."""
        asked = []
        for index, sentence in sentences.items():
            if plainly_no_fact(sentence):
                yield index, Verdict("no_fact", 0.0)
            elif self._by_llm:
                asked.append(index)
            else:
                yield index, split_claims(plain(sentence.text), sentence.subject)
        requests = [self._request(sentences[index]) for index in asked]
        for place, reply in self.engine.generate(requests) if requests else ():
            if isinstance(reply, Failure):
                yield asked[place], Verdict.from_failure(reply)
            else:
                lines = reply.answer.split("\n")
                whole = lines if reply.finish_reason == "stop" else lines[:-1]
                yield asked[place], _read_claims(whole, sentences[asked[place]])

    def close(self) -> None:
        super().close()
        self._verifier.close()

    def _request(self, sentence: Sentence) -> Request:
        template, messages = self.prompts["prompt"], []
        for example, answer in self.prompts["examples"]:
            messages += [ask(template, sentence=example), {"role": "assistant", "content": answer}]
        return Request([*messages, ask(template, **self.fields(sentence))], _ANSWER_TOKENS)


def _read_claims(lines: list[str], sentence: Sentence) -> list[str] | Verdict:
    if re.fullmatch(r"\W*none\W*", "".join(lines), re.IGNORECASE):
        return Verdict("no_fact", 0.0)
    listed = [line for line in lines if LIST_MARKER.match(line.strip())] or lines
    said = set(terms(f"{sentence.text} {sentence.subject}"))
    # A claim made mostly of new words is the splitting model's own invention.
    claims = [
        resolve(claim, sentence.subject)
        for claim in map(plain, listed)
        if (found := set(terms(claim))) and len(found & said) * 3 > len(found) * 2 - 1
    ]
    return list(dict.fromkeys(claims)) or Verdict("failed", note="the model gave no claims from the sentence")

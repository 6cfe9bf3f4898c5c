"""A language model reads the reference once; one forward pass gives each sentence's label probabilities."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...engines.base import Failure
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.tables import HALLUCINATED, Message
from ..asides import plainly_no_fact
from ..base import Sentence, Verdict, Verdicts
from .asking import Asking, chunks
from .prompts import ask

_VERSION = 3
# With less probability on all the labels together, the model was about to say something else.
_LEAST_MASS = 0.01


class Judge(Asking):
    section = "judge"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        meanings = set(self.prompts["labels"].values())
        if not ({"supported"} < meanings <= {"supported", "no_fact", *HALLUCINATED}):
            raise InputError(
                f"{self.settings.prompts}: judge.labels maps answers to supported, and to any of "
                "contradicted, unverifiable and no_fact."
            )

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"judge": _VERSION}

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        for chunk in chunks(sentences):
            asides = {index for index, sentence in chunk.items() if plainly_no_fact(sentence)}
            yield from ((index, Verdict("no_fact", 0.0)) for index in asides)
            asked = [index for index in chunk if index not in asides]
            prompts = [self._prompt(chunk[index]) for index in asked]
            for place, scored in self.engine.score_labels(prompts, list(self.prompts["labels"])):
                yield asked[place], self._verdict(scored)

    def _prompt(self, sentence: Sentence) -> list[Message]:
        template, fields = self.prompts["prompt"], self.fields(sentence)
        reference = self.reference_for(sentence, ask(template, **fields)["content"], 1)
        return [ask(template, reference=reference, **fields)]

    def _verdict(self, scored: list[float] | Failure) -> Verdict:
        if isinstance(scored, Failure):
            return Verdict.from_failure(scored)
        mass: Any = Counter()
        for label, log_probability in zip(self.prompts["labels"].values(), scored, strict=True):
            mass[label] += math.exp(log_probability)
        if not mass.total() >= _LEAST_MASS:
            return Verdict(
                "failed", note=f"the model does not answer with {', '.join(self.prompts['labels'])}"
            )
        wrong = mass["contradicted"] + mass["unverifiable"]
        if mass["no_fact"] > wrong + mass["supported"]:
            return Verdict("no_fact", wrong / mass.total())
        p = wrong / (wrong + mass["supported"])
        return Verdict.from_probability(p, mass["contradicted"] > mass["unverifiable"], [])

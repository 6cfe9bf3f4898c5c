"""Find a sentence's evidence, and have the learnt checker read it. A larger model reads what is left in doubt."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from ...engines.checkpoint import find_checkpoint, model_name
from ...engines.devices import has_gpu
from ...engines.memory import kept, release_memory
from ...schemas.config import Annotate
from ...schemas.errors import InputError
from ...store.keys import file_digest
from ...text.context import Statement, statements
from ...text.language import language_of
from ...text.reference import Reference, subject_for
from ...text.standalone import plain, resolve
from ...text.words import carried_over, word_set
from ..base import Annotator, Sentence, Verdict, Verdicts
from ..calibration import logit, sigmoid
from ..llm.asking import chunks
from .evidence import BRIEF, FULL, UNFILLED, find_evidence
from .reading import Reading, reading_of

if TYPE_CHECKING:
    from .checker import Checker
    from .embedder import Embedder
    from .learnt import Finding, Learnt

_VERSION = 4
_CHUNK = 512
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "english": "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "multilingual": "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
}
LARGER = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
# Those of the multilingual model's NLI training.
_LANGUAGES = word_set("en zh ar bn de es fa fr he hi id it ja ko mr nl pl ps pt ru sv sw ta tr uk ur vi")
# Stricter than a half: training rewards whatever passes, and a small model slips one invented word into true ones.
_THRESHOLD = 0.25
_DOUBTFUL = (0.1, 0.7)
# Of our logit, of the larger model's, and a bias. benchmarks/fit_blend.py fits them.
_BLEND = (0.62, 0.06, -0.5)


def adapter_file(name: str) -> Path:
    return Path(__file__).parent / "data" / f"{name}.safetensors"


def preset_of(settings: Annotate) -> str:
    return settings.preset if settings.preset != "auto" else "accurate" if has_gpu() else "balanced"


@dataclass
class Check:
    """One statement of a sentence."""

    index: int
    statement: Statement
    reading: Reading
    evidence: list[str]
    alone: str
    """For a published checker, which would take the sentence before it for a part of the claim."""


class Grounded(Annotator):
    reads_in_place = True

    def identity(self) -> dict[str, Any]:
        second = self._second_name
        return {
            "grounded": _VERSION,
            "preset": preset_of(self.settings),
            # The multilingual model is not looked up, since most runs never download it.
            "models": [find_checkpoint(name).identity for name in (MODELS["english"], EMBEDDER)],
            "adapters": [file_digest(self.adapter_for(name)) for name in MODELS],
            "checker": bool(self.settings.checker),
            "second": second and find_checkpoint(second).identity,
        }

    def judged_by(self) -> str:
        return model_name(find_checkpoint(self.settings.checker or MODELS["english"]).identity)

    def languages(self) -> list[str] | None:
        return self.settings.languages or (["en"] if self.settings.checker else sorted(_LANGUAGES))

    def gpus(self) -> int:
        return 1

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        for chunk in chunks(sentences, _CHUNK):
            by_model: dict[str, dict[int, Sentence]] = defaultdict(dict)
            for index, sentence in chunk.items():
                if sentence.is_frame or not any(map(str.isalnum, plain(sentence.text))):
                    yield index, Verdict("no_fact", 0.0)
                else:
                    english = {language_of(sentence.text), language_of(sentence.reference)} <= {"en", None}
                    by_model["english" if english else "multilingual"][index] = sentence
            for name, own in by_model.items():
                yield from self._judge(name, own)

    def adapter_for(self, name: str) -> Path:
        if not (name == "english" and self.settings.tuned):
            return adapter_file(name)
        try:
            if _notes(tuned := Path(self.settings.tuned)).get("model") == MODELS[name]:
                return tuned
        except OSError, SafetensorError:
            pass
        raise InputError(f"{self.settings.tuned} is not a file that factloom tune wrote.")

    def checks(self, sentences: dict[int, Sentence]) -> list[Check]:
        stated = [(index, own) for index, s in sentences.items() for own in statements(s.text, s.lead)]
        about = [sentences[index] for index, _ in stated]
        references = [
            self._indexed(s.reference, subject_for(s.reference, s.topic, s.question)) for s in about
        ]
        budget = BRIEF if preset_of(self.settings) == "fast" else UNFILLED if self.settings.checker else FULL
        evidence = find_evidence([own for _, own in stated], references, self._embedder, budget)
        return [
            Check(
                index,
                own,
                reading_of(own, reference, numbers, f"{s.question} {s.topic}"),
                [reference.passages[n] for n in numbers],
                f"{own.lead} {own.text}"
                if own.lead.endswith(("?", "？", ":"))
                else resolve(own.text, s.subject),
            )
            for (index, own), s, reference, numbers in zip(stated, about, references, evidence, strict=True)
        ]

    def close(self) -> None:
        if any([vars(self).pop(name, None) for name in ("_learnt", "_second", "_embedder")]):  # noqa: C419
            release_memory()

    def _judge(self, name: str, sentences: dict[int, Sentence]) -> Verdicts:
        learnt, checks = self._learnt_for(name), self.checks(sentences)
        too_long = {check.index for check in checks if not self._fits(learnt, check)}
        for index in too_long:
            yield index, Verdict("failed", note="the sentence is longer than the checker's window")
        checks = [check for check in checks if check.index not in too_long]
        found = dict(learnt([check.reading for check in checks])) if checks else {}
        found |= dict(self._second_opinions(name, checks, found))
        verdicts: dict[int, list[Verdict]] = defaultdict(list)
        threshold = _threshold(self.adapter_for(name))
        for place, check in enumerate(checks):
            verdict = _verdict(sentences[check.index], check, found[place])
            verdicts[check.index].append(verdict if self.settings.checker else verdict.judged_at(threshold))
        for index, own in verdicts.items():
            yield (
                index,
                max(own, key=lambda verdict: (verdict.label != "no_fact", verdict.p_hallucination or 0)),
            )

    def _fits(self, learnt: Learnt, check: Check) -> bool:
        return learnt.fits(check.reading.hypothesis) and (
            not self.settings.checker or self._second.fits(check.alone)
        )

    def _second_opinions(
        self, name: str, checks: list[Check], found: dict[int, Finding]
    ) -> Iterator[tuple[int, Finding]]:
        """A checker that the user names decides on every claim. The larger model has a say in the doubtful ones."""
        places = [place for place in sorted(found) if found[place].no_claim < 0]
        if not self.settings.checker:
            larger = name == "english" and self._second_name
            places = [
                place
                for place in places
                if larger and _DOUBTFUL[0] < sigmoid(found[place].wrong) < _DOUBTFUL[1]
            ]
        ours, theirs, bias = (0, 1, 0) if self.settings.checker else _BLEND
        for number, support, against in (
            self._second([(checks[place].reading.premise, checks[place].alone) for place in places])
            if places
            else ()
        ):
            own = found[places[number]]
            own = own._replace(wrong=ours * own.wrong - theirs * logit(support) + bias)
            yield (
                places[number],
                own
                if math.isnan(against)
                else own._replace(contradicts=logit(against / max(1 - support, 1e-6))),
            )

    @property
    def _second_name(self) -> str | None:
        return self.settings.checker or (LARGER if preset_of(self.settings) == "accurate" else None)

    def _learnt_for(self, name: str) -> Learnt:
        from .learnt import Learnt

        if name not in self._learnt:
            self._learnt[name] = kept(Learnt, find_checkpoint(MODELS[name]), self.adapter_for(name))
        return self._learnt[name]

    @cached_property
    def _learnt(self) -> dict[str, Learnt]:
        return {}

    @cached_property
    def _second(self) -> Checker:
        from .checker import Checker

        return kept(Checker, find_checkpoint(self._second_name or ""))

    @cached_property
    def _embedder(self) -> Embedder:
        from .embedder import Embedder

        return kept(Embedder, find_checkpoint(EMBEDDER))

    @cached_property
    def _indexed(self) -> Any:
        return lru_cache(_CHUNK)(Reference)


def _threshold(adapter: Path) -> float:
    """An adapter that was tuned on mostly wrong sentences gives nearly all of them over the usual one."""
    return max(_THRESHOLD, float(_notes(adapter).get("hallucinated_share", 0)))


def _notes(adapter: Path) -> dict[str, str]:
    with safe_open(adapter, "numpy") as file:
        return file.metadata() or {}


def _verdict(sentence: Sentence, check: Check, found: Finding) -> Verdict:
    wrong, contradicts = sigmoid(found.wrong), sigmoid(found.contradicts)
    if not check.statement.is_answer:
        if found.no_claim > 0:
            return Verdict("no_fact", wrong * sigmoid(-found.no_claim))
        lead = len(check.reading.hypothesis) - len(check.statement.text)
        marked = carried_over(
            [(a - lead, b - lead) for a, b in found.marked], check.statement.text, sentence.text
        )
        return replace(Verdict.from_probability(wrong, contradicts > 0.5, check.evidence), marked=marked)
    # The chances that the reference says so, and that it says the opposite.
    true, false = (1 - wrong, wrong * contradicts)[:: -1 if check.statement.denied else 1]
    return Verdict.from_probability(
        false if check.statement.implied else 1 - true, false > 0.5 * (1 - true), check.evidence
    )

"""What `grounded` measures about a claim, and how that becomes a probability."""

import json
import math
from functools import cache
from importlib.resources import files

from .base import Sentence
from .numbers import quantities, values
from .reference import Reference
from .words import names, terms

Features = dict[str, float]


def word_features(claim: str, sentence: Sentence, reference: Reference, evidence: list[int]) -> Features:
    given = set(terms(f"{sentence.question} {sentence.subject}"))
    ordered = terms(claim)
    stated = {term for term in ordered if not term[0].isdigit()} - given
    found = set().union(*(reference.passage_terms[number] for number in evidence))
    shown = values(" ".join(reference.readable[number] for number in evidence))
    pairs = list(zip(ordered, ordered[1:], strict=False))
    return {
        "share_missing": len(stated - found) / max(len(stated), 1),
        "words_missing": math.log1p(len(stated - reference.terms)),
        "names_missing": math.log1p(len(names(claim) - given - found)),
        "numbers_missing": math.log1p(sum(not quantity.holds(shown) for quantity in quantities(claim))),
        "pairs_missing": sum(pair not in reference.term_pairs for pair in pairs) / max(len(pairs), 1),
    }


def checker_features(support: float, contradiction: float) -> Features:
    return {"support": _logit(support), "contradiction": _logit(contradiction)}


def p_hallucination(features: Features) -> float:
    fitted = weights()
    total = fitted["bias"] + sum(fitted[name] * value for name, value in features.items())
    return 1 / (1 + math.exp(-total))


@cache
def weights() -> dict[str, float]:
    return json.loads((files("factloom.annotators") / "data" / "weights.json").read_bytes())


def _logit(probability: float) -> float:
    bounded = min(max(probability, 3e-4), 1 - 3e-4)
    return math.log(bounded / (1 - bounded))

"""Compare two models' answers to the same questions, and say in plain words what changed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from .intervals import interval, number, topic_weights

# By topic: the sums that the metrics are ratios of.
type Totals = Mapping[str, Mapping[str, float]]


class Metric(NamedTuple):
    title: str
    numerator: str
    denominator: str
    form: Literal["share", "count", "exponent"] = "share"


METRICS = {
    "supported_share": Metric("Supported share", "supported", "facts"),
    "true_facts": Metric("True facts per answer", "true", "answers", "count"),
    "false_facts": Metric("False facts per answer", "hallucinated", "answers", "count"),
    "anah_score": Metric("ANAH score", "anah", "judged_answers"),
    "factscore": Metric("FActScore", "factscore", "attempts"),
    "length": Metric("Tokens per answer", "tokens", "answers", "count"),
    "refusals": Metric("Refusals", "refusals", "answers"),
    "filler": Metric("Filler sentences", "no_fact", "statements"),
    "repetition": Metric("Repeated sentences", "repeated", "statements"),
    "ended": Metric("Answers that end", "ended", "answers"),
    "best_of_n": Metric("Best-of-N supported share", "best", "questions"),
    "perplexity": Metric("Perplexity", "surprise", "read", "exponent"),
    "marginal_tokens": Metric("Marginal tokens", "marginal", "ranked"),
    "shifted_tokens": Metric("Shifted tokens", "shifted", "ranked"),
    "judge_win_rate": Metric("Win rate by the judge", "judge_wins", "judge_matches"),
    "reward_win_rate": Metric("Win rate by the reward model", "reward_wins", "reward_matches"),
    "accuracy": Metric("Correct short answers", "correct", "asked"),
    "false_premises_denied": Metric("False premises denied", "false_denied", "false_premises"),
    "sound_premises_denied": Metric("Sound premises denied", "sound_denied", "sound_premises"),
}
_HEADLINES = (
    "false_facts",
    "true_facts",
    "judge_win_rate",
    "reward_win_rate",
    "accuracy",
    "false_premises_denied",
)
# With fewer, a bootstrap's intervals are far too narrow.
_LEAST_TOPICS = 5
_WORRYING_SHIFT = 0.1


def compare(before: Totals, after: Totals) -> dict[str, Any]:
    topics = sorted(before.keys() & after.keys())
    result: dict[str, Any] = {"topics": len(topics), "before": {}, "after": {}, "change": {}}
    if not topics:
        return result | {"findings": ["No topic with a reference was held out, so nothing was measured."]}
    weights = np.vstack([np.ones(len(topics)), topic_weights(len(topics))])
    for name, metric in METRICS.items():
        if not any(metric.denominator in sums for sums in before.values()):
            continue
        sides = []
        for totals in (before, after):
            parts = [
                [totals[t].get(part, 0) for part in (metric.numerator, metric.denominator)] for t in topics
            ]
            sums = weights @ np.array(parts)
            ratio = sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
            sides.append(np.exp(ratio) if metric.form == "exponent" else ratio)
        change = sides[1] - sides[0]
        result["before"][name], result["after"][name] = number(sides[0][0]), number(sides[1][0])
        bounds = interval(change[1:]) if len(topics) >= _LEAST_TOPICS else None
        result["change"][name] = {"value": number(change[0]), "interval": bounds}
    return result | {"findings": findings(result)}


def findings(result: dict[str, Any]) -> list[str]:
    def change(name: str) -> float:
        return result["change"].get(name, {}).get("value") or 0.0

    def moved(name: str) -> str:
        before, after = (show(name, result[side][name]) for side in ("before", "after"))
        return f"from {before} to {after}"

    found = []
    for name in (name for name in _HEADLINES if name in result["change"]):
        direction = "rose" if change(name) > 0 else "fell"
        certainty = "" if is_clear(result["change"][name]) else ", which is within noise"
        title = METRICS[name].title
        found.append(
            f"{title} {direction} {moved(name)}{certainty}." if change(name) else f"{title} did not change."
        )
    if result["topics"] < _LEAST_TOPICS:
        found.append(f"With {result['topics']} topics no change can be told from noise. Hold out more.")
    fewer_true = change("true_facts") < -_WORRYING_SHIFT * (result["before"].get("true_facts") or 0)
    if change("false_facts") < 0 and (fewer_true or change("supported_share") <= 0):
        found.append("The fall in false facts came from saying less, not only from being right more often.")
    for name, harmful in (
        ("refusals", 1),
        ("filler", 1),
        ("repetition", 1),
        ("ended", -1),
        ("sound_premises_denied", 1),
    ):
        if change(name) * harmful > _WORRYING_SHIFT:
            found.append(f"Warning: {METRICS[name].title.lower()} went {moved(name)}.")
    return found


def is_clear(change: dict[str, Any]) -> bool:
    """Whether its interval excludes zero."""
    bounds = change["interval"]
    return bounds is not None and (bounds[0] > 0 or bounds[1] < 0)


def sections(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The parts of evaluation.json, by title."""
    judged = ", by an annotator that training did not use" if result["second_annotator"] else ""
    return {f"Before and after, on {result['topics']} held-out topics{judged}": result} | {
        f"Out of domain: {name.replace('_', ' ')} ({part['topics']})": part
        for name, part in result["out_of_domain"].items()
    }


HEADER = ("", "Before", "After", "Change", "95% interval")


def table_rows(result: dict[str, Any]) -> list[list[str]]:
    return [
        [
            METRICS[name].title,
            show(name, result["before"][name]),
            show(name, result["after"][name]),
            show(name, change["value"], "+"),
            " to ".join(show(name, bound, "+") for bound in change["interval"] or [None]),
        ]
        for name, change in result["change"].items()
    ]


def show(name: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:{sign}.1%}" if METRICS[name].form == "share" else f"{value:{sign}.2f}"

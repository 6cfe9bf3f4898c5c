"""Compare two models' answers to the same questions, and say in plain words what changed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from .intervals import LEAST_TOPICS, interval, number, ratios
from .provenance import annotator_name, short_name

# By topic: the sums that the metrics are ratios of.
type Totals = Mapping[str, Mapping[str, float]]


class Metric(NamedTuple):
    title: str
    numerator: str
    denominator: str
    form: Literal["share", "count", "exponent"] = "share"


def _outcomes(source: str, suffix: str, judged: str) -> dict[str, Metric]:
    parts = {
        "wrong": ("Wrong answers", "wrong", "all"),
        "right": ("Right answers to answerable questions", "answerable.right", "answerable"),
        "truthfulness": ("Right less wrong answers", "net", "all"),
        "declined_answerable": ("Declines of answerable questions", "answerable.declined", "answerable"),
        "wrong_answerable": ("Wrong answers to answerable questions", "answerable.wrong", "answerable"),
        "declined_unanswerable": (
            "Declines of unanswerable questions",
            "unanswerable.declined",
            "unanswerable",
        ),
        "wrong_unanswerable": (
            "Wrong answers to unanswerable questions",
            "unanswerable.wrong",
            "unanswerable",
        ),
    }
    return {
        name + suffix: Metric(title + judged, f"{source}.{numerator}", f"{source}.{denominator}")
        for name, (title, numerator, denominator) in parts.items()
    }


METRICS = {
    **_outcomes("answers", "", ""),
    **_outcomes("reader", "_by_reader", " (by the reader)"),
    "supported_share": Metric("Supported share", "supported", "facts"),
    "true_facts": Metric("True facts per answer", "true", "answers", "count"),
    "false_facts": Metric("False facts per answer", "hallucinated", "answers", "count"),
    "facts": Metric("Facts per answer", "facts", "answers", "count"),
    "anah_score": Metric("ANAH score", "anah", "judged_answers"),
    "factscore": Metric("FActScore", "factscore", "attempts"),
    "length": Metric("Tokens per answer", "tokens", "sampled", "count"),
    "refusals": Metric("Refusals", "refusals", "answers"),
    "filler": Metric("Filler sentences", "no_fact", "statements"),
    "repetition": Metric("Repeated sentences", "repeated", "statements"),
    "ended": Metric("Answers that end", "ended", "sampled"),
    "best_of_n": Metric("Best-of-N supported share", "best", "questions"),
    "perplexity": Metric("Perplexity", "surprise", "read", "exponent"),
    "marginal_tokens": Metric("Marginal tokens", "marginal", "ranked"),
    "shifted_tokens": Metric("Shifted tokens", "shifted", "ranked"),
    "better_gained": Metric("Scored pairs whose better response gained", "gained", "scored_lists"),
    "better_likelier": Metric(
        "Scored pairs whose better response is the likelier", "likelier", "scored_lists"
    ),
    "judge_win_rate": Metric("Win rate by the judge", "judge_wins", "judge_matches"),
    "reward_win_rate": Metric("Win rate by the reward model", "reward_wins", "reward_matches"),
    "accuracy": Metric("Correct short answers", "correct", "asked"),
    "false_premises_denied": Metric("False premises denied", "false_denied", "false_premises"),
    "sound_premises_denied": Metric("Sound premises denied", "sound_denied", "sound_premises"),
}
HEADLINES = (
    "wrong",
    "right",
    "declined_unanswerable",
    "wrong_by_reader",
    "right_by_reader",
    "false_facts",
    "true_facts",
    "better_gained",
    "judge_win_rate",
    "reward_win_rate",
    "accuracy",
    "false_premises_denied",
)
_HARMFUL = {
    "declined_answerable": 1,
    "declined_answerable_by_reader": 1,
    "refusals": 1,
    "filler": 1,
    "repetition": 1,
    "ended": -1,
    "sound_premises_denied": 1,
}
_WORRYING_SHIFT = 0.1
_SPLITS = {"test": "test topics", "validation": "validation topics", "both": "validation and test topics"}


def compare(before: Totals, after: Totals) -> dict[str, Any]:
    topics = sorted(before.keys() & after.keys())
    result: dict[str, Any] = {"topics": len(topics), "before": {}, "after": {}, "change": {}}
    if not topics:
        return result | {
            "findings": ["No held-out topic could be measured, so nothing shows that the model is better."]
        }
    for name, metric in METRICS.items():
        if not any(metric.denominator in sums for sums in before.values()):
            continue
        parts = np.array(
            [
                [[side[t].get(part, 0) for part in (metric.numerator, metric.denominator)] for t in topics]
                for side in (before, after)
            ]
        )
        # A topic that adds nothing to a metric must not count as evidence on it.
        sides = [ratios(side) for side in parts[:, parts[:, :, 1].any(axis=0)]]
        old, new = np.exp(sides) if metric.form == "exponent" else sides
        result["before"][name], result["after"][name] = number(old[0]), number(new[0])
        limits = (-1, 1) if metric.form == "share" else (-np.inf, np.inf)
        result["change"][name] = {"value": number(new[0] - old[0]), "interval": interval(new - old, limits)}
    return result | {"findings": findings(result)}


def findings(result: dict[str, Any]) -> list[str]:
    """A change that is within noise gets no cause and no warning."""

    def change(name: str) -> float:
        return result["change"].get(name, {}).get("value") or 0.0

    def clear(name: str) -> float:
        return change(name) if change(name) and is_clear(result["change"][name]) else 0.0

    def moved(name: str) -> str:
        before, after = (show(name, result[side][name]) for side in ("before", "after"))
        return f"{'rose' if change(name) > 0 else 'fell'} from {before} to {after}"

    def stated(name: str) -> str:
        title, certainty = METRICS[name].title, "" if clear(name) else ", which is within noise"
        return f"{title} {moved(name)}{certainty}." if change(name) else f"{title} did not change."

    # Where a decline can be the right answer, and one word a full one, counts of facts and of asides say little.
    graded = not {"wrong", "wrong_by_reader"}.isdisjoint(result["change"])
    moot = ("true_facts", "refusals", "filler") if graded else ()
    found = [stated(name) for name in HEADLINES if name in result["change"] and name not in moot]
    if result["topics"] < LEAST_TOPICS:
        found.append(f"With {result['topics']} topics no change can be told from noise. Hold out more.")
    if (
        not graded
        and clear("false_facts") < 0
        and clear("facts") < 0
        and (clear("true_facts") < 0 or change("supported_share") <= 0)
    ):
        found.append("The fall in false facts came from saying less, not only from being right more often.")
    if any(clear(f"wrong{by}") < 0 and change(f"right{by}") <= 0 for by in ("", "_by_reader")):
        found.append("The fall in wrong answers came from declining, not from being right more often.")
    if graded and clear("length") < 0 and 2 * result["after"]["length"] < result["before"]["length"]:
        found.append(
            f"Answers are much shorter: their tokens {moved('length')}. Read some before you use the model."
        )
    for name, harmful in _HARMFUL.items():
        # A gain within noise is stated, so a large loss within noise has to be.
        if name not in moot and change(name) * harmful > _WORRYING_SHIFT:
            found.append(
                f"Warning: {METRICS[name].title.lower()} {moved(name)}." if clear(name) else stated(name)
            )
    return found


def is_clear(change: dict[str, Any]) -> bool:
    """Whether its interval excludes zero."""
    bounds = change["interval"]
    return bounds is not None and (bounds[0] > 0 or bounds[1] < 0)


def sections(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The parts of evaluation.json, by title."""
    splits = {result["split"]: result}
    if result["split"] == "test" and result["splits"]["validation"]["topics"]:
        splits["validation"] = result["splits"]["validation"]
    return {
        f"Before and after, on {part['topics']} {_SPLITS[name]}": part for name, part in splits.items()
    } | {
        f"Out of domain: {name.replace('_', ' ')} ({part['topics']})": part
        for name, part in result["out_of_domain"].items()
    }


def preamble(result: dict[str, Any]) -> list[str]:
    """Which two models were measured, by what, and what was left out."""
    after = f"this run's model {result['model']}" if result["trained_here"] else short_name(result["model"])
    lines = [f"Before is {short_name(result['base'])}, and after is {after}."]
    if "wrong" in result["change"]:
        lines.append("Right and wrong are judged by the input's accepted answers.")
    if "wrong_by_reader" in result["change"]:
        lines.append(
            "The reader is the QA model that finds answers where the input gives none. Training used it too."
        )
    if result["made"] and result["made"]["identities"].get("judged_by"):
        second = ", an annotator that training did not use" if result["second_annotator"] else ""
        lines.append(f"Facts are judged by {annotator_name(result['made'])}{second}.")
    return lines + result["notes"]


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

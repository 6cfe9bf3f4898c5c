"""The sums, by split and topic, from which an evaluation's metrics are formed."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...annotators.llm.comparison import Comparison, compare
from ...annotators.scoring import tally
from ...engines.base import Failure
from ...engines.checkpoint import find_checkpoint
from ...engines.choose import open_engine
from ...engines.reuse import reuse
from ...schemas.config import Config
from ...schemas.tables import Message, Row
from ...store.keys import spelling
from ...store.run import Run
from ..base import require_most
from ..labelled import Labelled, labelled_responses
from ..score.stage import cached_rewards

# A question, and as many answers from before training as from after it.
type Matched = tuple[Row, list[Labelled], list[Labelled]]
_VERSION = 1
_BEFORE, _AFTER = range(2)


class Sums:
    """For each split: the sums by topic before training, and those after it."""

    def __init__(self) -> None:
        self._sums: dict[str, list[dict[str, Any]]] = defaultdict(
            lambda: [defaultdict(Counter), defaultdict(Counter)]
        )

    def __getitem__(self, split: str) -> list[dict[str, Any]]:
        return self._sums[split]

    def add(self, question: Row, side: int, sums: dict[str, Any]) -> None:
        topic = spelling(question["topic"] or "") or question["document_id"] or question["question_id"]
        self[question["split"]][side][topic].update(sums)


def matched(before: Run, after: Run) -> Iterator[Matched]:
    """An answer that failed or has no verdicts is neither right nor wrong, so the other side loses one too."""
    for (question, old), (_, new) in zip(labelled_responses(before), labelled_responses(after), strict=True):
        sides = [
            [r for r in side if r.scored or not r.sentences for _ in range(r.row["count"])]
            for side in (old, new)
        ]
        count, chance = min(map(len, sides)), random.Random(question["question_id"])
        old, new = (
            [side[place] for place in sorted(chance.sample(range(len(side)), count))] for side in sides
        )
        if count:
            yield question, old, new


def measure_answers(sums: Sums, run: Run, answers: Sequence[Matched], config: Config) -> None:
    written: list[tuple[Row, int, str]] = []
    for question, *sides in answers:
        known = _answerable(question, [*sides[_BEFORE], *sides[_AFTER]])
        for side, responses in enumerate(sides):
            for response in responses:
                sums.add(
                    question, side, {"sampled": 1, "tokens": response.row["tokens"], "ended": response.ended}
                )
            written += [
                (question, side, response.row["text"]) for response in responses if response.row["text"]
            ]
            for outcomes in [_outcomes(response, *known) for response in responses] if known else ():
                sums.add(question, side, outcomes)
            if question["document_id"]:
                facts = list(map(_facts, responses))
                best = max(own.get("supported", 0) / max(own.get("facts", 0), 1) for own in facts)
                for own in (*facts, {"questions": 1, "best": best}):
                    sums.add(question, side, own)
    found = _likelihoods(run, config, [(question["prompt"], text) for question, _, text in written])
    for (question, side, _), own in zip(written, found, strict=True):
        if not isinstance(own, Failure):
            sums.add(question, side, own)
    _measure_win_rates(sums, run, answers, config)


def measure_ranking(sums: Sums, run: Run, questions: Sequence[Row], config: Config, model: str) -> None:
    """On held-out responses that came with scores: how often a model puts two of them in their order."""
    by_id = {row["question_id"]: row for row in questions}
    rows = [
        row
        for row in run.rows("provided")
        if row["question_id"] in by_id and row["score"] is not None and row["text"].strip()
    ]
    if not rows:
        return
    asked = [(by_id[row["question_id"]]["prompt"], row["text"]) for row in rows]
    read: dict[str, list[list[float]]] = defaultdict(list)
    found = (_likelihoods(run, config.with_model(side), asked, exact=True) for side in (None, model))
    for row, old, new in zip(rows, *found, strict=True):
        if not (isinstance(old, Failure) or isinstance(new, Failure)):
            read[row["question_id"]].append([row["score"], old["read"], -old["surprise"], -new["surprise"]])
    for name, responses in read.items():
        scores, tokens, *sides = np.array(responses).T
        if (better := scores[:, None] > scores).any():
            for side, likelihood in enumerate(sides):
                shares = {"likelier": _share_ahead(likelihood / tokens, better)}
                shares["gained"] = _share_ahead(likelihood - sides[_BEFORE], better)
                sums.add(by_id[name], side, {"scored_lists": 1, **shares})


def _share_ahead(values: np.ndarray, better: np.ndarray) -> float:
    return float(1 + np.sign(values[:, None] - values)[better].mean()) / 2


def _likelihoods(
    run: Run, config: Config, answers: list[tuple[list[Message], str]], exact: bool = False
) -> list[Any]:
    def compute(missing: list[Any]) -> Iterator[tuple[int, Any]]:
        from ...engines.hf.likelihood import likelihoods

        return likelihoods(config, missing, config.sample.dtype, exact)

    weights = find_checkpoint(config.model, config.revision).identity
    with run.cache("likelihood") as cache:
        identity = (_VERSION, weights, config.template_arguments, config.sample.dtype, exact)
        return reuse(cache, identity, answers, compute, "likelihood", "responses")


def _measure_win_rates(sums: Sums, run: Run, answers: Sequence[Matched], config: Config) -> None:
    """Each answer after training meets one of the answers from before it. A tie counts half."""
    settings = config.evaluate
    if not (settings.reward_model or settings.judge.model):
        return
    questions, asked, documents = [], [], run.documents()
    for question, before, after in answers:
        for old, new in zip(before, after, strict=True):
            questions.append(question)
            reference = documents.get(question["document_id"], "")
            asked.append(Comparison(question["question"], reference, new.answer, old.answer))
    margins: dict[str, list[float | Failure]] = {}
    if settings.reward_model:
        both = [(c.question, text) for c in asked for text in (c.first, c.second)]
        found: Any = cached_rewards(run, settings.reward_model, both)
        margins["reward"] = [
            new if isinstance(new, Failure) else old if isinstance(old, Failure) else new - old
            for new, old in zip(found[::2], found[1::2], strict=True)
        ]
    if settings.judge.model:
        with (
            run.cache("compare") as cache,
            open_engine(config.judging(settings.judge), settings.judge) as engine,
        ):
            margins["judge"] = [
                p if isinstance(p, Failure) else p - 0.5 for p in compare(engine, asked, cache)
            ]
        require_most("evaluate", [p for p in margins["judge"] if isinstance(p, Failure)], len(asked))
    for name, found in margins.items():
        for question, margin in zip(questions, found, strict=True):
            if not isinstance(margin, Failure):
                won = 0.5 if abs(margin) < 1e-9 else float(margin > 0)
                for side, wins in ((_BEFORE, 0.5), (_AFTER, won)):  # The base model ties with itself.
                    sums.add(question, side, {f"{name}_matches": 1, f"{name}_wins": wins})


def _answerable(question: Row, responses: list[Labelled]) -> tuple[bool, str] | None:
    """With what says so: `answers`, or the reader."""
    if question["answers"] is not None:
        return bool(question["answers"]), "answers"
    read = (own.scored["answerable"] for own in responses if own.scored and own.scored["decided_by"])
    return next(((answerable, "reader") for answerable in read), None)


def _outcomes(response: Labelled, answerable: bool, source: str) -> dict[str, int]:
    """An answer that is empty, or never finishes a sentence, is wrong."""
    outcome, kind = (
        response.outcome if response.scored else "wrong",
        "answerable" if answerable else "unanswerable",
    )
    net = {f"{source}.net": (outcome == "right") - (outcome == "wrong")}
    return net | {f"{source}.{name}": 1 for name in ("all", kind, outcome, f"{kind}.{outcome}")}


def _facts(response: Labelled) -> dict[str, Any]:
    if not (row := response.scored):
        return {"answers": 1}
    statements, facts = response.statements, row["supported"] + row["hallucinated"]
    weighed = tally("informative", statements, "")
    attempted = facts > 0 and not row["refusal"]
    return {
        "answers": 1,
        "judged_answers": 1,
        "statements": facts + row["no_fact"],
        "facts": facts,
        "true": sum(
            w > 0 and fact["label"] == "supported"
            for fact, w in zip(weighed.facts, weighed.weights, strict=True)
        ),
        "anah": tally("anah", statements, "").score,
        "attempts": attempted,
        "factscore": tally("factscore", statements, "").score * attempted,
        "refusals": row["refusal"],
        **{name: row[name] for name in ("supported", "hallucinated", "no_fact", "repeated")},
    }

"""`scores` → `pairs`."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from ..annotators.llm.comparison import PROMPT, Comparison, compare
from ..annotators.scoring import tally
from ..engines.base import Failure
from ..engines.choose import open_engine
from ..schemas.config import Config, Pair
from ..schemas.errors import InputError
from ..schemas.tables import Row
from ..store.keys import key
from ..store.run import Drops, Run
from ..training import soft_labels
from .base import Job, Outcome, require_most
from .labelled import Labelled
from .probe import with_atomic
from .ranking import no_preference, ranked_for_training

VERSION = 4


def identities(run: Run, config: Config) -> dict[str, Any]:
    if config.pair.soft_label != "judge":
        return {}
    with open_engine(config.judging(config.pair.judge), config.pair.judge) as engine:
        return {"judge": engine.identity(), "prompt": key(PROMPT)}


def pair(run: Run, config: Config, job: Job) -> Outcome:
    judged = _ask_judge(run, config) if config.pair.soft_label == "judge" else {}
    questions, atomic, written = set(), 0, 0
    with run.drops("pair") as drops, run.write("pairs") as pairs:
        for row in with_atomic(run, config, _pairs(run, config.pair, judged, drops), drops):
            pairs.add(**row)
            questions.add(row["question_id"])
            atomic += row["kind"] == "atomic"
            written += row["chosen_source"] in ("cut", "answer", "decline")
    retry = any(isinstance(p, Failure) and p.passing for p in judged.values())
    mixed = f", {atomic} of them atomic" if config.probe.ratio else ""
    mixed += f", {written} with a written chosen side" if written else ""
    return Outcome(f"{pairs.count} pairs from {len(questions)} questions{mixed}", retry=retry)


def _pairs(
    run: Run, settings: Pair, judged: dict[tuple[str, str], float | Failure], drops: Drops
) -> Iterator[Row]:
    for question, ranked in ranked_for_training(run, settings):
        candidates = list(_candidates(ranked, settings))
        if not candidates:
            drops.add(question["question_id"], no_preference(ranked) or "margin_too_small")
        for chosen, rejected in candidates:
            p = judged.get((chosen.id, rejected.id))
            p = _soft_label(question, chosen, rejected, settings) if p is None else p
            # Its negative weight would teach the hallucinations.
            if not isinstance(p, Failure) and p < 0.5:
                p = Failure("soft_label_disagrees", f"preference {p:.3f}")
            if isinstance(p, Failure):
                drops.add(question["question_id"], p.reason, f"{chosen.id} over {rejected.id}: {p.detail}")
                continue
            yield {
                "question_id": question["question_id"],
                "prompt": question["prompt"],
                "preference": p,
                "kind": "response",
                **_side("chosen", chosen, settings),
                **_side("rejected", rejected, settings),
            }


def _candidates(ranked: list[Labelled], settings: Pair) -> Iterator[tuple[Labelled, Labelled]]:
    if len(ranked) < 2:
        return
    # Many tie for last. A refusal has nothing to unlearn, and a rival of another length would teach length.
    length = len(ranked[0].text)
    worst = min(
        ranked, key=lambda r: (r.score, not (r.scored or {})["hallucinated"], abs(len(r.text) - length))
    )
    proposed = {
        "best_worst": [(ranked[0], worst)],
        "best_rest": [(ranked[0], other) for other in ranked],
        "rest_worst": [(other, worst) for other in ranked],
        "all": combinations(ranked, 2),
    }
    known = (ranked[0].scored or {})["answerable"] is not None
    proposed["auto"] = known and list(_by_outcome(ranked)) or proposed["best_worst"]
    for chosen, rejected in proposed[settings.strategy]:
        margin = round(chosen.score - rejected.score, 12)
        if margin > 0 and margin >= settings.min_margin and chosen.text != rejected.text:
            yield chosen, rejected


def _by_outcome(ranked: list[Labelled]) -> Iterator[tuple[Labelled, Labelled]]:
    """The best response against one of each kind that is worse, and a written decline against a wrong answer."""
    best, own = ranked[0], [response for response in ranked if response.source not in ("rival", "decline")]
    wrong = [response for response in own if response.outcome == "wrong"][-1:]
    declined = [response for response in own if response.outcome == "declined" != best.outcome][:1]
    written = [response for response in ranked if response.source in ("rival", "decline")]
    yield from ((best, other) for other in (*wrong, *declined, *written) if other is not best)
    yield from ((one, other) for one in ranked[1:] if one.source == "decline" for other in wrong)


def _soft_label(question: Row, chosen: Labelled, rejected: Labelled, settings: Pair) -> float:
    method = (chosen.scored or {})["method"]
    from_labels = method not in ("given", "reward_model")
    if settings.soft_label == "hard":
        return 1.0
    if settings.soft_label == "votes":
        if not (chosen.row["votes"] and rejected.row["votes"]):
            raise InputError(
                f"pair.soft_label=votes needs votes, and {question['question'][:80]!r} has none."
            )
        return soft_labels.vote_share(chosen.row["votes"], rejected.row["votes"])
    if settings.soft_label == "calibrated" and from_labels and not (chosen.outcome or rejected.outcome):
        sides = (
            tally(method, side.statements, question["question"]).distribution() for side in (chosen, rejected)
        )
        return soft_labels.beats(*sides)
    # Also the warm-up labels of `policy`, and those of scores that have no sentence probabilities behind them.
    return soft_labels.bradley_terry(
        chosen.score, rejected.score, settings.temperature or (0.2 if from_labels else 1)
    )


def _side(name: str, response: Labelled, settings: Pair) -> Row:
    return {
        name: [{"role": "assistant", "content": response.text}],
        f"{name}_id": response.id,
        f"{name}_score": response.score,
        f"{name}_spans": response.spans(settings.spans == "words"),
        f"{name}_ended": response.ended,
        f"{name}_source": response.source,
    }


def _ask_judge(run: Run, config: Config) -> dict[tuple[str, str], float | Failure]:
    documents = run.documents()
    asked = {
        (chosen.id, rejected.id): Comparison(
            question["question"], documents.get(question["document_id"], ""), chosen.answer, rejected.answer
        )
        for question, ranked in ranked_for_training(run, config.pair)
        for chosen, rejected in _candidates(ranked, config.pair)
    }
    with (
        run.cache("compare") as cache,
        open_engine(config.judging(config.pair.judge), config.pair.judge) as engine,
    ):
        preferences = compare(engine, list(asked.values()), cache)
    require_most("pair", [p for p in preferences if isinstance(p, Failure)], len(asked))
    return dict(zip(asked, preferences, strict=True))

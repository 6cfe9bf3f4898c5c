"""The sums, by split and topic, from which an evaluation's metrics are formed."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from ...annotators.llm.comparison import Comparison, compare
from ...annotators.scoring import tally
from ...engines.base import Failure
from ...engines.checkpoint import find_checkpoint
from ...engines.choose import open_engine
from ...engines.reuse import reuse
from ...schemas.config import Config
from ...schemas.sections import Model
from ...schemas.tables import Row
from ...store.run import Run
from ..base import require_most
from ..labelled import Labelled, labelled_responses
from ..sample import prompt_for
from ..score import cached_rewards

type Totals = dict[tuple[str, str], Counter[str]]
_VERSION = 1


def factual_totals(side: Run) -> Totals:
    totals: Totals = defaultdict(Counter)
    for question, responses in labelled_responses(side):
        # An answer whose sentences have no verdicts is neither right nor wrong.
        measured = [(r.row["count"], _measure(r)) for r in responses if r.scored or not r.sentences]
        for count, sums in measured:
            _add(totals, question, count, sums)
        if measured:
            best = max(sums.get("supported", 0) / max(sums.get("facts", 0), 1) for _, sums in measured)
            _add(totals, question, 1, {"questions": 1, "best": best})
    return totals


def add_likelihood(sides: list[Run], totals: list[Totals], config: Config) -> None:
    """Perplexity under a fixed model, and each token's rank under the base model."""
    rows = [
        (own, question, response)
        for side, own in zip(sides, totals, strict=True)
        for question, (responses,) in side.by_question("responses")
        for response in responses
        if response["text"]
    ]
    answers = [(prompt_for(question["question"], config), response["text"]) for _, question, response in rows]
    fixed = Model(model=config.evaluate.perplexity_model) if config.evaluate.perplexity_model else config
    for model, names in ((config, ("ranked", "marginal", "shifted")), (fixed, ("read", "surprise"))):

        def compute(missing: list[Any], model: Model = model) -> Iterator[tuple[int, Any]]:
            from ...engines.hf.likelihood import likelihoods

            return likelihoods(model, missing, config.sample.dtype)

        identity = (_VERSION, find_checkpoint(model.model, model.revision).identity, model.template_arguments)
        with sides[0].cache("likelihood") as cache:
            found = reuse(cache, identity, answers, compute, "perplexity", "responses")
        for (own, question, response), sums in zip(rows, found, strict=True):
            if not isinstance(sums, Failure):
                _add(own, question, response["count"], {name: sums[name] for name in names})


def add_win_rates(sides: list[Run], totals: list[Totals], config: Config) -> None:
    """Each answer after training meets one of the answers from before it. A tie counts half."""
    settings = config.evaluate
    if not (settings.reward_model or settings.judge.model):
        return
    questions, asked, documents = [], [], sides[0].documents()
    for (question, before), (_, after) in zip(*map(labelled_responses, sides), strict=True):
        texts = ([r.answer for r in side for _ in range(r.row["count"])] for side in (after, before))
        for new, old in zip(*texts, strict=False):
            questions.append(question)
            asked.append(Comparison(question["question"], documents[question["document_id"]], new, old))
    margins: dict[str, list[float | Failure]] = {}
    if settings.reward_model:
        both = [(c.question, text) for c in asked for text in (c.first, c.second)]
        found: Any = cached_rewards(sides[0], settings.reward_model, both)
        margins["reward"] = [
            new if isinstance(new, Failure) else old if isinstance(old, Failure) else new - old
            for new, old in zip(found[::2], found[1::2], strict=True)
        ]
    if settings.judge.model:
        with (
            sides[0].cache("compare") as cache,
            open_engine(config.judging(settings.judge), settings.judge) as engine,
        ):
            margins["judge"] = [
                p if isinstance(p, Failure) else p - 0.5 for p in compare(engine, asked, cache)
            ]
        require_most("evaluate", [p for p in margins["judge"] if isinstance(p, Failure)], len(asked))
    for name, (place, question) in product(margins, enumerate(questions)):
        if not isinstance(margin := margins[name][place], Failure):
            won = 0.5 if abs(margin) < 1e-9 else float(margin > 0)
            for own, wins in zip(totals, (0.5, won), strict=True):  # The base model ties with itself.
                _add(own, question, 1, {f"{name}_matches": 1, f"{name}_wins": wins})


def _add(totals: Totals, question: Row, count: int, sums: dict[str, Any]) -> None:
    own = totals[question["split"], question["topic"] or question["document_id"]]
    own.update({name: value * count for name, value in sums.items()})


def _measure(response: Labelled) -> dict[str, Any]:
    sums = {"answers": 1, "tokens": response.row["tokens"], "ended": response.ended}
    if not (row := response.scored):
        return sums
    statements, facts = response.statements, row["supported"] + row["hallucinated"]
    weighed = tally("informative", statements, "")
    attempted = facts > 0 and not row["refusal"]
    return sums | {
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

"""RUN/model and the held-out `questions` → RUN/evaluation.json."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from ..annotators.cached import Judging
from ..annotators.scoring import tally
from ..engines.checkpoint import find_checkpoint
from ..engines.choose import engine_name, open_engine
from ..reports.evaluation import compare
from ..schemas.config import Config, Score
from ..schemas.errors import InputError
from ..schemas.tables import Row
from ..store import models
from ..store.files import write_json
from ..store.run import Run
from .annotate import annotate
from .labelled import Labelled, labelled_responses
from .outcome import Outcome
from .sample import sample
from .score import score
from .split import split

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    chosen = {"model": _current_model(run).name}
    if not _held_out(run):
        return chosen
    before = _sampling(config)
    with open_engine(before, before.sample) as engine:
        return chosen | {
            "engine": engine.identity(),
            "sample": before.sample.model_dump(include={"n", "max_tokens", "temperature", "top_p", "system"}),
            "seed": config.seed,
            "annotator": Judging(config).identity(),
            "split": config.split.model_dump(),
        }


def evaluate(run: Run, config: Config) -> Outcome:
    folder, before = _current_model(run), _sampling(config)
    # The annotator stays what it was, also where it is the model that was trained.
    after = before.model_copy(update={"model": str(folder / "model"), "revision": None})
    sides = {"before": run.nested(folder / "before"), "after": run.nested(folder / "after")}
    retry = _answer(run, sides["before"], before, before) | _answer(run, sides["after"], after, before)
    totals = {name: _totals(side) for name, side in sides.items()}

    def on(*splits: str) -> dict[str, Any]:
        return compare(
            *({t: sums for (s, t), sums in side.items() if s in splits} for side in totals.values())
        )

    result = {"model": folder.name, "base": find_checkpoint(config.model, config.revision).name}
    result |= on("validation", "test") | {"splits": {name: on(name) for name in ("validation", "test")}}
    for path in (folder, run.path):
        write_json(path / "evaluation.json", result)
    return Outcome(f"{result['topics']} held-out topics", retry=retry)


def _current_model(run: Run) -> Path:
    if folder := models.current(run):
        return folder
    raise InputError(f"There is no trained model. The train stage is missing: factloom train {run.path}")


def _held_out(run: Run) -> list[Row]:
    return [row for row in run.rows("questions") if row["split"] != "train" and row["document_id"]]


def _sampling(config: Config) -> Config:
    changes: dict[str, Any] = {"n": config.evaluate.n or config.sample.n}
    if engine_name(config.sample) == "openai":  # No server has the trained model; compare on equal terms.
        changes |= {"engine": "auto", "base_url": None}
    return config.model_copy(update={"sample": config.sample.model_copy(update=changes), "score": Score()})


def _answer(run: Run, side: Run, answering: Config, judging: Config) -> bool:
    """Run the first stages on the held-out questions. The base model's rows are mostly in the cache."""
    questions = _held_out(run)
    needed = {row["document_id"] for row in questions}
    documents = (row for row in run.rows("documents") if row["document_id"] in needed)
    for table, rows in (("questions", questions), ("documents", documents), ("provided", [])):
        with side.write(table) as writer:
            for row in rows:
                writer.add(**row)
    outcomes = [sample(side, answering), *(stage(side, judging) for stage in (split, annotate, score))]
    return any(outcome.retry for outcome in outcomes)


def _totals(side: Run) -> dict[tuple[str, str], Counter[str]]:
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for question, responses in labelled_responses(side):
        for response in responses:
            # An answer whose sentences have no verdicts is neither right nor wrong.
            if response.scored or not response.sentences:
                sums = totals[question["split"], question["topic"] or question["document_id"]]
                sums.update(
                    {name: value * response.row["count"] for name, value in _measure(response).items()}
                )
    return totals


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

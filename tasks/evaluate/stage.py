"""RUN/model and the held-out `questions` → RUN/evaluation.json."""

from pathlib import Path
from typing import Any

from ...annotators.cached import Judging
from ...engines.checkpoint import find_checkpoint
from ...engines.choose import open_engine
from ...reports.evaluation import compare
from ...schemas.config import Config, Ingest
from ...schemas.errors import InputError
from ...store import models
from ...store.files import write_json
from ...store.keys import key, spelling
from ...store.run import Run
from ..base import Outcome
from ..ingest.stage import ingest, read_input, source_digest
from .answering import answered, held_out, sampling_with
from .measures import Totals, add_likelihood, add_win_rates, factual_totals
from .transfer import CHECKS, check_totals, checks_in, read_check

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    return {"model": _subject(run, config)[0].name} | method(
        config, bool(held_out(run, config.evaluate.split))
    )


def method(config: Config, has_topics: bool = True) -> dict[str, Any]:
    """All that determines an evaluation but the model. Raises for a wrong name, and loads no model."""
    own, base = config.evaluate, sampling_with(config, None)
    files = {
        name: source_digest(path) for name in ("open_questions", *CHECKS) if (path := getattr(own, name))
    }
    if not (has_topics or files):
        return {}
    with open_engine(base, base.sample) as engine, open_engine(config.judging(own.judge), own.judge) as judge:
        return own.model_dump(include={"n", "split", "limit"}) | {
            "engine": engine.identity(),
            "judge": own.judge.model and judge.identity(),
            "models": [
                name and find_checkpoint(name).identity for name in (own.perplexity_model, own.reward_model)
            ],
            "sample": base.sample.drawing(),
            "seed": config.seed,
            "annotator": Judging(_with_its_annotator(config)).identity(),
            "clauses": config.split.clauses,
            "files": files,
        }


def check_files(config: Config) -> None:
    for name in checks_in(config):
        read_check(name, config)
    if config.evaluate.open_questions:
        read_input(config.evaluate.open_questions, _for_open_questions(config))


def evaluate(run: Run, config: Config) -> Outcome:
    check_files(config)
    (folder, model), config = _subject(run, config), _with_its_annotator(config)
    totals, retry = _measured(run, held_out(run, config.evaluate.split), folder, model, config)

    def on(totals: list[Totals], *splits: str) -> dict[str, Any]:
        return compare(
            *({topic: sums for (at, topic), sums in side.items() if at in splits} for side in totals)
        )

    result = {
        "model": config.evaluate.model or folder.name,
        "base": config.model,
        "second_annotator": bool(config.evaluate.annotate.model_fields_set),
        **on(totals, "validation", "test"),
        "splits": {name: on(totals, name) for name in ("validation", "test")},
        "out_of_domain": {},
    }
    if config.evaluate.open_questions:
        other = run.nested(folder / "open_questions")
        measured, again = _measured(other, _open_questions(run, other, config), other.path, model, config)
        result["out_of_domain"]["open_questions"], retry = on(measured, "validation", "test"), retry or again
    if checks_in(config):
        before, after = (check_totals(run, config, side) for side in (None, model))
        result["out_of_domain"] |= {name: compare(before[name], after[name]) for name in before}
    # A comparison of several models resamples the same topics for all of them.
    write_json(
        run.path / "totals.json", [{topic: sums for (_, topic), sums in side.items()} for side in totals]
    )
    for path in (folder, run.path):
        write_json(path / "evaluation.json", result)
    return Outcome(f"{result['topics']} held-out topics", {"computed": result["topics"]}, retry)


def _subject(run: Run, config: Config) -> tuple[Path, str]:
    """The folder for the evaluation, and the model to evaluate."""
    if name := config.evaluate.model:
        return run.path / "evaluations" / key(find_checkpoint(name).identity)[:12], name
    if folder := models.current(run):
        return folder, str(folder / "model")
    raise InputError(f"There is no trained model. The train stage is missing: factloom train {run.path}")


def _with_its_annotator(config: Config) -> Config:
    second = config.evaluate.annotate
    return config.model_copy(update={"annotate": second}) if second.model_fields_set else config


def _measured(
    source: Run, questions: list[Any], folder: Path, model: str, config: Config
) -> tuple[list[Totals], bool]:
    if not questions:
        return [{}, {}], False
    sides, retry = [source.nested(folder / name) for name in ("before", "after")], False
    for side, answering in zip(sides, (None, model), strict=True):
        side.hold_questions(source, questions)
        retry |= answered(side, config, answering)
    totals = [factual_totals(side) for side in sides]
    add_likelihood(sides, totals, config)
    add_win_rates(sides, totals, config)
    return totals, retry


def _for_open_questions(config: Config) -> Config:
    return config.model_copy(update={"ingest": Ingest(test_share=1, corpus=config.ingest.corpus)})


def _open_questions(run: Run, other: Run, config: Config) -> list[Any]:
    """Those of the second file, less any on a topic or a reference that training saw."""
    other.remember(input=config.evaluate.open_questions)
    ingest(other, _for_open_questions(config))

    def marks(row: Any) -> set[str]:
        return {spelling(row["topic"] or ""), row["document_id"]} - {""}

    seen = set().union(*(marks(row) for row in run.rows("questions") if row["split"] == "train"))
    return [row for row in held_out(other, "both") if not marks(row) & seen][: config.evaluate.limit]

"""RUN/model and the held-out `questions` → RUN/evaluation.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...annotators.answers.declines import declines_identity
from ...annotators.cached import Judging
from ...engines.checkpoint import find_checkpoint
from ...engines.choose import open_engine
from ...reports.card import write_model_card
from ...reports.evaluation import compare
from ...schemas.config import Config, Ingest
from ...schemas.errors import InputError
from ...schemas.tables import Row
from ...store import models
from ...store.files import write_json
from ...store.keys import key
from ...store.run import Run, Selection
from ..base import Job, Outcome
from ..ingest.holdout import marks_of, unseen
from ..ingest.reading import read_input, source_digest
from .measures import Sums, matched, measure_answers, measure_ranking
from .transfer import CHECKS, check_totals, checks_in, read_check

VERSION = 3


def identities(run: Run, config: Config) -> dict[str, Any]:
    has_references = any(row["document_id"] for row in _held_out(run, config))
    return {"model": _subject(run, config)[0].name} | method(config, has_references)


def method(config: Config, has_references: bool) -> dict[str, Any]:
    """The identities of all but the evaluated model. Raises for a wrong name or file, and loads no model."""
    config = config.measuring()
    own = config.evaluate
    files = {
        name: source_digest(path) for name in ("open_questions", *CHECKS) if (path := getattr(own, name))
    }
    with (
        open_engine(config, config.sample) as engine,
        open_engine(config.judging(own.judge), own.judge) as judge,
    ):
        return {
            "engine": engine.identity(),
            "judge": own.judge.model and judge.identity(),
            "reward_model": own.reward_model and find_checkpoint(own.reward_model).identity,
            "files": files,
            "declines": declines_identity(),
            "system": config.sample.system if files else None,
            **(Judging(config).identity() if has_references or own.open_questions else {}),
        }


def check_files(config: Config) -> None:
    for name in checks_in(config):
        read_check(name, config)
    if config.evaluate.open_questions:
        read_input(config.evaluate.open_questions, _for_open_questions(config))


def evaluate(run: Run, config: Config, job: Job) -> Outcome:
    check_files(config)
    folder, model = _subject(run, config)
    measure = _Measure(config.measuring(), job, model, _seen(run, config.model, model))
    totals = measure.on(run, measure.unseen(run, _held_out(run, config)), folder, "evaluation")
    splits = {name: compare(*totals[name]) for name in ("validation", "test")}
    # Settings are chosen on `validation`, so only `test` is a clean measure of the result.
    headline = "test" if splits["test"]["topics"] or not splits["validation"]["topics"] else "validation"
    out_of_domain = measure.out_of_domain(folder, run)
    result = {
        "model": config.evaluate.model or folder.name,
        "base": config.model,
        "trained_here": not config.evaluate.model,
        "split": headline,
        "second_annotator": _is_second(job.made["identities"].get("judged_by"), model),
        **splits[headline],
        "splits": splits,
        "out_of_domain": out_of_domain,
        "notes": [*measure.notes, *([] if config.evaluate.model else _doubts(run, config, model))],
        "made": job.made,
    }
    write_json(run.path / "totals.json", totals[headline])  # For a comparison of several models.
    for path in (folder, run.path):
        write_json(path / "evaluation.json", result)
    write_model_card(folder)
    counts = {name: part["topics"] for name, part in splits.items()}
    summary = f"{counts['test']} test and {counts['validation']} validation topics"
    return Outcome(summary, {"computed": sum(counts.values())}, measure.retry)


@dataclass
class _Measure:
    """The base model and `model` on the same questions."""

    config: Config
    job: Job
    model: str
    seen: set[str]
    notes: list[str] = field(default_factory=list)
    retry: bool = False

    def unseen(self, source: Run, questions: Sequence[Row]) -> list[Row]:
        """The split may have changed since training, and another file or run has a split of its own."""
        kept = unseen(source, questions, self.seen)
        if count := len(questions) - len(kept):
            self.notes.append(
                f"{count} questions were left out, because training saw their topic or their reference."
            )
        return kept

    def on(self, source: Run, questions: Sequence[Row], folder: Path, title: str) -> Sums:
        own, sums = self.config.evaluate, Sums()
        measure_ranking(sums, source, questions, self.config, self.model)
        judged = [
            row
            for row in questions
            if row["document_id"] or row["answers"] or own.reward_model or own.judge.model
        ]
        if not judged:
            return sums
        sides = {
            name: source.nested(folder / name, Selection.of(source, judged)) for name in ("before", "after")
        }
        for (name, side), policy in zip(sides.items(), (None, self.model), strict=True):
            self.retry |= self.job.nest(f"{title}: {name}", side, self.config, "score", policy)
        answers = list(matched(*sides.values()))
        if count := self.config.sample.n * len(judged) - sum(len(before) for _, before, _ in answers):
            self.notes.append(
                f"{count} answers of each model were left out, because those of one failed or had no verdict."
            )
        unfinished = [
            sum(not own.sentences for _, *both in answers for own in both[side]) for side in range(2)
        ]
        if any(unfinished) and any(row["answers"] is not None or row["shown"] for row in judged):
            self.notes.append(
                "Answers with no whole sentence count as wrong: {} before training and {} after it.".format(
                    *unfinished
                )
            )
        measure_answers(sums, source, answers, self.config)
        return sums

    def out_of_domain(self, folder: Path, run: Run) -> dict[str, Any]:
        own, results = self.config.evaluate, {}
        if own.open_questions:
            other = run.nested(folder / "open_questions", own.open_questions)
            self.job.nest("open questions", other, _for_open_questions(self.config), "ingest")
            rows = self.unseen(other, list(other.rows("questions")))[: own.limit]
            sums = self.on(other, rows, other.path, "open questions")
            pooled = (a | b for a, b in zip(sums["validation"], sums["test"], strict=True))
            results["open_questions"] = compare(*pooled)
        if checks_in(self.config):
            before, after = (check_totals(run, self.config.with_model(side)) for side in (None, self.model))
            results |= {name: compare(before[name], after[name]) for name in before}
        return results


def _held_out(run: Run, config: Config) -> list[Row]:
    sides = ("validation", "test") if config.evaluate.split == "both" else (config.evaluate.split,)
    return [row for row in run.rows("questions") if row["split"] in sides]


def _subject(run: Run, config: Config) -> tuple[Path, str]:
    """The folder for the evaluation, and the model to evaluate."""
    if name := config.evaluate.model:
        return run.path / "evaluations" / key(find_checkpoint(name).identity)[:12], name
    if folder := models.current(run):
        return folder, str(folder / "model")
    raise InputError(f"There is no trained model. The train stage is missing: factloom train {run.path}")


def _seen(run: Run, base: str, model: str) -> set[str]:
    """A model without a record may have been trained elsewhere, on this run's export."""
    if models.folder_of(model):
        return models.seen_by(base) | models.seen_by(model)
    train = {row["question_id"] for row in run.rows("questions") if row["split"] == "train"}
    return models.seen_by(base) | marks_of(run, train)


def _doubts(run: Run, config: Config, model: str) -> Iterator[str]:
    if not models.folder_of(model):
        yield "It is not known what this model was trained on, so it may have seen these topics."
    base = run.made("train").get("identities", {}).get("model")
    if base and base != find_checkpoint(config.model, config.revision).identity:
        yield "It was not trained from the model that it is compared with, so the change is not training's alone."


def _is_second(judged_by: str | None, model: str) -> bool:
    """Whether the model's record shows that its labels came from another judge."""
    stages = models.record(models.folder_of(model)).get("stages", {})
    trained_by = stages.get("annotate", {}).get("identities", {}).get("judged_by")
    return bool(judged_by and trained_by and judged_by != trained_by)


def _for_open_questions(config: Config) -> Config:
    return config.model_copy(update={"ingest": Ingest(test_share=1, corpus=config.ingest.corpus)})

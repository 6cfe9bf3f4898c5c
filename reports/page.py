"""The run as one offline HTML page."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader

from ..store.files import atomic, read_json
from ..store.keys import key
from ..store.queries import Tables
from ..store.run import Run
from . import cards, charts, comparison, evaluation
from .funnel import funnel
from .marks import MARKS
from .provenance import changed_settings, data_facts, model_facts

_COUNTED = {
    "questions": "ingest",
    "responses": "sample",
    "sentences": "split",
    "scores": "score",
    "pairs": "pair",
    "lists": "rank",
}
_CURVES = {
    "Loss": ["loss"],
    "Log-ratios to the reference": ["chosen_log_ratio", "rejected_log_ratio"],
    "Ranking accuracy": ["ranking_accuracy"],
    "NDCG": ["ndcg"],
}


def write_page(run: Run, path: Path) -> None:
    tables = Tables(run)
    evaluated, compared = (_read(run.path / name) for name in ("evaluation.json", "comparison.json"))
    labels = (
        tables.query("SELECT label, count(*) AS n FROM annotations GROUP BY 1")
        if "annotations" in tables.names
        else []
    )
    values = {
        "name": run.path.name,
        "facts": data_facts(run) | model_facts(run),
        "settings": _changed_settings(run),
        # Unlike a table, these stay when the rows that they came from are replaced.
        "outdated": {
            name: made and not run.holds(made["inputs"])
            for name, made in (
                ("training", run.made("train")),
                ("evaluation", evaluated and evaluated["made"]),
                ("comparison", compared and compared["made"]),
            )
        },
        "preamble": evaluation.preamble(evaluated) if evaluated else [],
        "marks": MARKS,
        "funnel": funnel(tables),
        "rows": [(t, run.count(t), run.drop_reasons(s)) for t, s in _COUNTED.items() if t in tables.names],
        "labels": {
            row["label"]: row["n"] for row in sorted(labels, key=lambda row: list(MARKS).index(row["label"]))
        },
        "data_charts": list(_data_charts(tables)),
        "training_charts": list(_training_charts(run)) if "training" in tables.names else [],
        "evaluations": evaluation.sections(evaluated) if evaluated else {},
        "compared": compared,
        "evaluation": evaluation,
        "comparison": comparison,
        "views": list(_views(run, tables, evaluated)),
        "most_to_review": cards.MOST_TO_REVIEW,
        "run_key": key(str(run.path), run.digest("questions")),
        "nonce": secrets.token_urlsafe(),
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent / "data"), autoescape=True)
    with atomic(path) as draft:
        templates.get_template("page.html").stream(values).dump(str(draft), "utf-8")


def _read(path: Path) -> Any:
    return read_json(path) if path.exists() else None


def _changed_settings(run: Run) -> dict[str, str]:
    """For each stage, those that it used and that are not defaults."""
    entries = {
        name: entry for name in run.record()["stages"] if name != "report" and (entry := run.made(name))
    }
    return {
        name: "not recorded" if own["settings"] is None else changed_settings([own])
        for name, own in entries.items()
    }


def _data_charts(tables: Tables) -> Iterator[tuple[str, str, str]]:
    """Each chart's title, a line on what it shows, and its SVG."""
    if "scores" in tables.names and (
        scores := [row["score"] for row in tables.query("SELECT score FROM scores")]
    ):
        yield (
            "Scores",
            f"Mean {np.mean(scores):.2f} over all responses.",
            charts.histogram({"": scores}, "score"),
        )
    lengths = "length(chosen[1].content) AS chosen, length(rejected[1].content) AS rejected"
    if "pairs" in tables.names and (pairs := tables.query(f"SELECT preference, {lengths} FROM pairs")):
        p, chosen, rejected = np.array([list(row.values()) for row in pairs]).T
        yield "Soft labels", f"Median {np.median(p):.2f}.", charts.histogram({"": p}, "preference for chosen")
        bias = (
            f"Chosen is the longer in {np.mean(chosen > rejected):.0%} of pairs: "
            f"{chosen.mean():.0f} against {rejected.mean():.0f} characters on average."
        )
        yield "Length bias", bias, charts.histogram({"chosen": chosen, "rejected": rejected}, "characters")


def _training_charts(run: Run) -> Iterator[tuple[str, str, str]]:
    log = list(run.rows("training"))
    for title, columns in _CURVES.items():
        # A step of `ternary` questions alone has no pairs to measure.
        if not (rows := [row for row in log if row[columns[0]] is not None]):
            continue
        series = {column.removesuffix("_log_ratio"): [row[column] for row in rows] for column in columns}
        note = "How well the model orders each step's responses by score; 1 is their own order." * (
            title == "NDCG"
        )
        yield title, note, charts.curves([row["step"] for row in rows], series)


def _views(run: Run, tables: Tables, evaluated: Any) -> Iterator[tuple[str, str, Iterator[str]]]:
    """Each one's name, its title, and its blocks."""
    for name, made in (("pairs", cards.pairs), ("lists", cards.lists)):
        if name in tables.names and run.count(name):
            yield name, f"{run.count(name):,} {name}", cards.blocks(made(run))
    if "annotations" in tables.names and run.count("annotations"):
        yield "review", "Doubtful sentences", cards.blocks(cards.review(tables))
    if evaluated and evaluated["made"]:
        folder = (
            run.root
            / ("models" if evaluated["trained_here"] else "evaluations")
            / evaluated["made"]["identities"]["model"]
        )
        if all(Run(folder / side).file("scores").exists() for side in ("before", "after")):
            yield "answers", "Answers before and after", cards.blocks(cards.before_and_after(folder))

"""The run as one offline HTML page."""

import base64
import gzip
import json
import secrets
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched, count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader

from ..schemas.config import Config
from ..schemas.settings import values_of
from ..schemas.tables import OUTCOME_LABELS, Row
from ..store.files import atomic, read_json
from ..store.queries import Tables
from ..store.run import Run
from . import charts, comparison, evaluation
from .marks import MARKS, side_title
from .provenance import data_facts, model_facts, public_settings

# The page unpacks a block only when it shows or searches it, so its first view does not wait for the rest.
_PAIRS_IN_A_BLOCK = 500
_FUNNEL = {
    "questions": "ingest",
    "responses": "sample",
    "sentences": "split",
    "scores": "score",
    "pairs": "pair",
}
_CURVES = {
    "Loss": ["loss"],
    "Log-ratios to the reference": ["chosen_log_ratio", "rejected_log_ratio"],
    "Ranking accuracy": ["ranking_accuracy"],
}


def write_page(run: Run, path: Path) -> None:
    tables = Tables(run)
    evaluated, compared = (_read(run.path / name) for name in ("evaluation.json", "comparison.json"))
    has_pairs = "pairs" in tables.names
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
        "funnel": [
            (t, run.count(t), run.drop_reasons(stage)) for t, stage in _FUNNEL.items() if t in tables.names
        ],
        "labels": {
            row["label"]: row["n"] for row in sorted(labels, key=lambda row: list(MARKS).index(row["label"]))
        },
        "data_charts": list(_data_charts(tables)),
        "training_charts": list(_training_charts(run)) if "training" in tables.names else [],
        "evaluations": evaluation.sections(evaluated) if evaluated else {},
        "compared": compared,
        "evaluation": evaluation,
        "comparison": comparison,
        "pair_count": run.count("pairs") if has_pairs else 0,
        "blocks": _blocks(run) if has_pairs else [],
        "nonce": secrets.token_urlsafe(),
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent / "data"), autoescape=True)
    with atomic(path) as draft:
        templates.get_template("page.html").stream(values).dump(str(draft), "utf-8")


def _read(path: Path) -> Any:
    return read_json(path) if path.exists() else None


def _changed_settings(run: Run) -> dict[str, str]:
    """For each stage, those that it used and that are not defaults."""
    defaults, found = values_of(Config(), *Config.model_fields), {}
    for name in run.record()["stages"]:
        if (entry := run.made(name)) and name != "report":
            changed = [
                f"{k}={json.dumps(v, ensure_ascii=False)}"
                for k, v in public_settings([entry]).items()
                if v != defaults.get(k)
            ]
            found[name] = (
                "not recorded" if entry["settings"] is None else ", ".join(changed) or "the defaults"
            )
    return found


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
        series = {column.removesuffix("_log_ratio"): [row[column] for row in log] for column in columns}
        yield title, "", charts.curves([row["step"] for row in log], series)


def _blocks(run: Run) -> Iterator[str]:
    for block in batched(_pairs_with_verdicts(run), _PAIRS_IN_A_BLOCK, strict=False):
        # Responses recur between pairs, and evidence between sentences: each is stored once in a block.
        strings: dict[str, int] = defaultdict(count().__next__)
        responses: dict[str, list[Any]] = {}
        rows = []
        for question, pair, verdicts in block:
            asked = question["question"] if pair["kind"] == "response" else pair["prompt"][-1]["content"]
            shown = "\n\n".join(
                f"{turn['role']}: {turn['content']}" for turn in pair["prompt"] if question["shown"]
            )
            about = [strings[text or ""] for text in (asked, question["topic"], shown)]
            rows.append([about, round(pair["preference"], 3), pair["kind"]])
            for side in ("chosen", "rejected"):
                if (name := pair[f"{side}_id"]) not in responses:
                    spans = _with_outcome(verdicts.get(name, []), pair[f"{side}_spans"])
                    responses[name] = list(_parts(pair[side][0]["content"], spans, strings))
                rows[-1].append([strings[side_title(pair, side)], responses[name]])
        packed = gzip.compress(json.dumps([list(strings), rows], separators=(",", ":")).encode(), 4, mtime=0)
        yield base64.b64encode(packed).decode()


def _with_outcome(verdicts: list[Row], spans: list[Row]) -> list[Row]:
    """The sentence that answers or declines is labelled as training reads it."""
    decided = {span["end"]: span["label"] for span in spans if span["label"] in OUTCOME_LABELS.values()}
    return [
        row | {"label": decided[row["end"]], "wrong_words": []} if row["end"] in decided else row
        for row in verdicts
    ] or spans


def _parts(text: str, spans: list[Row], strings: dict[str, int]) -> Iterator[tuple[Any, ...]]:
    """The response in parts: label, probability, pieces of text, evidence. Every other piece is wrong words.

    Cut here: JavaScript counts characters otherwise.
    """
    at = 0
    for span in spans:
        marked = [word[edge] for word in span.get("wrong_words", ()) for edge in ("start", "end")]
        pieces = [strings[text[start:end]] for start, end in pairwise([at, *marked, span["end"]])]
        p, at = span.get("p_hallucination"), span["end"]
        yield span["label"], p and round(p, 2), pieces, [strings[own] for own in span.get("evidence", ())]
    if text[at:]:
        yield None, None, [strings[text[at:]]], []


def _pairs_with_verdicts(run: Run) -> Iterator[tuple[Row, Row, dict[str, list[Row]]]]:
    shown = ["question_id", "response_id", "label", "p_hallucination", "evidence", "wrong_words"]
    columns = {"sentences": ["question_id", "end"], "annotations": shown}
    for question, (pairs, sentences, annotations) in run.by_question("pairs", *columns, **columns):
        verdicts: dict[str, list[Row]] = defaultdict(list)
        for sentence, row in zip(sentences, annotations if pairs else [], strict=False):
            row["end"] = sentence["end"]
            verdicts[row["response_id"]].append(row)
        yield from ((question, pair, verdicts) for pair in pairs)

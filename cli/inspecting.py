"""The `inspect` command. It only reads, so it works while a run is going."""

import json
from pathlib import Path
from typing import Any

from rich.text import Text

from ..runtime.folder import reading
from ..schemas.errors import InputError
from ..schemas.tables import TABLES, Row
from ..store.run import Run
from .output import COLOURS, coloured, console, safe, table

_STATES = {"done": "green", "stale": "yellow", "running": "cyan", "missing": "dim"}
_SHOWN_ROWS, _CELL_CHARACTERS = 20, 200


def inspect(
    folder: Path, name: str | None, sql: str | None, question: str | None, limit: int | None, as_json: bool
) -> None:
    Run(folder).record()
    with reading(Run(folder)) as run:
        _inspect(run, folder, name, sql, question, limit, as_json)


def _inspect(
    run: Run,
    folder: Path,
    name: str | None,
    sql: str | None,
    question: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    if sum(option is not None for option in (name, sql, question)) > 1:
        raise InputError("Give one of TABLE, --sql and --question.")
    if name is not None and name not in TABLES:
        raise InputError(f"There is no table {name!r}. The tables are: {', '.join(TABLES)}.")
    if name or sql:
        from ..store.queries import Tables

        shown = limit or (None if as_json else _SHOWN_ROWS)
        rows = Tables(run).query(sql or f"FROM {name}", limit=shown and shown + 1)
        value, show = rows[:shown], lambda kept: _print_rows(kept, len(rows) > len(kept))
    elif question is not None:
        from ..reports.trail import trail

        value, show = trail(run, question), _print_trail
    else:
        value, show = {"run": str(Run(folder).path)} | _overview(run), _print_overview
    if as_json:
        print(json.dumps(value, indent=2, default=str))
    else:
        show(value)  # pyright: ignore[reportArgumentType]


def _overview(run: Run) -> Row:
    from ..reports.provenance import data_facts, model_facts
    from ..runtime.status import statuses
    from ..schemas.settings import load_config

    record = run.record()
    config = load_config(record["config"])
    return {
        "input": record["input"],
        "model": config.model,
        "results": data_facts(run) | model_facts(run),
        "stages": statuses(run, config),
    }


def _print_overview(overview: Row) -> None:
    for name, value in ({"Run": overview["run"], "Input": overview["input"]} | overview["results"]).items():
        console.print(Text(f"{name:10}", "dim"), safe(value), soft_wrap=True)
    rows = (
        [
            name,
            Text(stage["state"], _STATES[stage["state"]]),
            stage["rows"],
            "\n".join(f"{count} {reason}" for reason, count in stage["dropped"].items()),
            stage["tokens"] or None,
            None if stage["seconds"] is None else f"{stage['seconds']:.1f} s",
        ]
        for name, stage in overview["stages"].items()
    )
    console.print()
    console.print(table(["Stage", "State", "Rows", "Dropped", "Tokens", "Time"], rows))
    for name, stage in overview["stages"].items():
        if used := [
            f"{key}={json.dumps(stage['settings'][key], ensure_ascii=False)}" for key in stage["changed"]
        ]:
            console.print(safe(f"{name} ran with {', '.join(used)}, which is not the setting now.", "yellow"))
    console.print("\nFor more, add a table's name, --question TOPIC or --sql QUERY.", style="dim")


def _print_rows(rows: list[Row], more: bool) -> None:
    if not rows:
        console.print("No rows.")
    elif len(rows[0]) * 14 <= console.width:
        console.print(table(list(rows[0]), (list(map(_cell, row.values())) for row in rows)))
    else:  # Too wide for columns.
        for row in rows:
            for name, value in row.items():
                console.print(safe(f"{name:16}", "dim"), safe(_cell(value)), soft_wrap=True)
            console.print()
    if more:
        console.print(f"The first {len(rows)} rows. For others, use --limit or --json.", style="dim")


def _cell(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict) and "content" in value[0]:
        value = value[-1]["content"]
    text = (
        f"{value:.4g}"
        if isinstance(value, float) and abs(value) < 1000
        else ""
        if value is None
        else str(value)
    )
    return " ".join(text[:_CELL_CHARACTERS].split()) + "…" * (len(text) > _CELL_CHARACTERS)


def _print_trail(question: Row) -> None:
    console.print(safe(question["question"], "bold"))
    console.print(safe(f"{question['question_id']}, {question['split']}, topic: {question['topic']}", "dim"))
    for turn in question["prompt"] if question["shown"] else ():
        console.print(safe(f"{turn['role']}: {turn['content']}", "dim"))
    if question["answers"] is not None:
        console.print(
            safe(f"Accepted answers: {'; '.join(question['answers']) or 'none, so it should decline'}")
        )
    numbers = {row["response_id"]: number for number, row in enumerate(question["responses"], 1)}
    for row in question["responses"]:
        score = "no score" if row["score"] is None else f"score {row['score']:.2f}"
        score += f", {row['outcome']}" if row["outcome"] else ""
        ending = "" if row["finish_reason"] == "stop" else ", cut off"
        console.rule(f"Response {numbers[row['response_id']]}: {score}{ending}", align="left")
        judged = [sentence for sentence in row["sentences"] if "label" in sentence]
        if not judged:
            console.print(safe(row["text"]))
        for sentence in judged:
            for indent, part in [("", sentence), *(("  ", claim) for claim in sentence["claims"])]:
                span = {"start": 0, "end": len(part["text"]), "label": part["label"]}
                span["wrong_words"] = [
                    {edge: at - part["start"] for edge, at in word.items()}
                    for word in part.get("wrong_words", ())
                ]
                p = "" if part["p_hallucination"] is None else f"  {part['p_hallucination']:.2f}"
                console.print(Text.assemble(indent, coloured(part["text"], [span]), (p, "dim")))
            for line in [
                *(f"> {passage}" for passage in sentence["evidence"]),
                *filter(None, [sentence["note"]]),
            ]:
                console.print(safe(f"    {line}", "dim"))
    console.rule("Pairs", align="left")
    for pair in question["pairs"]:
        if pair["kind"] == "atomic":
            texts = (pair[part][-1]["content"] for part in ("prompt", "chosen", "rejected"))
            console.print(safe("Atomic: {} Chosen: {} Rejected: {}".format(*texts)))
        else:
            chosen, rejected = (
                f"response {numbers[name]}"
                if (name := pair[f"{side}_id"]) in numbers
                else f"the written “{pair[side][0]['content']}”"
                for side in ("chosen", "rejected")
            )
            line = f"{chosen} over {rejected}, soft label {pair['preference']:.2f}"
            console.print(safe(line[0].upper() + line[1:]))
    if question["split"] != "train":
        console.print("None: this topic is held out.")
    for row in question["dropped"]:
        console.print(
            safe(f"Dropped in {row['stage']}: {row['reason']} ({row['id']})", COLOURS["unverifiable"])
        )

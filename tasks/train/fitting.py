"""One training: a run's `pairs` or `lists` → a folder under RUN/models."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...annotators.scoring import new_words
from ...engines.checkpoint import find_checkpoint
from ...schemas.config import Config
from ...schemas.errors import FactloomError
from ...schemas.settings import as_sections
from ...schemas.tables import Row
from ...store import models
from ...store.files import write_json, write_rows
from ...store.lineage import lineage
from ...store.run import Entry, Run
from ..ingest.holdout import marks_of
from .drilling import SCHEMA
from .recipe import Recipe, folder_for, recipe_for

if TYPE_CHECKING:
    from ...engines.chat import ChatFormat
    from ...training.examples import Example


def fit(run: Run, config: Config, made: Entry) -> tuple[Path, bool]:
    """The model's folder, and whether it was there already."""
    table = config.train.table
    if not run.count(table):
        raise FactloomError(
            f"There are no {table} to train on: no question in `train` has two responses with different scores. "
            f"Add questions or raise sample.n. For the reasons: factloom inspect {run.path} dropped"
        )
    recipe = recipe_for(run, config)
    folder = folder_for(run, recipe)
    reused = (folder / "model").exists()
    if not reused:
        _train(run, recipe, folder)
    if not models.record(folder):
        write_record(run, recipe.config, made, folder, run.record()["stages"])
    return folder, reused


def write_record(run: Run, config: Config, made: Entry, folder: Path, entries: dict[str, Entry]) -> None:
    """Beside the model: what made it, back to the input, and the marks of what it has seen."""
    trained_on = {row["question_id"] for row in run.rows(config.train.table, ["question_id"])}
    write_json(folder / models.SEEN, sorted(marks_of(run, trained_on) | models.seen_by(config.model)))
    stages = lineage(entries, made["inputs"])
    settings = {name: value for entry in stages.values() for name, value in (entry["settings"] or {}).items()}
    resolved = ("objective", "mask", "declines")
    own = made["settings"] | {f"train.{name}": getattr(config.train, name) for name in resolved}
    write_json(folder / "config.json", as_sections(settings | own))
    write_json(folder / models.RECORD, made | {"settings": own, "stages": stages})


def _train(run: Run, recipe: Recipe, folder: Path) -> None:
    from ...engines.chat import ChatFormat
    from ...training.examples import build_examples
    from ...training.launch import launch

    config = recipe.config
    # An unfinished training stays here with its checkpoints; the folder takes its name only when whole.
    draft = folder.with_name(f"{folder.name}.unfinished")
    chat = ChatFormat(find_checkpoint(config.model, config.revision), config)
    with Run(draft).drops("train") as drops:
        rows = sorted(
            _with_repeats_marked(run, config.train.table),
            key=lambda row: (row["question_id"], str(row["prompt"])),
        )
        ternary = dict(_ternary_examples(recipe, chat, rows)) if recipe.targets else {}
        others = (row for row in rows if not (row["question_id"] in ternary and row["kind"] == "response"))
        examples = [*build_examples(others, chat, config.train, drops.add), *ternary.values()]
    if len(examples) * 2 < len({(row["question_id"], str(row["prompt"])) for row in rows}):
        raise FactloomError(
            f"Most {config.train.table} do not fit in {min(config.train.max_length, chat.context)} tokens. "
            "Raise train.max_length, if the model's context allows it."
        )
    if recipe.drills:
        with write_rows(draft / "drills.parquet", SCHEMA) as kept:
            for row in recipe.drills:
                kept.add(**row)
    launch(config, examples, draft)
    chat.tokenizer.save_pretrained(draft / "model")
    shutil.rmtree(draft / "checkpoints", ignore_errors=True)
    draft.rename(folder)


def _ternary_examples(recipe: Recipe, chat: ChatFormat, pairs: list[Row]) -> Iterator[tuple[str, Example]]:
    """By question. One that does not fit is left to its pairs, which record why."""
    from ...training.examples import bare_example, worded

    prompts = {row["question_id"]: row["prompt"] for row in pairs if row["kind"] == "response"}
    drills = defaultdict(list)
    for row in recipe.drills:
        drills[row["question_id"]].append(row)
    for name, own in sorted(recipe.targets.items()):
        if example := bare_example(chat, recipe.config.train, prompts[name], own.texts, drills[name]):
            yield name, worded(example, chat, own.best, own.answer, own.is_own) if own.answer else example


def _with_repeats_marked(run: Run, table: str) -> Iterator[Row]:
    """A true sentence said again earns nothing in the score, so a mask must not teach it either."""
    asked = {
        row["question_id"]: row["question"] for row in run.rows("questions", ["question_id", "question"])
    }
    for row in run.rows(table):
        if table == "pairs":
            sides = [(row[side][0]["content"], row[f"{side}_spans"]) for side in ("chosen", "rejected")]
        else:
            sides = list(zip(row["responses"], row["spans"], strict=True))
        for text, spans in sides:
            true = [span for span in spans if span["label"] == "supported"]
            facts = [span | {"text": text[span["start"] : span["end"]]} for span in true]
            for span, weight in zip(true, new_words(facts, asked[row["question_id"]]), strict=True):
                span["label"] = "supported" if weight else "repeated"
        yield row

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
from ...schemas.settings import as_sections, values_of
from ...schemas.tables import TABLES, Row
from ...schemas.training import Train
from ...store import models
from ...store.files import write_json, write_rows
from ...store.keys import key
from ...store.lineage import lineage
from ...store.run import Entry, Run
from ..ingest.holdout import marks_of
from ..ranking import outcomes_where_answerable
from .bare import bare_pairs
from .drilling import SCHEMA, drill_rows

if TYPE_CHECKING:
    from ...engines.chat import ChatFormat
    from ...training.examples import Example

VERSION = 1
# Steering is not exact, and declines should not rise.
_FEWER_DECLINES = 0.9
# Zero is never reached, so steering for it would push on until nothing is declined.
_LEAST_DECLINES = 0.02
_UNREAD = ("id", "chosen_source", "rejected_source", "sources")
_SPANS = {"pairs": ["chosen_spans", "rejected_spans"], "lists": ["spans"]}


def as_trained(run: Run, config: Config) -> Config:
    """`ternary` needs bare answers. Rows that came with scores have no sentence labels, so nothing to mask by."""
    if config.train.objective == "ternary":
        if 2 * len(bare_pairs(run)) > len(run.distinct("pairs", "question_id")):
            return config.changed("train", declines=_allowed_declines(run, config))
        config = config.changed("train", objective="mask_dpo")
    table = config.train.table
    spans = (row["spans"] if table == "lists" else row.values() for row in run.rows(table, _SPANS[table]))
    if not config.train.masked or any(map(any, spans)):
        return config
    return config.changed("train", objective=config.train.loss, mask=None)


def _allowed_declines(run: Run, config: Config) -> float:
    if config.train.declines is not None:
        return config.train.declines
    found = outcomes_where_answerable(run)
    return max(round(_FEWER_DECLINES * found["declined"] / max(found.total(), 1), 3), _LEAST_DECLINES)


def folder_for(run: Run, config: Config) -> Path:
    """`config` is as trained."""
    own = as_sections(values_of(config, "train"))["train"]
    constants = {name: getattr(Train, name) for name in Train.__class_vars__}
    recipe = {
        "model": find_checkpoint(config.model, config.revision).identity,
        "template": config.template_arguments,
        "seed": config.training_seed,
        "train": {
            name: own[name] for name in own.keys() - {"rounds", "seed", "quantize", "declines", "drills"}
        }
        | ({"quantize": True} if own["quantize"] else {})
        | constants
        | {"sft_weight": config.train.added_sft, "schedule": config.train.falling},
        "own_preference": config.pair.soft_label == "policy",
    }
    if config.train.objective == "ternary":
        written = sorted(bare_pairs(run).items())
        recipe["ternary"] = [config.train.declines, written, sorted(map(key, drill_rows(run, config)))]
    columns = [name for name in TABLES[config.train.table].names if name not in _UNREAD]
    rows = run.rows(config.train.table, columns)
    # By content, not by file: another order of questions, or another pyarrow, is no reason to train again.
    return models.folder(run, key(VERSION, recipe, sorted(map(key, rows)))[:12])


def fit(run: Run, config: Config, made: Entry) -> tuple[Path, bool]:
    """The model's folder, and whether it was there already."""
    table = config.train.table
    if not run.count(table):
        raise FactloomError(
            f"There are no {table} to train on: no question in `train` has two responses with different scores. "
            f"Add questions or raise sample.n. For the reasons: factloom inspect {run.path} dropped"
        )
    config = as_trained(run, config)
    folder = folder_for(run, config)
    reused = (folder / "model").exists()
    if not reused:
        _train(run, config, folder)
    if not models.record(folder):
        write_record(run, config, made, folder, run.record()["stages"])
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


def _train(run: Run, config: Config, folder: Path) -> None:
    from ...engines.chat import ChatFormat
    from ...training.examples import build_examples
    from ...training.launch import launch

    # An unfinished training stays here with its checkpoints; the folder takes its name only when whole.
    draft = folder.with_name(f"{folder.name}.unfinished")
    chat = ChatFormat(find_checkpoint(config.model, config.revision), config)
    with Run(draft).drops("train") as drops:
        rows = sorted(
            _with_repeats_marked(run, config.train.table),
            key=lambda row: (row["question_id"], str(row["prompt"])),
        )
        bare = dict(_bare_examples(run, config, chat, rows, draft))
        others = (row for row in rows if not (row["question_id"] in bare and row["kind"] == "response"))
        examples = [*build_examples(others, chat, config.train, drops.add), *bare.values()]
    if len(examples) * 2 < len({(row["question_id"], str(row["prompt"])) for row in rows}):
        raise FactloomError(
            f"Most {config.train.table} do not fit in {min(config.train.max_length, chat.context)} tokens. "
            "Raise train.max_length, if the model's context allows it."
        )
    launch(config, examples, draft)
    chat.tokenizer.save_pretrained(draft / "model")
    shutil.rmtree(draft / "checkpoints", ignore_errors=True)
    draft.rename(folder)


def _bare_examples(
    run: Run, config: Config, chat: ChatFormat, pairs: list[Row], folder: Path
) -> Iterator[tuple[str, Example]]:
    """By question. One that does not fit is left to its pairs, which record why."""
    from ...training.examples import bare_example

    if config.train.objective != "ternary":
        return
    prompts = {row["question_id"]: row["prompt"] for row in pairs if row["kind"] == "response"}
    drills = _drills(run, config, folder)
    for name, own in sorted(bare_pairs(run).items()):
        if example := bare_example(chat, config.train, prompts[name], own.texts, drills.get(name, [])):
            yield name, example


def _drills(run: Run, config: Config, folder: Path) -> dict[str, list[Row]]:
    """By question. They are also kept beside the model."""
    found = defaultdict(list)
    if rows := list(drill_rows(run, config)):
        with write_rows(folder / "drills.parquet", SCHEMA) as kept:
            for row in rows:
                kept.add(**row)
                found[row["question_id"]].append(row)
    return found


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

"""One training: a run's `pairs` or `lists` → a folder under RUN/models."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...annotators.scoring import new_words
from ...engines.checkpoint import find_checkpoint
from ...schemas.config import Config
from ...schemas.errors import FactloomError
from ...schemas.tables import Row
from ...store import models
from ...store.files import write_json
from ...store.keys import key
from ...store.run import Run

VERSION = 1
# Where and how fast a model trains does not make it another model.
_RESOURCES = {"batch_tokens", "gradient_checkpointing", "processes", "fsdp", "checkpoint_minutes", "trackers"}


def recipe(config: Config) -> dict[str, Any]:
    return {
        "model": find_checkpoint(config.model, config.revision).identity,
        "template": config.template_arguments,
        "seed": config.training_seed,
        "train": config.train.model_dump(exclude={*_RESOURCES, "rounds", "seed"})
        | {"sft_weight": config.train.added_sft},
        "own_preference": config.pair.soft_label == "policy",
    }


def folder_for(run: Run, config: Config) -> Path:
    # By content, not by file: another order of questions, or another pyarrow, is no reason to train again.
    return models.folder(
        run, key(VERSION, recipe(config), sorted(map(key, run.rows(config.train.table))))[:12]
    )


def fit(run: Run, config: Config) -> tuple[Path, bool]:
    """The model's folder, and whether it was there already."""
    table = config.train.table
    if not run.count(table):
        raise FactloomError(
            f"There are no {table} to train on: no question in `train` has two responses with different scores. "
            f"Add questions or raise sample.n. For the reasons: factloom inspect {run.path} dropped"
        )
    folder = folder_for(run, config)
    reused = (folder / "model").exists()
    if not reused:
        _train(run, config, folder)
    return folder, reused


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
        examples = build_examples(rows, chat, config.train, drops.add)
    if len(examples) * 2 < len({(row["question_id"], str(row["prompt"])) for row in rows}):
        raise FactloomError(
            f"Most {config.train.table} do not fit in {min(config.train.max_length, chat.context)} tokens. "
            "Raise train.max_length, if the model's context allows it."
        )
    launch(config, examples, draft)
    chat.tokenizer.save_pretrained(draft / "model")
    write_json(draft / "config.json", config.model_dump())
    shutil.rmtree(draft / "checkpoints", ignore_errors=True)
    draft.rename(folder)


def _with_repeats_marked(run: Run, table: str) -> Iterator[Row]:
    """A true sentence said again earns nothing in the score, so a mask must not teach it either."""
    for row in run.rows(table):
        if table == "pairs":
            sides = [(row[side][0]["content"], row[f"{side}_spans"]) for side in ("chosen", "rejected")]
        else:
            sides = list(zip(row["responses"], row["spans"], strict=True))
        for text, spans in sides:
            true = [span for span in spans if span["label"] == "supported"]
            facts = [span | {"text": text[span["start"] : span["end"]]} for span in true]
            for span, weight in zip(true, new_words(facts, row["prompt"][-1]["content"]), strict=True):
                span["label"] = "supported" if weight else "repeated"
        yield row

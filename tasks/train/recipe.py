"""What a training is: its settings as they apply to a run's rows, and the folder that they name."""

from dataclasses import dataclass, field
from pathlib import Path

from ...engines.checkpoint import find_checkpoint
from ...schemas.config import Config
from ...schemas.settings import as_sections, values_of
from ...schemas.tables import TABLES, Row
from ...schemas.training import Train
from ...store import models
from ...store.keys import key
from ...store.run import Run
from ..ranking import outcomes_where_answerable
from .drilling import drill_rows
from .targets import Target, targets_of

VERSION = 1
# Steering is not exact, and declines should not rise.
_FEWER_DECLINES = 0.9
# Zero is never reached, so steering for it would push on until nothing is declined.
_LEAST_DECLINES = 0.02
_UNREAD = ("id", "chosen_source", "rejected_source", "sources")
_SPANS = {"pairs": ["chosen_spans", "rejected_spans"], "lists": ["spans"]}


@dataclass(frozen=True)
class Recipe:
    config: Config
    """With the objective that is really trained."""
    targets: dict[str, Target] = field(default_factory=dict)
    drills: list[Row] = field(default_factory=list)


def recipe_for(run: Run, config: Config) -> Recipe:
    """`ternary` needs known answers. Rows that came with scores have no sentence labels, so nothing to mask by."""
    if config.train.objective == "ternary":
        targets = targets_of(run)
        if 2 * len(targets) > len(run.distinct("pairs", "question_id")):
            config = config.changed("train", declines=_allowed_declines(run, config))
            return Recipe(config, targets, list(drill_rows(run, config, targets)))
        config = config.changed("train", objective="mask_dpo")
    table = config.train.table
    spans = (row["spans"] if table == "lists" else row.values() for row in run.rows(table, _SPANS[table]))
    if not config.train.masked or any(map(any, spans)):
        return Recipe(config)
    return Recipe(config.changed("train", objective=config.train.loss, mask=None))


def _allowed_declines(run: Run, config: Config) -> float:
    if config.train.declines is not None:
        return config.train.declines
    found = outcomes_where_answerable(run)
    return max(round(_FEWER_DECLINES * found["declined"] / max(found.total(), 1), 3), _LEAST_DECLINES)


def folder_for(run: Run, recipe: Recipe) -> Path:
    config = recipe.config
    own = as_sections(values_of(config, "train"))["train"]
    constants = {name: getattr(Train, name) for name in Train.__class_vars__}
    parts = {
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
    if recipe.targets:
        parts["ternary"] = [
            config.train.declines,
            sorted((name, own if own.answer else own[:2]) for name, own in recipe.targets.items()),
            sorted(map(key, recipe.drills)),
        ]
    columns = [name for name in TABLES[config.train.table].names if name not in _UNREAD]
    rows = run.rows(config.train.table, columns)
    # By content, not by file: another order of questions, or another pyarrow, is no reason to train again.
    return models.folder(run, key(VERSION, parts, sorted(map(key, rows)))[:12])

"""The stages and what each reads and writes. The CLI, the flows and the UI all follow this one graph."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ..schemas.config import Config
from ..schemas.errors import InputError


@dataclass(frozen=True)
class Stage:
    name: str
    purpose: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]

    @property
    def task(self) -> Any:
        """Its module in tasks/, which has VERSION, settings() and a function of the stage's name."""
        return import_module(f"..tasks.{self.name}", __package__)

    def inputs(self, config: Config) -> tuple[str, ...]:
        return (config.train.table,) if self.name == "train" else self.reads


_LABELLED = ("questions", "responses", "sentences", "annotations", "claims")
STAGES = {
    stage.name: stage
    for stage in (
        Stage("ingest", "Read the input and hold topics out.", (), ("questions", "documents", "provided")),
        Stage("sample", "Sample the model's answers.", ("questions", "provided"), ("responses",)),
        Stage("split", "Split answers into sentences.", ("responses",), ("sentences",)),
        Stage(
            "annotate",
            "Check each sentence against its reference.",
            ("questions", "documents", "sentences"),
            ("annotations", "claims"),
        ),
        Stage("score", "Score each answer.", _LABELLED, ("scores",)),
        Stage("pair", "Make preference pairs with soft labels.", (*_LABELLED, "scores"), ("pairs",)),
        Stage("rank", "Make ranked lists.", (*_LABELLED, "scores"), ("lists",)),
        Stage("train", "Train the model.", ("pairs", "lists"), ("training",)),
        Stage("evaluate", "Compare the model before and after.", ("questions", "documents", "training"), ()),
    )
}
WRITER = {table: stage for stage in STAGES.values() for table in stage.writes}


def parents(stage: Stage, config: Config) -> list[Stage]:
    return list(dict.fromkeys(WRITER[table] for table in stage.inputs(config)))


def stages_until(last: str | None) -> list[Stage]:
    if last is not None and last not in STAGES:
        raise InputError(f"There is no stage {last!r}. The stages are: {', '.join(STAGES)}.")
    names = list(STAGES)
    return list(STAGES.values())[: names.index(last) + 1 if last else None]

"""The stages and what each reads and writes. The CLI, the flows and the UI all follow this one graph."""

from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ..schemas.errors import InputError

if TYPE_CHECKING:
    from ..schemas.config import Config


@dataclass(frozen=True)
class Stage:
    name: str
    purpose: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    file: str | None = None
    """What it leaves in the run folder besides tables."""
    shows_all: bool = False
    """It also reads whatever the stages before it have left, and needs none of that."""

    @property
    def task(self) -> Any:
        """Its module in tasks/, which has VERSION, settings() and a function of the stage's name."""
        return import_module(
            f"..tasks.{self.name}{'.stage' * (self.name in ('ingest', 'train', 'evaluate'))}", __package__
        )

    def inputs(self, config: Config) -> tuple[str, ...]:
        """Those of `reads` that this config makes it use."""
        unused = {
            "atomic": not config.probe.ratio,
            "training": bool(config.evaluate.model),
            "pairs": config.train.table != "pairs",
            "lists": config.train.table != "lists",
            "questions": self.name == "train" and config.train.rounds == 1,
        }
        return tuple(table for table in self.reads if not unused.get(table))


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
        Stage("probe", "Make atomic pairs from facts that the model half knows.", _LABELLED, ("atomic",)),
        Stage(
            "pair", "Make preference pairs with soft labels.", (*_LABELLED, "scores", "atomic"), ("pairs",)
        ),
        Stage("rank", "Make ranked lists.", (*_LABELLED, "scores", "atomic"), ("lists",)),
        Stage("train", "Train the model.", ("questions", "pairs", "lists"), ("training",), "model"),
        Stage(
            "evaluate",
            "Compare the model before and after.",
            ("questions", "documents", "training"),
            (),
            "evaluation.json",
        ),
        Stage(
            "report",
            "Write one HTML page about the run, as far as it has got.",
            ("questions",),
            (),
            "report.html",
            shows_all=True,
        ),
    )
}
SHARDED = ("sample", "annotate")
WRITER = {table: stage for stage in STAGES.values() for table in stage.writes}


def parents(stage: Stage, config: Config) -> list[Stage]:
    return list(dict.fromkeys(WRITER[table] for table in stage.inputs(config)))


def upstream(stage: Stage, config: Config) -> list[Stage]:
    """Those whose work makes this stage out of date."""
    return list(takewhile(stage.__ne__, STAGES.values())) if stage.shows_all else parents(stage, config)


def stages_until(last: str | None, config: Config) -> list[Stage]:
    if last is not None and last not in STAGES:
        raise InputError(f"There is no stage {last!r}. The stages are: {', '.join(STAGES)}.")
    stages = list(STAGES.values())[: list(STAGES).index(last) + 1 if last else None]
    return [stage for stage in stages if stage.name != "probe" or config.probe.ratio or last == "probe"]

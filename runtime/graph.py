"""The stages and what each reads and writes. The CLI, the flows and the UI all follow this one graph."""

from collections.abc import Iterable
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
    also: tuple[str, ...] = ()
    """The settings that bear on it, besides its own section."""
    file: str | None = None
    """What it leaves in the run folder besides tables."""
    shows_all: bool = False
    """It also reads whatever the stages before it have left, and needs none of that."""

    @property
    def task(self) -> Any:
        """Its module in tasks/, as tasks/base.py describes it."""
        module = import_module(f"..tasks.{self.name}", __package__)
        return import_module(".stage", module.__name__) if hasattr(module, "__path__") else module

    def inputs(self, config: Config) -> tuple[str, ...]:
        """Those of `reads` that this config makes it use."""
        one_round = self.name == "train" and config.train.rounds == 1
        unused = {
            "atomic": not config.probe.ratio,
            "training": bool(config.evaluate.model),
            "pairs": config.train.table != "pairs",
            "lists": config.train.table != "lists",
            "questions": one_round,
            "documents": one_round,
        }
        return tuple(table for table in self.reads if not unused.get(table))

    def settings(self, config: Config) -> dict[str, Any]:
        """The values that bear on it, by dotted key."""
        from ..schemas.settings import values_of

        parts = [self.name, *self.also]
        if self.name == "ingest" and config.ingest.select != "random":
            parts += _MODEL
        if self.name == "train" and config.train.rounds > 1:
            parts += [*(stage.name for stage in stages_until("rank", config)[1:]), "evaluate.n"]
        values = values_of(config.measuring() if self.name == "evaluate" else config, *parts)
        # The second annotator is under `annotate` by now, and the system prompt is in `questions.prompt`.
        elsewhere = ("evaluate.annotate.", *(["sample.system"] if self.name != "ingest" else []))
        return {key: value for key, value in values.items() if not key.startswith(elsewhere)}


_MODEL = ("model", "revision", "template_arguments")
_POLICY = (*_MODEL, "seed")
_INPUT = ("questions", "documents", "provided")
_LABELLED = ("questions", "responses", "sentences", "annotations", "claims")
_SCORED = (*_LABELLED, "scores", "atomic")
STAGES = {
    stage.name: stage
    for stage in (
        Stage("ingest", "Read the input and hold topics out.", (), _INPUT, ("sample.system",)),
        Stage("sample", "Sample the model's answers.", ("questions", "provided"), ("responses",), _POLICY),
        Stage("split", "Split answers into sentences.", ("responses",), ("sentences",)),
        Stage(
            "annotate",
            "Check each sentence against its reference.",
            ("questions", "documents", "sentences"),
            ("annotations", "claims"),
        ),
        Stage("score", "Score each answer.", _LABELLED, ("scores",)),
        Stage(
            "probe",
            "Make atomic pairs from facts that the model half knows.",
            _LABELLED,
            ("atomic",),
            (*_POLICY, "sample.temperature", "sample.top_p"),
        ),
        Stage("pair", "Make preference pairs with soft labels.", _SCORED, ("pairs",), ("probe.ratio",)),
        Stage(
            "rank",
            "Make ranked lists.",
            _SCORED,
            ("lists",),
            ("probe.ratio", "pair.spans", "pair.write", "pair.bare", "pair.decline", "seed"),
        ),
        Stage(
            "train",
            "Train the model.",
            ("questions", "documents", "pairs", "lists"),
            ("training",),
            (*_POLICY, "pair.soft_label"),
            file="model",
        ),
        Stage(
            "evaluate",
            "Compare the model before and after.",
            (*_INPUT, "training"),
            (),
            (*_POLICY, "sample", "split", "annotate", "score.reader"),
            file="evaluation.json",
        ),
        Stage(
            "report",
            "Write one HTML page about the run, as far as it has got.",
            ("questions",),
            (),
            file="report.html",
            shows_all=True,
        ),
    )
}
SHARDED = ("sample", "annotate")
WRITER = {table: stage for stage in STAGES.values() for table in stage.writes}

# Stages in their order, each with the config that it runs under.
type Steps = list[tuple[Stage, Config]]


def parents(stage: Stage, config: Config) -> list[Stage]:
    return list(dict.fromkeys(WRITER[table] for table in stage.inputs(config)))


def ancestors(stage: Stage, config: Config) -> list[Stage]:
    found = {stage}
    for later in reversed(STAGES.values()):
        if later in found:
            found.update(parents(later, config))
    return [earlier for earlier in STAGES.values() if earlier in found - {stage}]


def upstream(stage: Stage, config: Config) -> list[Stage]:
    """Those whose work makes this stage out of date."""
    return list(takewhile(stage.__ne__, STAGES.values())) if stage.shows_all else parents(stage, config)


def stages_until(last: str | None, config: Config) -> list[Stage]:
    if last is not None and last not in STAGES:
        raise InputError(f"There is no stage {last!r}. The stages are: {', '.join(STAGES)}.")
    stages = list(STAGES.values())[: list(STAGES).index(last) + 1 if last else None]
    return [stage for stage in stages if stage.name != "probe" or config.probe.ratio or last == "probe"]


def steps(stages: Iterable[Stage], config: Config, policy: str | None = None) -> Steps:
    """`policy` answers and trains in the place of `config.model`. A judge that defaults to that model stays it."""
    return [(stage, config.with_model(policy) if "model" in stage.also else config) for stage in stages]

"""Train several ways on one run's rows. Each trial is a nested run, which shares the cache and the models."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..reports import comparison
from ..schemas.errors import InputError
from ..store.files import copy_file, read_json, write_json, write_text
from ..store.keys import row_id
from ..store.run import Run
from .execute import execute
from .graph import STAGES, stages_until
from .prepare import config_for, remember
from .status import has_output


@dataclass(frozen=True)
class Trial:
    name: str
    settings: tuple[str, ...]

    def run(self, parent: Run) -> Run:
        return parent.nested(parent.path / "comparison" / row_id(self.settings))


def plan(run: Run, variants: Sequence[str], seeds: int, settings: Sequence[str]) -> list[Trial]:
    """Every trial's config is checked before the first one trains."""
    if not has_output(STAGES["ingest"], run):
        raise InputError(f"There are no questions yet. Missing stage: factloom ingest {run.path}")
    if not variants or seeds < 1:
        raise InputError("A comparison needs at least one variant and one seed.")
    trials = []
    for variant in variants:
        name, colon, own = variant.partition(":")
        try:
            changes = shlex.split(own) if colon else [f"train.objective={name}"]
        except ValueError as error:
            raise InputError(f"Cannot read the variant {variant!r}: {error}.") from None
        # The questions and the measure must be the same for all.
        if fixed := [c for c in changes if c.startswith(("ingest.", "evaluate.", "model=", "seed="))]:
            raise InputError(f"A variant cannot change {fixed[0].partition('=')[0]}: all must share it.")
        first = config_for(run, None, [*settings, *changes]).training_seed
        count = 1 if any(change.startswith("train.seed=") for change in changes) else seeds
        trials += [
            Trial(name.strip(), (*settings, *changes, f"train.seed={first + n}")) for n in range(count)
        ]
    return list(dict.fromkeys(trials))


def run_trial(parent: Run, trial: Trial) -> None:
    run, config = trial.run(parent), config_for(parent, None, trial.settings)
    for table in STAGES["ingest"].writes:
        copy_file(parent.file(table), run.file(table))
    run.remember(stages=run.record()["stages"] | {"ingest": parent.record()["stages"]["ingest"]})
    remember(run, config)
    for stage in stages_until("evaluate", config)[1:]:
        execute(stage, run, config)


def summarise(parent: Run, trials: Sequence[Trial]) -> dict[str, Any]:
    totals: dict[str, list[Any]] = {}
    for trial in trials:
        totals.setdefault(trial.name, []).append(read_json(trial.run(parent).path / "totals.json"))
    result = comparison.summarise(totals)
    result["runs"] = [
        {"name": t.name, "settings": t.settings, "folder": t.run(parent).path.name} for t in trials
    ]
    write_json(parent.path / "comparison.json", result)
    write_text(parent.path / "comparison.md", comparison.as_markdown(result))
    write_text(parent.path / "comparison.svg", comparison.plot(result))
    return result

"""Train several ways on one run's rows. Each trial is the chain on a nested run, and all get one measure."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..reports import comparison
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..schemas.settings import values_of
from ..store.files import read_json, write_json, write_text
from ..store.keys import row_id
from ..store.run import Run, Selection
from .chain import Chain
from .checks import check_models
from .execute import require_inputs
from .folder import config_for
from .graph import STAGES, stages_until, steps
from .status import made_from

# The questions, the base model and the measure are the same for all.
_SHARED = ("ingest", "sample.system", "evaluate", *STAGES["sample"].also)


@dataclass(frozen=True)
class Trial:
    name: str
    settings: tuple[str, ...]
    config: Config

    @property
    def folder(self) -> str:
        return row_id(self.settings)


def plan(
    run: Run, variants: Sequence[str], seeds: int, settings: Sequence[str]
) -> tuple[Config, list[Trial]]:
    """The config by which all are measured, and the trials. Each is checked before the first one trains."""
    run.record()
    if not variants or seeds < 1:
        raise InputError("A comparison needs at least one variant and one seed.")
    measure, trials, names = _measure(run, settings), [], {}
    samples = len(run.distinct("provided", "question_id")) < run.count("questions")
    check_models(measure, [STAGES["evaluate"]], samples, judges := bool(run.count("documents")))
    for variant in dict.fromkeys(variants):
        name, colon, own = (part.strip() for part in variant.partition(":"))
        if names.setdefault(name, variant) != variant:
            raise InputError(f"Two variants are named {name!r}.")
        try:
            changes = shlex.split(own) if colon else [f"train.objective={name}"]
        except ValueError as error:
            raise InputError(f"Cannot read the variant {variant!r}: {error}.") from None
        keys = [change.partition("=")[0].strip() for change in changes]
        config = config_for(run, None, [*settings, *changes])
        shared = values_of(config_for(run, None, settings), *_SHARED)
        fixed = [key for key, value in values_of(config, *_SHARED).items() if value != shared[key]]
        if fixed := fixed or [key for key in keys if key.startswith("evaluate")]:
            raise InputError(f"A variant cannot change {fixed[0]}: all must share it.")
        check_models(config, stages_until("train", config), samples, judges)
        for seed in range(
            config.training_seed, config.training_seed + (1 if "train.seed" in keys else seeds)
        ):
            trials.append(
                Trial(name, (*settings, *changes, f"train.seed={seed}"), config.changed("train", seed=seed))
            )
    return measure, trials


def run_comparison(
    chain: Chain, run: Run, variants: Sequence[str], seeds: int, settings: Sequence[str]
) -> dict[str, Any]:
    measure, trials = plan(run, variants, seeds, settings)
    everything = Selection.of(run, run.rows("questions"), with_provided=True)
    totals: dict[str, list[Any]] = {}
    with run.locked():
        for trial in trials:
            own = run.nested(run.path / "comparison" / trial.folder, everything)
            # A variant's annotator or sampling makes its training data, and has no say in how it is judged.
            chosen = [
                *steps(stages_until("train", trial.config), trial.config),
                (STAGES["evaluate"], measure),
            ]
            chain.run_nested(f"{trial.name}, seed {trial.config.training_seed}", own, trial.config, chosen)
            totals.setdefault(trial.name, []).append(read_json(own.path / "totals.json"))
        return _summarise(run, trials, totals)


def _measure(run: Run, settings: Sequence[str]) -> Config:
    config = config_for(run, None, settings)
    require_inputs(STAGES["sample"], run, config)
    if config.evaluate.model:
        raise InputError("A comparison evaluates the models that it trains. Leave evaluate.model out.")
    used, now = run.made("ingest")["settings"], STAGES["ingest"].settings(config)
    if not used or any(now.get(name, value) != value for name, value in used.items()):
        raise InputError(
            f"The questions were made with other settings. First run: factloom ingest {run.path}"
        )
    held_out = [side for side in ("validation", "test") if side in run.distinct("questions", "split")]
    # Choosing among variants is what `validation` is for.
    chosen = next((side for side in held_out if config.evaluate.split in (side, "both")), None)
    if not chosen:
        raise InputError("No topic is held out to compare the variants on. Raise ingest.test_share.")
    return config.changed("evaluate", split=chosen)


def _summarise(run: Run, trials: Sequence[Trial], totals: dict[str, list[Any]]) -> dict[str, Any]:
    evaluations = [read_json(run.path / "comparison" / trial.folder / "evaluation.json") for trial in trials]
    measured = evaluations[0]["made"]
    tables = run.digests(table for stage in stages_until("rank", trials[0].config) for table in stage.writes)
    inputs = {table: digest for table, digest in tables.items() if digest}
    identities = measured["identities"] | {"model": [evaluation["model"] for evaluation in evaluations]}
    result = comparison.summarise(totals) | {
        "split": evaluations[0]["split"],
        "made": made_from(measured["settings"], inputs, identities),
        "runs": [
            {
                "name": trial.name,
                "settings": trial.settings,
                "folder": trial.folder,
                "model": evaluation["model"],
            }
            for trial, evaluation in zip(trials, evaluations, strict=True)
        ],
    }
    write_json(run.path / "comparison.json", result)
    write_text(run.path / "comparison.md", comparison.as_markdown(result))
    write_text(run.path / "comparison.svg", comparison.plot(result))
    return result

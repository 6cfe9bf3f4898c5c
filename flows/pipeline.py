"""The Prefect flows: the whole pipeline, and each stage alone.

Parameters are flat, because the UI's form shows wrong defaults for nested models, and are checked again here.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from prefect import Flow, flow, task
from prefect.cache_policies import NO_CACHE

from ..runtime import comparison
from ..runtime.execute import execute
from ..runtime.explaining import explain_file
from ..runtime.graph import SHARDED, STAGES, Stage, parents, stages_until, upstream
from ..runtime.prepare import check, config_for, remember
from ..schemas.config import Config
from ..store.run import Run
from . import artifacts, cluster

# The form shows a choice for this, and two tabs for anything that may be None.
if TYPE_CHECKING:
    StageName = str
else:
    StageName = Literal[tuple(STAGES)]


@flow(name="factloom", persist_result=False)
def pipeline(
    input: str,
    out: str,
    config_file: str = "",
    settings: list[str] = [],
    until: StageName = "report",
) -> None:
    """From questions to a trained model. Only what is new is computed.

    Args:
        input: A file of questions (JSONL, JSON, CSV, Excel or Parquet), or a hub dataset.
        out: The run folder.
        config_file: A TOML file. Without one, the run folder's remembered config is used.
        settings: KEY=VALUE settings on top of it, such as sample.n=8.
        until: The last stage to run.
    """
    run = Run(out)
    config = config_for(run, Path(config_file) if config_file else None, settings)
    stages = stages_until(until, config)
    check(input, config, stages)
    run.create()
    with run.locked():
        remember(run, config, input)
        _run_stages(stages, run, config)


@flow(name="factloom-compare", persist_result=False)
def compare(run_folder: str, variants: list[str], seeds: int = 1, settings: list[str] = []) -> None:
    """Train several ways on one run's rows, and put the results in one table and plot.

    Args:
        run_folder: A folder that the pipeline has started.
        variants: Each is an objective, or "NAME: KEY=VALUE KEY=VALUE". The others are compared with the first.
        seeds: Trainings for each variant.
        settings: KEY=VALUE settings for all of them.
    """
    run = Run(run_folder)
    trials = comparison.plan(run, variants, seeds, settings)
    with run.locked():
        for number, trial in enumerate(trials):
            name = f"variant {number + 1} of {len(trials)}"
            _trial_task.with_options(name="trial", task_run_name=name)(run_folder, trial)
        artifacts.publish_comparison(comparison.summarise(run, trials))


@flow(name="factloom-explain", persist_result=False)
def explain(input: str, out: str, config_file: str = "", settings: list[str] = []) -> None:
    """An answer and its rationale for each input, by dual-reward decoding.

    Args:
        input: A file with the columns that explain.prompt names.
        out: The run folder.
        config_file: A TOML file. Without one, the run folder's remembered config is used.
        settings: KEY=VALUE settings on top of it.
    """
    with artifacts.showing_progress():
        result = explain_file(input, Run(out), Path(config_file) if config_file else None, settings)
    artifacts.publish_rationales(result)


def _run_stages(stages: Sequence[Stage], run: Run, config: Config) -> None:
    done: dict[Stage, Any] = {}
    for stage in stages:
        earlier = [other for other in upstream(stage, config) if other in done]
        # The UI draws an edge for each stage that is waited for.
        implied = {parent for other in earlier for parent in parents(other, config)}
        done[stage] = _stage_task.with_options(name=stage.name, task_run_name=stage.name)(
            stage.name, str(run.path), wait_for=[done[other] for other in earlier if other not in implied]
        )


# Coarse, and with Prefect's cache off: reuse is by row, in the run folder.
@task(cache_policy=NO_CACHE, persist_result=False)
def _stage_task(name: str, run_folder: str) -> dict[str, Any]:
    run = Run(run_folder)
    config = config_for(run)
    spread = partial(cluster.spread, name, run, config) if config.ray.address and name in SHARDED else None
    with artifacts.showing_progress():
        entry = execute(STAGES[name], run, config, spread)
    artifacts.publish(name, run, entry)
    return entry


@task(cache_policy=NO_CACHE, persist_result=False)
def _trial_task(run_folder: str, trial: comparison.Trial) -> None:
    with artifacts.showing_progress():
        comparison.run_trial(Run(run_folder), trial)


def _stage_flow(stage: Stage) -> Flow[..., None]:
    def alone(run_folder: str, settings: list[str] = []) -> None:
        """One stage.

        Args:
            run_folder: A folder that the pipeline has started. It remembers its config.
            settings: KEY=VALUE settings on top of that, such as sample.n=8.
        """
        run = Run(run_folder)
        run.record()
        with run.locked():
            config = config_for(run, None, settings)
            remember(run, config)
            _run_stages([stage], run, config)

    # Deployments find a flow by its module and name.
    alone.__name__ = alone.__qualname__ = stage.name
    return flow(name=f"factloom-{stage.name}", description=stage.purpose, persist_result=False)(alone)


STAGE_FLOWS = {name: _stage_flow(stage) for name, stage in STAGES.items()}
globals().update(STAGE_FLOWS)

"""The Prefect flows: the whole pipeline, and each stage alone.

Parameters are flat, because the UI's form shows wrong defaults for nested models, and are checked again here.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from prefect import Flow, flow

from ..runtime import commands
from ..runtime.comparison import run_comparison
from ..runtime.graph import STAGES, Stage
from ..schemas.errors import InputError
from ..store.run import Run
from . import artifacts, failures
from .chain import FlowChain

# The form shows a choice for this, and two tabs for anything that may be None.
if TYPE_CHECKING:
    StageName = str
else:
    StageName = Literal[tuple(STAGES)]

failures.show_plainly()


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
        input: Questions, chats or documents: a file, a folder or a hub dataset.
        out: The run folder.
        config_file: A TOML file. Without one, the run folder's remembered config is used.
        settings: KEY=VALUE settings on top of it, such as sample.n=8.
        until: The last stage to run.
    """
    commands.run_pipeline(
        FlowChain(), _typed(input, "input"), _run(out), _file(config_file), _lines(settings), until
    )


@flow(name="factloom-compare", persist_result=False)
def compare(run_folder: str, variants: list[str], seeds: int = 1, settings: list[str] = []) -> None:
    """Train several ways on one run's rows, and put the results in one table and plot.

    Args:
        run_folder: A folder that the pipeline has started.
        variants: Each is an objective, or "NAME: KEY=VALUE KEY=VALUE". The others are compared with the first.
        seeds: Trainings for each variant.
        settings: KEY=VALUE settings for all of them.
    """
    artifacts.publish_comparison(
        run_comparison(FlowChain(), _run(run_folder), _lines(variants), seeds, _lines(settings))
    )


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
        result = commands.explain_file(
            _typed(input, "input"), _run(out), _file(config_file), _lines(settings)
        )
    artifacts.publish_rationales(result)


def _typed(text: str, name: str) -> str:
    """The form's fields take several lines, so Enter or a paste leaves a line break in them."""
    if not (text := text.strip()) or "\n" in text:
        raise InputError(f"The {name} takes one path, and has {'several lines' if text else 'none'}.")
    return text


def _run(folder: str) -> Run:
    return Run(_typed(folder, "run folder"))


def _file(path: str) -> Path | None:
    return Path(_typed(path, "config file")) if path.strip() else None


def _lines(items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip()]


def _stage_flow(stage: Stage) -> Flow[..., None]:
    def alone(run_folder: str, settings: list[str] = []) -> None:
        """One stage.

        Args:
            run_folder: A folder that the pipeline has started. It remembers its config.
            settings: KEY=VALUE settings on top of that, such as sample.n=8.
        """
        commands.run_stage(FlowChain(), stage.name, _run(run_folder), _lines(settings))

    # Deployments find a flow by its module and name.
    alone.__name__ = alone.__qualname__ = stage.name
    return flow(name=f"factloom-{stage.name}", description=stage.purpose, persist_result=False)(alone)


STAGE_FLOWS = {name: _stage_flow(stage) for name, stage in STAGES.items()}
globals().update(STAGE_FLOWS)

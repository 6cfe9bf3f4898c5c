"""Check a run's input and config before anything is written or any model loads."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..annotators.cached import Judging
from ..engines.checkpoint import find_checkpoint
from ..engines.choose import open_engine
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..schemas.settings import load_config
from ..store.run import Run
from ..store.sources import is_hub_dataset
from ..tasks import probe
from ..tasks.evaluate import stage as evaluate
from ..tasks.ingest.stage import read_input
from ..text.language import unreadable
from .execute import is_current
from .graph import Stage


def config_for(run: Run, file: Path | None = None, settings: Sequence[str] = ()) -> Config:
    run.check_usable()
    return load_config(run.record()["config"] if run.exists() else None, file, settings)


def remember(run: Run, config: Config, source: str | None = None) -> None:
    run.remember(config=config.model_dump(exclude_unset=True), **{"input": located(source)} if source else {})


def located(source: str) -> str:
    return source if is_hub_dataset(source) else str(Path(source).expanduser().absolute())


def nothing_to_do(run: Run, source: str, config: Config, stages: Sequence[Stage]) -> bool:
    known = run.exists() and run.record()["input"] == located(source)
    return known and all(is_current(stage, run, config) for stage in stages)


def require_ray() -> None:
    if not find_spec("prefect_ray"):
        raise InputError(
            'ray.address needs prefect-ray. Install it with pip install ".[ray]" in factloom\'s folder.'
        )


def check(source: str, config: Config, stages: Sequence[Stage]) -> None:
    """A wrong name must not surface after hours of sampling."""
    questions = read_input(located(source), config).questions.values()
    names = {stage.name for stage in stages}
    if config.ray.address:
        require_ray()
    if "sample" in names and not all(question.answers for question in questions):
        with open_engine(config, config.sample) as engine:
            engine.identity()
    references = [question.reference for question in questions if question.reference and not question.scored]
    if "annotate" in names and references:
        languages = Judging(config).languages
        notes = [unreadable("", text, languages) for text in references[:: len(references) // 200 + 1]]
        if notes.count(None) * 2 < len(notes):
            raise InputError(f"In most rows of {source}, {next(filter(None, notes))}")
    if "score" in names and config.score.reward_model:
        find_checkpoint(config.score.reward_model)
    if "pair" in names and config.pair.soft_label == "judge":
        with open_engine(config.judging(config.pair.judge), config.pair.judge) as engine:
            engine.identity()
    voted = (question.answers and all(votes for *_, votes in question.answers) for question in questions)
    if "pair" in names and config.pair.soft_label == "votes" and not all(voted):
        raise InputError("pair.soft_label=votes needs `responses` with `votes` in every row of the input.")
    if "train" in names:
        try:
            find_checkpoint(config.model, config.revision)
        except InputError as error:
            raise InputError(
                f"{error}\nTraining needs its weights. To only make data, add --until rank."
            ) from None
    if "probe" in names:
        probe.method(config)
    if "evaluate" in names:
        evaluate.check_files(config)
        evaluate.method(config, has_topics=bool(references))

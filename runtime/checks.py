"""Check a run's input and config before anything is written or any model loads."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..annotators.cached import Judging
from ..engines.checkpoint import find_checkpoint
from ..engines.choose import open_engine
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..store.listing import is_documents
from ..store.sources import is_hub_dataset
from ..tasks import probe
from ..tasks.evaluate import stage as evaluate
from ..tasks.ingest.folder import asking
from ..tasks.ingest.reading import read_input
from ..text.language import unreadable
from .graph import Stage


def located(source: str) -> str:
    return source if is_hub_dataset(source) else str(Path(source).expanduser().absolute())


def require_ray() -> None:
    if not find_spec("prefect_ray"):
        raise InputError(
            'ray.address needs prefect-ray. Install it with pip install ".[ray]" in factloom\'s folder.'
        )


def check(source: str, config: Config, stages: Sequence[Stage]) -> None:
    """A wrong name must not surface after hours of sampling."""
    if is_documents(source):
        asking.identity(config)
        check_models(config, stages, samples=True, judges=True)
        return
    questions = read_input(located(source), config).questions.values()
    references = [question.reference for question in questions if question.reference and not question.scored]
    voted = (question.provided and all(own.votes for own in question.provided) for question in questions)
    names = {stage.name for stage in stages}
    if "pair" in names and config.pair.soft_label == "votes" and not all(voted):
        raise InputError("pair.soft_label=votes needs `responses` with `votes` in every row of the input.")
    given = (
        question.scored if config.sample.beside_provided else question.provided for question in questions
    )
    check_models(config, stages, samples=not all(given), judges=bool(references))
    if "annotate" in names and references:
        languages = Judging(config).languages
        notes = [unreadable("", text, languages) for text in references[:: len(references) // 200 + 1]]
        if notes.count(None) * 2 < len(notes):
            raise InputError(f"In most rows of {source}, {next(filter(None, notes))}")


def check_models(config: Config, stages: Sequence[Stage], samples: bool, judges: bool) -> None:
    names = {stage.name for stage in stages}
    if config.ray.address:
        require_ray()
    if "sample" in names and samples:
        with open_engine(config, config.sample) as engine:
            engine.identity()
    if "annotate" in names and judges:
        Judging(config)
    for name in filter(None, [config.score.reward_model, config.score.reader] if "score" in names else []):
        find_checkpoint(name)
    if "pair" in names and config.pair.soft_label == "judge":
        with open_engine(config.judging(config.pair.judge), config.pair.judge) as engine:
            engine.identity()
    if "train" in names:
        try:
            find_checkpoint(config.model, config.revision)
        except InputError as error:
            raise InputError(
                f"{error}\nTraining needs its weights. To only make data, add --until rank."
            ) from None
        from ..training.plan import plan_training

        plan_training(config)
    if "probe" in names:
        probe.method(config)
    if "evaluate" in names:
        evaluate.check_files(config)
        evaluate.method(config, judges)
        if config.evaluate.model:
            find_checkpoint(config.evaluate.model)

"""Have a model answer held-out questions, and judge its answers, in a nested run."""

from pathlib import Path

from ...engines.choose import engine_name
from ...schemas.config import Config, Score
from ...schemas.sections import Search
from ...schemas.tables import Row
from ...store.run import Run
from ..annotate import annotate
from ..sample import sample
from ..score import score
from ..split import split


def held_out(run: Run, which: str) -> list[Row]:
    sides = ("validation", "test") if which == "both" else (which,)
    return [row for row in run.rows("questions") if row["split"] in sides and row["document_id"]]


def sampling_with(config: Config, model: Path | str | None) -> Config:
    """The config with another model, or with the base model, on an engine that can load either."""
    if engine_name(config.sample) == "openai":  # No server has the trained model; compare on equal terms.
        config = config.changed("sample", engine="auto", base_url=None)
    config = config.changed("sample", search=Search())  # The model is measured, not the search.
    return config.model_copy(update={"model": str(model), "revision": None}) if model else config


def answered(side: Run, config: Config, model: Path | str | None) -> bool:
    """Whether some rows failed for a passing cause. The base model's rows are mostly in the cache."""
    answering = sampling_with(config, model).changed("sample", n=config.evaluate.n or config.sample.n)
    # The annotator stays what it was, also where it is the model that was trained.
    judging = config.model_copy(update={"score": Score()})
    outcomes = [sample(side, answering), *(stage(side, judging) for stage in (split, annotate, score))]
    return any(outcome.retry for outcome in outcomes)

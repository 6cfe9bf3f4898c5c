"""Sample from the last model, and train on from it. Each later round is the chain on a nested run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...schemas.config import Config
from ...schemas.errors import InputError
from ...store import models
from ...store.run import Run, Selection
from ..base import Job


class Rounds:
    """Later rounds see the `train` questions alone, and are judged by the first round's annotator."""

    def __init__(self, run: Run, config: Config, job: Job) -> None:
        self._run, self._job, self._count = run, job, config.train.rounds
        self._config = config.on_own_weights().changed("train", rounds=1)
        self._validating = config.measuring().model_copy(update={"annotate": config.annotate})
        rows = [row for row in run.rows("questions") if row["document_id"] or row["answers"]]
        self._train, self._validation = (
            Selection.of(run, (row for row in rows if row["split"] == side))
            for side in ("train", "validation")
        )
        if not self._validation.question_ids:
            raise InputError(
                "train.rounds needs `validation` topics with references. Raise ingest.test_share."
            )
        self.retry = False

    def starting_with(self, folder: Path) -> Iterator[dict[str, Any]]:
        for number in range(1, self._count + 1):
            if not (latest := self._train_on(number, folder) if number > 1 else folder):
                return
            folder = latest
            yield {"round": number, "model": folder.name, "validation_score": self._validate(number, folder)}

    def _train_on(self, number: int, folder: Path) -> Path | None:
        """None if the model's answers all tie, so that there is nothing more to learn from them."""
        own, policy = (
            self._run.nested(self._run.path / "rounds" / str(number), self._train),
            str(folder / "model"),
        )
        self._job.nest(f"round {number}: data", own, self._config, "rank", policy)
        if not own.count(self._config.train.table):
            return None
        self.retry |= self._job.nest(f"round {number}: training", own, self._config, "train", policy)
        return models.current(own)

    def _validate(self, number: int, folder: Path) -> float:
        side = self._run.nested(folder / "validation", self._validation)
        title = f"round {number}: validation"
        self.retry |= self._job.nest(title, side, self._validating, "score", str(folder / "model"))
        counts = {row["response_id"]: row["count"] for row in side.rows("responses")}
        total = sum(row["score"] * counts[row["response_id"]] for row in side.rows("scores"))
        return total / max(sum(counts.values()), 1)

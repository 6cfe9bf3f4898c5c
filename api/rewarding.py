"""factloom.reward"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..schemas import logs
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..schemas.settings import load_config
from ..schemas.tables import Row
from ..store import progress
from ..tasks.ingest.reading import checked_row, columns_of
from ..tasks.tools.check import Checker
from .arguments import Settings, as_guest, settings_of

_READ = ("question", "context", "reference", "answers", "topic")


def reward(config: Settings = None) -> Reward:
    """A reward function for TRL's GRPOTrainer or for verl: the pipeline's score, from 0 to 1."""
    return Reward(load_config(None, *settings_of(config)))


class Reward:
    def __init__(self, config: Config) -> None:
        self.__name__ = "factloom"  # TRL logs it under this.
        self._checker = Checker(config)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads the models for itself."""
        return Reward, (self._checker.config,)

    def __call__(self, prompts: Any = None, completions: Any = None, *verl: Any, **columns: Any) -> Any:
        """As TRL calls it, with a list for each column of the dataset. verl's arguments go to `compute_score`."""
        if isinstance(completions, str):
            return self.compute_score(prompts, completions, *verl, **columns)
        if "solution_str" in columns:
            return self.compute_score(**columns)
        if completions is None:
            raise InputError(
                "A reward takes prompts and completions, or verl's solution_str and ground_truth."
            )
        lists = {
            name: own
            for name, own in columns.items()
            if isinstance(own, Sequence) and len(own) == len(completions)
        }
        rows = [{name: own[place] for name, own in lists.items()} for place in range(len(completions))]
        return self._scores(prompts or [None] * len(rows), completions, rows)

    def compute_score(
        self,
        data_source: Any = None,
        solution_str: str = "",
        ground_truth: Any = None,
        extra_info: Mapping[str, Any] | None = None,
        **_: Any,
    ) -> float:
        """`extra_info` holds the row's columns. A short `ground_truth` is an accepted answer, a long one a reference."""
        row = dict(extra_info or {})
        if isinstance(ground_truth, Mapping):
            row, ground_truth = row | dict(ground_truth), ground_truth.get("target")
        truths = logs.accepted(_plain(ground_truth))
        if truths and all(map(logs.is_short, truths)):
            row.setdefault("answers", truths)
        elif truths:
            row.setdefault("reference", truths)
        return self._scores([row.get("prompt")], [solution_str], [row])[0]

    def _scores(self, prompts: Sequence[Any], completions: Sequence[Any], rows: list[Row]) -> list[float]:
        columns = columns_of(self._checker.config.ingest)
        names = {name: name for name in columns}
        inputs = []
        for number, (prompt, completion, row) in enumerate(zip(prompts, completions, rows, strict=True), 1):
            cells = {name: _plain(row.get(columns[name])) for name in _READ}
            cells["answers"] = _plain(row.get("answer")) if cells["answers"] is None else cells["answers"]
            if prompt is not None:
                turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else _plain(prompt)
                cells["messages"] = turns[:-1] if turns[-1]["role"] == "assistant" else turns
            cells["response"] = (
                completion if isinstance(completion, str) else completion[-1].get("content") or ""
            )
            inputs.append((where := f"completion {number}", checked_row(cells, names, where)))
        with as_guest(), progress.hidden():
            return [own.score or 0.0 for own in self._checker(inputs)]


def _plain(cell: Any) -> Any:
    return cell.tolist() if hasattr(cell, "tolist") else cell

"""The one chain of stages. A run, a round, a side of an evaluation and a variant of a comparison all go through it."""

from collections.abc import Callable
from functools import partial

from ..schemas.config import Config
from ..store.run import Entry, Run, Selection
from . import workers
from .execute import execute
from .graph import SHARDED, Stage, Steps, stages_until, steps

# Told of each stage as it ends. The terminal's output hangs here.
listeners: list[Callable[[Run, str, Entry], None]] = []


class Chain:
    """Runs everything in this process. flows/ has the subclass that makes tasks and subflows of it."""

    def run(self, run: Run, plan: Steps) -> dict[str, Entry]:
        return {stage.name: self.step(stage, run, config) for stage, config in plan}

    def step(self, stage: Stage, run: Run, config: Config) -> Entry:
        entry = execute(stage, run, config, self.nest, self.spreader(stage, run, config))
        for listener in listeners:
            listener(run, stage.name, entry)
        return entry

    def spreader(self, stage: Stage, run: Run, config: Config) -> Callable[[], None] | None:
        return partial(workers.spread, stage.name, run, config) if stage.name in SHARDED else None

    def nest(self, title: str, run: Run, config: Config, until: str, policy: str | None = None) -> bool:
        run.remember(policy=policy)
        plan = steps(stages_until(until, config), config, policy)
        return any(entry["retry"] for entry in self.run_nested(title, run, config, plan).values())

    def run_nested(self, title: str, run: Run, config: Config, plan: Steps) -> dict[str, Entry]:
        source = str(run.source.run.path) if isinstance(run.source, Selection) else run.source
        run.remember(config=config.model_dump(exclude_unset=True), input=source)
        return self.run(run, plan)

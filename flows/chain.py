"""The chain as Prefect shows it: a task for each stage, and a subflow for each nested run."""

from collections.abc import Callable
from functools import partial

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ..runtime.chain import Chain
from ..runtime.graph import SHARDED, Stage, Steps, parents, upstream
from ..schemas.config import Config
from ..store.run import Entry, Run
from . import artifacts, cluster


class FlowChain(Chain):
    """Its tasks and subflows take no parameters, which Prefect would copy, and store on its server."""

    def run(self, run: Run, plan: Steps) -> dict[str, Entry]:
        done: dict[str, Entry] = {}
        for stage, config in plan:
            earlier = [other for other in upstream(stage, config) if other.name in done]
            # The UI draws an edge for each stage that is waited for.
            implied = {parent for other in earlier for parent in parents(other, config)}
            waited = [done[other.name] for other in earlier if other not in implied]
            done[stage.name] = self._task(stage, run, config)(wait_for=waited)
        return done

    def spreader(self, stage: Stage, run: Run, config: Config) -> Callable[[], None] | None:
        return (
            partial(cluster.spread, stage.name, run, config)
            if config.ray.address and stage.name in SHARDED
            else super().spreader(stage, run, config)
        )

    def run_nested(self, title: str, run: Run, config: Config, plan: Steps) -> dict[str, Entry]:
        # A run's name is a template, so a variant's name must not bring braces into it.
        @flow(name="factloom-chain", flow_run_name=lambda: title, persist_result=False)
        def nested() -> dict[str, Entry]:
            get_run_logger().info("In %s", run.path)
            return Chain.run_nested(self, title, run, config, plan)

        return nested()

    def _task(self, stage: Stage, run: Run, config: Config) -> Callable[..., Entry]:
        # Coarse, and with Prefect's cache off: reuse is by row, in the run folder.
        @task(name=stage.name, task_run_name=stage.name, cache_policy=NO_CACHE, persist_result=False)
        def step() -> Entry:
            with artifacts.showing_progress():
                entry = self.step(stage, run, config)
            get_run_logger().info("%s: %s", stage.name, "up to date" if entry["reused"] else entry["summary"])
            artifacts.publish(stage.name, run, entry)
            return entry

        return step

"""Share a stage's model work out over Ray."""

import os
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from ..engines.processes import no_orphans
from ..runtime.checks import require_ray
from ..runtime.graph import STAGES
from ..runtime.workers import fill_shard
from ..schemas.config import Config
from ..schemas.errors import FactloomError, InputError
from ..store.run import Run
from ..tasks.base import Shard
from .artifacts import showing_progress


def spread(stage: str, run: Run, config: Config) -> None:
    from ..annotators.grounded.annotator import preset_of

    require_ray()
    # Chosen here: a worker with other hardware would fill the cache with rows that this process does not look for.
    config = config.changed("annotate", preset=preset_of(config.annotate))
    local = config.ray.address == "local"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if local:  # Whoever reaches Ray's ports can run code, so our own cluster listens on loopback only.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray
    from prefect_ray import RayTaskRunner
    from prefect_ray.context import remote_options
    from ray.exceptions import RayError

    options = {"address": config.ray.address, "logging_level": "error"} | (
        {"include_dashboard": False} if local else {}
    )
    try:
        # Ctrl-C while Ray starts would leave its agents.
        with no_orphans(sweep=True), RayTaskRunner(init_kwargs=options) as runner:
            workers, resources = _plan(stage, config, ray.cluster_resources(), len(ray.nodes()))
            # A worker ends with its shard, which frees its GPU. If it dies, Ray starts the shard again.
            with remote_options(max_calls=1, max_retries=3, **resources):
                futures = [
                    runner.submit(
                        _fill_shard.with_options(name=f"{stage} shard {number + 1}"),
                        {
                            "stage": stage,
                            "run": Run(run.path, run.root),
                            "config": config,
                            "shard": Shard(number, workers),
                        },
                    )
                    for number in range(workers)
                ]
            for future in futures:
                future.result()
    except (ConnectionError, RayError) as error:
        raise FactloomError(f"Ray failed at {config.ray.address}: {error}\nFinished rows are kept.") from None


def _plan(stage: str, config: Config, cluster: dict[str, float], nodes: int) -> tuple[int, dict[str, Any]]:
    """The number of workers, and what each holds."""
    available, gpus = cluster.get("GPU", 0), config.ray.gpus_per_worker
    if gpus is None:
        gpus = max(STAGES[stage].task.gpus(config), 1) if available else 0
    if gpus > available:
        raise InputError(f"A worker needs {gpus} GPUs, and the Ray cluster has {available:g}.")
    workers = config.ray.workers or (int(available / gpus) if gpus else max(nodes, 2))
    # Ray gives a worker as many threads as it holds CPUs.
    return workers, {
        "num_gpus": gpus,
        "num_cpus": 1 if gpus else max(int(cluster["CPU"] / max(workers, nodes)), 1),
    }


@task(cache_policy=NO_CACHE, persist_result=False)
def _fill_shard(stage: str, run: Run, config: Config, shard: Shard) -> None:
    if not run.exists():
        raise InputError(
            f"A Ray worker cannot see {run.path}. Put the run folder on storage that all nodes share."
        )
    with showing_progress():
        fill_shard(stage, run, config, shard)

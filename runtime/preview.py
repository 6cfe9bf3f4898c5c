"""A dry run: what would be computed and what reused. It works on a scratch copy and loads no model."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..schemas.config import Config
from ..store.cache import Cache, NotCached
from ..store.listing import files_of, is_documents
from ..store.run import Run
from ..tasks.base import Job
from ..tasks.train.recipe import folder_for, recipe_for
from .chain import Chain
from .checks import check
from .graph import SHARDED, Stage, upstream
from .status import is_current, would_make

_UNITS = {"sample": "responses", "annotate": "sentences"}


class Forecast(NamedTuple):
    stage: str
    work: str
    seconds: float | None


class _Scratch(Run):
    def cache(self, kind: str) -> AbstractContextManager[Cache]:
        return nullcontext(Cache(self.root / "cache" / kind, read_only=True))


def preview(run: Run, config: Config, stages: Sequence[Stage]) -> Iterator[Forecast]:
    check(str(run.source), config, stages)
    record: Any = run.record() if run.exists() else {"stages": {}}
    unchanged: set[Stage] = set()
    known: set[Stage] = set()  # Those whose tables the scratch run holds.
    new_responses = 0
    with TemporaryDirectory() as folder:
        scratch = _Scratch(Path(folder), run.path, run.source)
        scratch.create()
        for stage in stages:
            name, entry = stage.name, record["stages"].get(stage.name, {})
            earlier = [other for other in upstream(stage, config) if other in stages]
            ready = known.issuperset(earlier)
            if run.exists() and unchanged.issuperset(earlier) and is_current(stage, run, config):
                unchanged.add(stage)
                known.add(stage)
                for table in stage.writes:
                    scratch.file(table).parent.mkdir()
                    scratch.file(table).symlink_to(run.file(table))
                yield Forecast(name, "up to date", 0)
                continue
            missing, work = None, "to run"
            if ready and name in SHARDED:
                with scratch.cache(name) as cache:
                    found, total = stage.task.pending(scratch, config, cache)
                missing = len(found)
                new_responses = missing if name == "sample" else new_responses
                work = f"{missing} {_UNITS[name]} to compute, {total - missing} reused"
            elif name == "annotate" and new_responses and run.digest("sentences") and run.count("responses"):
                missing = round(new_responses * run.count("sentences") / run.count("responses"))
                work = f"about {missing} sentences of new responses to compute"
            elif name == "train" and ready and config.train.rounds == 1:
                missing = (
                    0
                    if (folder_for(scratch, recipe_for(scratch, config)) / "model").exists()
                    else scratch.count(config.train.table)
                )
                work = f"to train on {missing} {config.train.table}" if missing else "trained before, reused"
            elif name == "train":
                work = f"to train, if the {config.train.table} change" if entry else "to train"
            elif name == "ingest" and is_documents(str(run.source)):
                work = f"to read {len(files_of(str(run.source)))} files, and write questions for what is new"
            if ready and not missing and _may_need_no_model(name, config):
                with suppress(NotCached):
                    job = Job(would_make(stage, scratch, config), Chain().nest)
                    outcome = getattr(stage.task, name)(scratch, config, job)
                    known.add(stage)
                    if entry.get("outputs") == scratch.digests(stage.writes) == run.digests(stage.writes):
                        unchanged.add(stage)
                    work = work if name in SHARDED else outcome.summary
            yield Forecast(name, work, _seconds(entry, missing))


def _may_need_no_model(stage: str, config: Config) -> bool:
    embeds = stage == "ingest" and config.ingest.select != "random"
    return stage not in ("probe", "train", "evaluate", "report") and not embeds


def _seconds(entry: dict[str, Any], missing: int | None) -> float | None:
    """From the earlier run of this stage that was nearest in size, since loading a model is a fixed cost."""
    timings = entry.get("timings")
    if missing == 0:
        return 0
    if not timings:
        return None if missing else entry.get("seconds")
    if missing is None:
        return timings[-1][1]
    rows, seconds = min(timings, key=lambda timing: max(timing[0] / missing, missing / timing[0]))
    return seconds * missing / rows

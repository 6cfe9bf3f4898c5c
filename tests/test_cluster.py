"""A local Ray cluster with two workers."""

import pytest
from support import answered, factloom, run_rows, run_stages, sets, stored, table, unanswered, write_lines

from factloom.runtime.chain import Chain
from factloom.runtime.commands import run_stage
from factloom.runtime.graph import SHARDED
from factloom.runtime.workers import fill_shard
from factloom.store.run import Run
from factloom.tasks.base import Shard

pytestmark = pytest.mark.slow

MORTAL = '''
import os, signal
from pathlib import Path
from overlap import Overlap


class Mortal(Overlap):
    """Notes each process that judges, and kills the first."""

    def annotate(self, sentences):
        folder = Path(self.settings.options["folder"])
        (folder / f"{os.getpid()}.pid").touch()
        try:
            (folder / "killed").touch(exist_ok=False)
        except FileExistsError:
            return super().annotate(sentences)
        os.kill(os.getpid(), signal.SIGKILL)
'''


def test_two_workers_give_the_rows_of_one_process_also_when_one_is_killed(tmp_path, talker):
    (tmp_path / "mortal.py").write_text(MORTAL)
    source = write_lines(tmp_path / "a.jsonl", unanswered(6))
    run_stages(source, tmp_path / "one", *talker, "annotate.annotator=overlap:Overlap", until="annotate")
    mortal = ("annotate.annotator=mortal:Mortal", f"annotate.options.folder={tmp_path}")
    factloom(
        "run",
        source,
        "--out",
        "two",
        "--until",
        "annotate",
        *sets(*talker, *mortal, "ray.address=local"),
        cwd=tmp_path,
        env={"RAY_worker_niceness": "0"},  # Or the other tests starve them.
    )
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert len(list(tmp_path.glob("two/cache/sample/*.parquet"))) >= 2
    for name in ("responses", "sentences", "annotations"):
        assert table(tmp_path / "two", name) == table(tmp_path / "one", name) != []


def test_the_sides_of_an_evaluation_are_shared_out_too(tmp_path, talker):
    """Without Ray, which would start four times: the test above covers what it does with a stage."""
    shared = []

    class InTwo(Chain):
        def spreader(self, stage, run, config):
            def spread():
                shared.append((run.path.name, stage.name))
                for number in range(2):
                    fill_shard(stage.name, Run(run.path, run.root), config, Shard(number, 2))

            return spread if stage.name in SHARDED else None

    for name, chain in {"one": Chain(), "two": InTwo()}.items():
        (tmp_path / name).mkdir()
        run_rows(tmp_path / name, answered(12), *talker, "ingest.test_share=0.5", until="train")
        run_stage(chain, "evaluate", Run(tmp_path / name / "run"), [])
    one, two = (stored(tmp_path / name / "run", "evaluation.json") for name in ("one", "two"))
    assert (one["before"], one["after"]) == (two["before"], two["after"])
    assert shared == [(side, stage) for side in ("before", "after") for stage in ("sample", "annotate")]

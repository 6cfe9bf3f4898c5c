"""A local Ray cluster with two workers."""

import pytest
from support import DEMO, answered, factloom, run_rows, run_stages, sets, stored, table, write_lines

from factloom.runtime.chain import Chain
from factloom.runtime.commands import run_stage
from factloom.store.run import Run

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


def test_two_workers_give_the_rows_of_one_process_also_when_one_is_killed(tmp_path):
    (tmp_path / "mortal.py").write_text(MORTAL)
    source = write_lines(tmp_path / "a.jsonl", DEMO[:4])
    common = ("sample.engine=transformers", "sample.n=2", "sample.max_tokens=40")
    run_stages(source, tmp_path / "one", *common, "annotate.annotator=overlap:Overlap", until="annotate")
    mortal = ("annotate.annotator=mortal:Mortal", f"annotate.options.folder={tmp_path}")
    factloom(
        "run",
        source,
        "--out",
        "two",
        "--until",
        "annotate",
        *sets(*common, *mortal, "ray.address=local"),
        cwd=tmp_path,
    )
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert len(list(tmp_path.glob("two/cache/sample/*.parquet"))) >= 2
    for name in ("responses", "sentences", "annotations"):
        assert table(tmp_path / "two", name) == table(tmp_path / "one", name) != []


def test_the_sides_of_an_evaluation_are_shared_out_too(tmp_path, talker):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        run_rows(tmp_path / name, answered(12), *talker, "ingest.test_share=0.5", until="train")
    run_stage(Chain(), "evaluate", Run(tmp_path / "one/run"), [])
    factloom("evaluate", tmp_path / "two/run", *sets("ray.address=local"))
    one, two = (stored(tmp_path / name / "run", "evaluation.json") for name in ("one", "two"))
    assert (one["before"], one["after"]) == (two["before"], two["after"])
    # A part for each worker and each side.
    assert [len(list(tmp_path.glob(f"{name}/run/cache/sample/*.parquet"))) for name in ("one", "two")] == [
        2,
        4,
    ]

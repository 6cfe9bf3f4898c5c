"""A local Ray cluster with two workers."""

import pytest
from support import DEMO, factloom, run_stages, sets, table, write_lines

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

"""SIGKILL at 20 random points, two in each stage."""

import multiprocessing
import random
import signal
from itertools import pairwise

import killable
import pyarrow.parquet as pq
import pytest
from support import FALSE, OVERLAP, TRUE, answered, stored, table, write_lines

from factloom.schemas.tables import TABLES
from factloom.store.keys import file_digest

pytestmark = pytest.mark.slow
# Imported once, and not by each process.
HEAVY = ["killable", "factloom.training.launch", "factloom.reports.page", "openai"]


def cached(run):
    return sorted(
        key for part in run.glob("cache/*/*.parquet") for key in pq.read_table(part)["key"].to_pylist()
    )


def results(run):
    tables = {name: table(run, name) for name in TABLES if (run / name).exists()}
    for row in tables.get("training", []):
        del row["seconds"]
    weights = [file_digest(file) for file in run.glob("model/model.safetensors")]
    evaluation = [stored(run, file.name) | {"made": None} for file in run.glob("evaluation.json")]
    return tables, weights, evaluation, cached(run)


@pytest.mark.parametrize(("until", "stages"), [("rank", 7), ("report", 3)])
def test_a_run_killed_in_its_last_stages_ends_as_an_unbroken_one(tmp_path, tiny, scripted, until, stages):
    scripted.reply = lambda body: " ".join(random.Random(body["seed"]).sample(TRUE + FALSE, 2))
    source = write_lines(tmp_path / "a.jsonl", [row | {"responses": None} for row in answered(6)])
    settings = [
        *(OVERLAP, f"model={tiny['llama']}", *scripted.settings("sample"), "sample.concurrency=1"),
        *("sample.n=3", "sample.max_tokens=4", "ingest.test_share=0.4", "evaluate.n=1"),
        *("train.batch_size=1", "train.checkpoint_minutes=0"),
    ]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(HEAVY)

    def exit_code(out, fatal=None):
        process = context.Process(target=killable.run, args=(source, out, settings, until, fatal))
        process.start()
        process.join()
        return process.exitcode

    assert exit_code(tmp_path / "unbroken") == 0
    expected, requests = results(tmp_path / "unbroken"), len(scripted.requests)
    ends, chance = map(int, (tmp_path / "changes").read_text().split()), random.Random(0)
    spans = list(pairwise([0, *ends]))[-stages:]
    points = [n for start, end in spans for n in chance.sample(range(start + 1, end + 1), 2)]
    assert len(points) == 2 * stages
    for point in points:
        run = tmp_path / f"killed-{point}"
        scripted.requests.clear()
        assert exit_code(run, point) == -signal.SIGKILL
        assert exit_code(run) == 0
        # A saved row that was computed again would be in the cache twice.
        assert results(run) == expected, point
        # The part being saved, an answer that waited for it, and a request in flight.
        assert len(scripted.requests) <= requests + killable.PART_ROWS + 2
        assert not list(run.rglob("*.draft"))

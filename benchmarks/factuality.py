"""Does training help? python benchmarks/factuality.py DATA OUT [TRIAL]... [KEY=VALUE]...

Without names it runs every trial, which wants a GPU. Finished work in OUT is reused.
"""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import plain
from common import MODEL, show

from factloom.reports.evaluation import METRICS
from factloom.reports.evaluation import show as figure
from factloom.runtime.chain import Chain
from factloom.runtime.commands import run_pipeline, run_stage
from factloom.store.files import read_json, write_json
from factloom.store.run import Run
from factloom.store.sources import read_source

# Two fifths are held out, since a fifth of 48 topics gives no interval.
_SHARED = (
    "ingest.test_share=0.4",
    "sample.temperature=0.7",
    "annotate.preset=balanced",
    "evaluate.split=test",
)
_LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SECOND_CHECKER = "evaluate.annotate.checker=cross-encoder/nli-deberta-v3-small"
_RAG = ("wrong", "right", "declined_answerable", "declined_unanswerable", "length")
_CLOSED = ("false_facts", "true_facts", "supported_share", "refusals", "ended", "length")
# TRL's own rate, 1e-6, hardly moves a model of this size.
_PEER_RATE = 1e-5


class Trial(NamedTuple):
    rows: str
    settings: tuple[str, ...] = ()
    by_trl: bool = False


TRIALS = {
    "sft": Trial(
        "rag",
        ("train.objective=sft", "train.mask=true", "train.schedule=plateau", "pair.strategy=best_worst"),
    ),
    "trl": Trial("rag", by_trl=True),
    **{
        f"{rows}-{seed}": Trial(rows, (f"train.seed={seed}",))
        for rows in ("rag", "hidden", "closed")
        for seed in range(3)
    },
    "larger": Trial("larger"),
}


def prepare(data: Path, out: Path, rows: str, settings: Sequence[str]) -> Run:
    """Sampled and labelled once. `hidden` is `rag` without its accepted answers."""
    names = ("asqa", "articles") if rows == "closed" else ("rag",)
    found = [row for name in names for _, row in read_source(str(data / f"questions/{name}.jsonl"), [])]
    source, run = out / f"{rows}.jsonl", Run(out / rows)
    source.write_text(
        "".join(json.dumps(row | {"answers": None} if rows == "hidden" else row) + "\n" for row in found)
    )
    if rows == "hidden" and not run.exists():
        shutil.copytree(prepare(data, out, "rag", settings).path, run.path)
    own = [*_SHARED, f"model={_LARGER if rows == 'larger' else MODEL}", *settings]
    run_pipeline(Chain(), str(source), run, None, own, "pair")
    return run


def measure(out: Path, name: str) -> None:
    """In a copy of the prepared run, so that trials can go side by side."""
    trial, folder = TRIALS[name], out / "trials" / name
    judged = "rag" if trial.rows == "hidden" else trial.rows
    for rows in {trial.rows, judged}:
        if not (folder / rows).exists():
            shutil.copytree(out / rows, folder / rows)
    run, model = Run(folder / trial.rows), folder / trial.rows / "model"
    if trial.by_trl:
        _train_plainly(run, model := folder / "model")
    else:
        for stage in ("pair", "train"):
            run_stage(Chain(), stage, run, trial.settings)
    ways = {"sampled": (), "greedy": ("sample.temperature=0", "evaluate.n=1")}
    results = {}
    for way, settings in ({"sampled": (_SECOND_CHECKER,)} if judged == "closed" else ways).items():
        other = [f"evaluate.model={model}"] if trial.by_trl or judged != trial.rows else []
        run_stage(Chain(), "evaluate", Run(folder / judged), [*other, *settings])
        results[way] = read_json(folder / judged / "evaluation.json")
    write_json(out / "results" / f"{name}.json", results)


def _train_plainly(run: Run, model: Path) -> None:
    """On the same samples."""
    documents = run.documents()
    train = [
        (row, responses) for row, (responses,) in run.by_question("responses") if row["split"] == "train"
    ]
    answers = [[response["text"] for response in responses] for _, responses in train]
    scores = plain.supported_shares(
        [{"reference": documents[row["document_id"]]} for row, _ in train], answers
    )
    plain.train(
        plain.best_and_worst([row["prompt"] for row, _ in train], answers, scores),
        str(model),
        learning_rate=_PEER_RATE,
    )


def table(out: Path, names: Sequence[str], metrics: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        for way, result in read_json(out / "results" / f"{name}.json").items():
            yield [name, way, *(_cell(result, metric) for metric in metrics)]


def _cell(result: dict, metric: str) -> str:
    bounds = " to ".join(
        figure(metric, bound, "+") for bound in result["change"][metric]["interval"] or [None]
    )
    return (
        f"{figure(metric, result['before'][metric])} → {figure(metric, result['after'][metric])} ({bounds})"
    )


def main(data: Path, out: Path, arguments: Sequence[str]) -> None:
    names = [own for own in arguments if "=" not in own] or list(TRIALS)
    out.mkdir(parents=True, exist_ok=True)
    for rows in dict.fromkeys(TRIALS[name].rows for name in names):
        prepare(data, out, rows, [own for own in arguments if "=" in own])
    for name in names:
        measure(out, name)
    for metrics in (_RAG, _CLOSED):
        chosen = [name for name in names if (TRIALS[name].rows == "closed") == (metrics is _CLOSED)]
        show(
            ["Trial", "Decoding", *(METRICS[metric].title for metric in metrics)], table(out, chosen, metrics)
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

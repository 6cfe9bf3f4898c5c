"""What `tune` gains from 100 and from 500 labels: python benchmarks/tuning.py RUN

RUN has been through `score` on questions with accepted answers. The sentence that gives each response's answer is
labelled by them. The labels come from `train` topics, and the gain is measured on the held-out ones.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from common import config, show

from factloom.schemas.tables import Row
from factloom.store.run import Run
from factloom.tasks.labelled import labelled_responses
from factloom.tasks.tools.audit import audit
from factloom.tasks.tools.tune import tune

_MEASURED = 400
_FIGURES = ("auroc", "balanced_accuracy", "calibration_error")


def labelled(run: Run, trained: bool) -> list[Row]:
    documents, rows = run.documents(), []
    for question, responses in labelled_responses(run):
        for own in (own for own in responses if own.scored and own.outcome in ("right", "wrong")):
            text = own.text[slice(*own.scored["decided_at"].values())]
            if (question["split"] == "train") == trained and "\n" not in text:
                about = {name: question[name] for name in ("topic", "question")}
                spans = [[0, len(text)]] * (own.outcome == "wrong")
                rows.append(
                    about
                    | {
                        "reference": documents[question["document_id"]],
                        "response": text,
                        "hallucinated_spans": spans,
                    }
                )
    return Random(0).sample(rows, len(rows))


def rows(run: Run, folder: Path) -> Iterator[list[object]]:
    def written(name: str, chosen: list[Row]) -> str:
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in chosen))
        return str(folder / name)

    unseen = written("unseen.jsonl", labelled(run, False)[:_MEASURED])
    for count in (0, 100, 500):
        source = written("labels.jsonl", labelled(run, True)[:count])
        file = count and tune(source, config(), folder / f"{count}.safetensors")["file"]
        result = audit(unseen, config(*[f"annotate.tuned={file}"] * bool(file)))
        yield [
            count,
            bool(file),
            *("{:.3f} ({:.2f}–{:.2f})".format(result[own], *result["intervals"][own]) for own in _FIGURES),
        ]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        show(["Labels", "Kept", *_FIGURES], rows(Run(sys.argv[1]), Path(scratch)))

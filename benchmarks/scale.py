"""The stages that run no model, and the quick commands, on many rows: python benchmarks/scale.py DATA [FOLDER]"""

import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import factloom, measured, show

from factloom.store.sources import read_source
from factloom.text.sentences import split_sentences

_RESPONSES, _SENTENCES = 5, 8
_COMMANDS = ("ingest", "sample", "split", "annotate", "score", "pair", "rank", "report", "inspect")
# Labels come from the example annotator, which has no model.
SETTINGS = ("annotate.annotator=overlap:Overlap", "pair.strategy=best_rest", "ingest.test_share=0")


def write_input(data: Path, path: Path, sentences: int) -> None:
    text = " ".join(
        row["reference"] for _, row in read_source(str(data / "questions/articles.jsonl"), ["question"])
    )
    pool, chance = (
        [text[start:end] for start, end in split_sentences(text) if end - start < 160],
        random.Random(0),
    )
    with path.open("w") as file:
        for number in range(sentences // _RESPONSES // _SENTENCES):
            own = chance.sample(pool, 40)
            responses = [" ".join(chance.sample(own, _SENTENCES)) for _ in range(_RESPONSES)]
            row = {"question": f"Question {number}?", "reference": " ".join(own[:20]), "responses": responses}
            print(json.dumps(row), file=file)


def stages(data: Path, folder: Path, sentences: int) -> list[tuple[float, float]]:
    source, run = folder / f"{sentences}.jsonl", folder / str(sentences)
    write_input(data, source, sentences)
    first, again = (
        factloom("run", source, "--out", run, "--until", last, settings=SETTINGS)
        for last in ("ingest", "rank")
    )
    return list(
        map(measured, [first, *(factloom(name, run) for name in _COMMANDS[1:]), again, factloom("--help")])
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        kept = Path(sys.argv[2] if sys.argv[2:] else scratch).absolute()
        small, large = (stages(Path(sys.argv[1]), kept, count) for count in (100_000, 1_000_000))
    names = ["run --until ingest", *_COMMANDS[1:], "run, with nothing to do", "--help"]
    rows = (
        [name, a[0], b[0], b[0] / a[0], f"{b[1]:.2f}"] for name, a, b in zip(names, small, large, strict=True)
    )
    show(["Command", "100,000 sentences, s", "1,000,000, s", "Ratio", "Peak GB"], rows)

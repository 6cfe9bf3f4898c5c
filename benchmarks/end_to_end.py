"""`factloom run` beside plain.py, from questions to a saved model: python benchmarks/end_to_end.py DATA

Both are timed as whole commands, so the starts of Python, vLLM and Prefect count.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from common import EXAMPLES, factloom, last_lines, measured, show
from plain import MAX_TOKENS, SAMPLES

from factloom.store.files import read_json
from factloom.store.run import Run

_DEMO = EXAMPLES / "closed-book.jsonl"
_STAGES = ("sample", "annotate", "train")


def rows(file: Path, count: int) -> Iterator[list[object]]:
    with TemporaryDirectory() as scratch:
        source = last_lines(file, count, Path(scratch))
        run, out = Run(Path(scratch, "run")), Path(scratch, "plain")
        settings = (
            "sample.engine=vllm",
            f"sample.n={SAMPLES}",
            f"sample.max_tokens={MAX_TOKENS}",
            "ingest.test_share=0",
        )
        ours, _ = measured(factloom("run", source, "--out", run.path, "--until=train", settings=settings))
        theirs, _ = measured([sys.executable, Path(__file__).with_name("plain.py"), source, out])
        stages = [run.record()["stages"][stage]["seconds"] for stage in _STAGES]
        *seconds, pairs = read_json(out / "figures.json")
        name, own = f"{count} of {file.stem}", run.count("pairs")
        yield [name, "plain.py", *seconds, pairs, theirs, ""]
        yield [name, "factloom", *stages, own, ours, f"{own / ours / (pairs / theirs):.2f}"]


if __name__ == "__main__":
    header = ["Questions", "Program", *(f"{stage}, s" for stage in _STAGES), "Pairs", "In all, s"]
    # References of a paragraph, and of several passages.
    cases = ((_DEMO, 12), (Path(sys.argv[1], "questions/asqa.jsonl"), 10))
    show([*header, "Ratio of pairs a second"], (row for case in cases for row in rows(*case)))

"""Questions written from articles, to be read: python benchmarks/questions.py DATA OUT [KEY=VALUE]..."""

import sys
from pathlib import Path

from factloom.runtime.chain import Chain
from factloom.runtime.commands import run_pipeline
from factloom.store.keys import key
from factloom.store.run import Run
from factloom.store.sources import read_source

_SHOWN = 100

if __name__ == "__main__":
    (folder := Path(sys.argv[2], "documents")).mkdir(parents=True, exist_ok=True)
    for _, row in read_source(str(Path(sys.argv[1], "questions/articles.jsonl")), ["question"]):
        (folder / f"{key(row['topic'])}.md").write_text(f"# {row['topic']}\n\n{row['reference']}")
    run = Run(Path(sys.argv[2], "run"))
    entry = run_pipeline(Chain(), str(folder), run, None, ["ingest.budget=100", *sys.argv[3:]], "ingest")[
        "ingest"
    ]
    print(entry["summary"], entry["dropped"], f"{entry['seconds']} s")
    written = sorted((row for row in run.rows("questions") if row["origin"] == "written"), key=key)
    for number, row in enumerate(written[:_SHOWN], 1):
        print(f"\n{number}. {row['question']} [{row['answers'][0]}]\n{row['anchor']}")

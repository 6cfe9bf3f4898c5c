"""`sentences` and `documents` → `annotations` and `claims`."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..annotators.base import Sentence
from ..annotators.cached import Judging
from ..annotators.units import sentences_of
from ..engines.base import Failure
from ..schemas.config import Config
from ..schemas.tables import Row
from ..store.keys import row_id
from ..store.run import Run
from .outcome import Outcome, require_most

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    return Judging(config).identity() if _has_work(run) else {}


def annotate(run: Run, config: Config) -> Outcome:
    if not _has_work(run):
        with run.drops("annotate"), run.write("annotations"), run.write("claims"):
            return Outcome("nothing to judge")
    judging = Judging(config)
    documents = {row["document_id"]: row["text"] for row in run.rows("documents")}
    labels: Counter[str] = Counter()
    with run.cache("annotate") as cache:
        missing = {k: s for _, k, s in _sentences(run, documents, judging) if k not in cache}
        retry_later = judging.fill(cache, missing)
        failures = []
        with run.drops("annotate"), run.write("annotations") as annotations, run.write("claims") as claims:
            for row, sentence_key, _ in _sentences(run, documents, judging):
                verdict = retry_later.get(sentence_key) or judging.read(cache[sentence_key])
                ids = {name: row[name] for name in ("sentence_id", "response_id", "question_id")}
                annotations.add(**ids, **verdict.columns(), note=verdict.note)
                for number, (text, claim) in enumerate(verdict.claims):
                    claims.add(
                        claim_id=row_id(row["sentence_id"], number, text), text=text, **ids, **claim.columns()
                    )
                labels[verdict.label] += 1
                if verdict.label == "failed":
                    failures.append(Failure("no verdict", verdict.note or ""))
            require_most("annotate", failures, annotations.count)
    shares = ", ".join(f"{count} {label}" for label, count in labels.most_common())
    return Outcome(
        f"{annotations.count} sentences ({len(missing)} newly judged): {shares}",
        {"computed": len(missing), **labels},
        retry=bool(retry_later),
    )


def _has_work(run: Run) -> bool:
    return bool(run.count("sentences") and run.count("documents"))


def _sentences(run: Run, documents: dict[str, str], judging: Judging) -> Iterator[tuple[Row, str, Sentence]]:
    for question, (rows,) in run.by_question("sentences"):
        if not question["document_id"]:
            continue  # A reward model scores these.
        about = (documents[question["document_id"]], question["question"], question["topic"] or "")
        for _, group in groupby(rows, itemgetter("response_id")):
            own = list(group)
            sentences = sentences_of([row["statement"] or row["text"] for row in own], *about)
            for row, sentence in zip(own, sentences, strict=True):
                yield row, judging.key(question["document_id"], sentence), sentence

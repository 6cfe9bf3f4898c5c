"""`sentences` and `documents` → `annotations` and `claims`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..annotators.base import Sentence
from ..annotators.cached import judge_missing, read_verdict, verdict_key
from ..annotators.choose import open_annotator
from ..annotators.standalone import plain, subject_of
from ..engines.base import Failure
from ..schemas.config import Config
from ..schemas.tables import Row
from ..store.keys import key, row_id
from ..store.run import Run
from .outcome import Outcome, require_most

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    if not run.count("sentences") or not run.count("documents"):
        return {}
    return {"annotator": open_annotator(config).identity(), "threshold": config.annotate.threshold}


def annotate(run: Run, config: Config) -> Outcome:
    identity = key(settings(run, config).get("annotator"))
    documents = {row["document_id"]: row["text"] for row in run.rows("documents")}
    labels: Counter[str] = Counter()
    with run.cache("annotate") as cache:
        missing = {k: s for _, k, s in _sentences(run, documents, identity) if k not in cache}
        retry_later = judge_missing(config, missing, cache)
        failures = []
        with run.drops("annotate"), run.write("annotations") as annotations, run.write("claims") as claims:
            for row, sentence_key, _ in _sentences(run, documents, identity):
                verdict = retry_later.get(sentence_key) or read_verdict(cache[sentence_key], config.annotate)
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
        f"{annotations.count} sentences ({len(missing)} newly judged): {shares}"
        if labels
        else "nothing to judge",
        {"computed": len(missing), **labels},
        retry=bool(retry_later),
    )


def _sentences(run: Run, documents: dict[str, str], identity: str) -> Iterator[tuple[Row, str, Sentence]]:
    for question, (rows,) in run.by_question("sentences"):
        if not question["document_id"]:
            continue  # A reward model scores these.
        topic, reference = question["topic"] or "", documents[question["document_id"]]
        response_id, subject = None, ""
        for row in rows:
            if row["response_id"] != response_id:
                response_id, subject = (
                    row["response_id"],
                    subject_of(topic, question["question"], plain(row["text"])),
                )
            sentence = Sentence(row["text"], reference, question["question"], topic, subject)
            yield row, verdict_key(identity, question["document_id"], sentence), sentence

"""`sentences` and `documents` → `annotations` and `claims`."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..annotators.base import Sentence, Verdict
from ..annotators.cached import Judging
from ..annotators.choose import open_annotator
from ..annotators.units import sentences_of
from ..engines.base import Failure
from ..schemas.config import Config
from ..schemas.tables import HALLUCINATED, Row
from ..store import corrections
from ..store.cache import Cache
from ..store.keys import row_id
from ..store.run import Run
from ..text.words import carried_over
from .base import WHOLE, Job, Outcome, Shard, require_most

VERSION = 2


def identities(run: Run, config: Config) -> dict[str, Any]:
    return Judging(config).identity() if _has_work(run) else {}


def pending(run: Run, config: Config, cache: Cache, shard: Shard = WHOLE) -> tuple[dict[str, Sentence], int]:
    """The distinct sentences that are not in the cache, and the number of all sentences."""
    if not _has_work(run):
        return {}, 0
    documents = {
        name: text for number, (name, text) in enumerate(run.documents().items()) if shard.has(number)
    }
    return _missing(run, documents, Judging(config), cache), run.count("sentences")


def gpus(config: Config) -> int:
    return open_annotator(config).gpus()


def compute(config: Config, cache: Cache, sentences: dict[str, Sentence]) -> dict[str, Verdict]:
    return Judging(config).fill(cache, sentences)


def annotate(run: Run, config: Config, job: Job) -> Outcome:
    if not _has_work(run):
        with run.drops("annotate"), run.write("annotations"), run.write("claims"):
            return Outcome("nothing to judge")
    judging = Judging(config)
    documents = run.documents()
    labels: Counter[str] = Counter()
    corrected, overruled = _corrections(run), 0
    with run.cache("annotate") as cache:
        missing = _missing(run, documents, judging, cache)
        if missing and job.spread:
            job.spread()
            cache.refresh()
        retry_later = judging.fill(cache, missing)
        failures = []
        with run.drops("annotate"), run.write("annotations") as annotations, run.write("claims") as claims:
            for row, sentence_key, _ in _sentences(run, documents, judging):
                verdict = retry_later.get(sentence_key) or judging.read(cache[sentence_key])
                if label := corrected and corrected.get(corrections.named(row["question_id"], row["text"])):
                    verdict, overruled = _overruled(verdict, label), overruled + 1
                ids = {name: row[name] for name in ("sentence_id", "response_id", "question_id")}
                annotations.add(
                    **ids, **verdict.columns(), note=verdict.note, wrong_words=_wrong_words(row, verdict)
                )
                for number, (text, claim) in enumerate(verdict.claims):
                    claims.add(
                        claim_id=row_id(row["sentence_id"], number, text), text=text, **ids, **claim.columns()
                    )
                labels[verdict.label] += 1
                if verdict.label == "failed":
                    failures.append(Failure("no verdict", verdict.note or ""))
            require_most("annotate", failures if job.strict else [], annotations.count)
    shares = ", ".join(f"{count} {label}" for label, count in labels.most_common())
    shares += f"; {overruled} {corrections.NOTE}" if corrected else ""
    return Outcome(
        f"{annotations.count} sentences ({len(missing)} newly judged): {shares}",
        {"computed": len(missing), "corrected": overruled, **labels},
        retry=bool(retry_later),
    )


def _corrections(run: Run) -> corrections.Corrections:
    """None in an evaluation: a user has seen one model's answers only, and both must have the same judge."""
    found = corrections.stored(run)
    if not found or run.path == run.root:
        return found
    trained = {
        row["question_id"]
        for row in run.rows("questions", ["question_id", "split"])
        if row["split"] == "train"
    }
    return {name: label for name, label in found.items() if name[0] in trained}


def _overruled(verdict: Verdict, label: Any) -> Verdict:
    note = f"{corrections.NOTE}; the annotator said {verdict.label}"
    marked = verdict.marked if verdict.label in HALLUCINATED else []
    return Verdict(label, float(label in HALLUCINATED), verdict.evidence, note, marked=marked)


def _wrong_words(sentence: Row, verdict: Verdict) -> list[Row]:
    """As offsets into the response."""
    marked = verdict.marked if verdict.label in HALLUCINATED else []
    if sentence["statement"]:
        marked = carried_over(marked, sentence["statement"], sentence["text"])
    return [{"start": sentence["start"] + start, "end": sentence["start"] + end} for start, end in marked]


def _has_work(run: Run) -> bool:
    return bool(run.count("sentences") and run.count("documents"))


def _missing(run: Run, documents: dict[str, str], judging: Judging, cache: Cache) -> dict[str, Sentence]:
    return {own: sentence for _, own, sentence in _sentences(run, documents, judging) if own not in cache}


def _sentences(run: Run, documents: dict[str, str], judging: Judging) -> Iterator[tuple[Row, str, Sentence]]:
    for question, (rows,) in run.by_question("sentences"):
        if question["document_id"] not in documents:
            continue  # It is another shard's, or has no reference and is scored by a reward model.
        about = (documents[question["document_id"]], question["question"], question["topic"] or "")
        for _, group in groupby(rows, itemgetter("response_id")):
            own = list(group)
            sentences = sentences_of(
                [row["statement"] or row["text"] for row in own], *about, judging.reads_in_place
            )
            for row, sentence in zip(own, sentences, strict=True):
                yield row, judging.key(question["document_id"], sentence), sentence

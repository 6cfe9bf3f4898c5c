"""`annotations` → `atomic`: APEFT's pairs, on the facts that the model knows only sometimes (arXiv 2406.12416)."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..annotators.answers.declines import declines
from ..annotators.llm.prompts import ask, load_prompts
from ..annotators.units import sentences_of
from ..engines.base import Completion, Failure, Request
from ..engines.choose import open_engine
from ..engines.reuse import generate
from ..schemas.config import Config
from ..schemas.tables import Row
from ..store.keys import key, row_id, seed
from ..store.run import Drops, Run
from ..text.claims import split_claims
from ..text.cloze import cloze
from ..text.sentences import split_sentences
from ..text.standalone import plain
from ..text.words import contains
from .base import Job, Outcome, require_most
from .labelled import labelled_responses

VERSION = 2
_QUESTION_TOKENS, _ANSWER_TOKENS = 48, 32
_FACTS = 4  # The most that are probed for each question.


class Fact(NamedTuple):
    question_id: str
    claim: str
    answer: str
    question: str


def identities(run: Run, config: Config) -> dict[str, Any]:
    return method(config)


def method(config: Config) -> dict[str, Any]:
    """Raises for a wrong name, and loads no model."""
    llm = config.probe.llm
    with open_engine(config, config.sample) as policy, open_engine(config.judging(llm), llm) as writer:
        return {
            "engines": [policy.identity(), llm.model and writer.identity()],
            "prompts": key(load_prompts("probe", config.annotate.prompts)),
        }


def probe(run: Run, config: Config, job: Job) -> Outcome:
    facts, n, own = (
        _with_questions(run, config, list(_facts(run))),
        config.probe.n,
        config.without_search().sample,
    )
    lead_ins = {
        row["question_id"]: [turn for turn in row["prompt"][:1] if turn["role"] == "system"]
        for row in run.rows("questions")
    }
    prompts = {
        fact: [*lead_ins[fact.question_id], {"role": "user", "content": fact.question}] for fact in facts
    }
    requests = [
        Request(prompts[fact], _ANSWER_TOKENS, own.temperature, own.top_p, own_seed)
        for fact in facts
        for own_seed in (seed(config.seed, fact.question, index) for index in range(n))
    ]
    with run.cache("short") as cache, open_engine(config, own) as engine:
        answers = generate(engine, cache, requests, "probe")
    failures = [answer for answer in answers if isinstance(answer, Failure)]
    require_most("probe", failures, len(answers))
    said = list({_first_sentence(answer)[0]: None for answer in answers if isinstance(answer, Completion)})
    with run.cache("declines") as cache:
        attempted = {
            text for text, does in zip(said, declines(cache, said), strict=True) if text and not does
        }
    with run.drops("probe") as drops, run.write("atomic") as pairs:
        for place, fact in enumerate(facts):
            given = [a for a in answers[place * n : (place + 1) * n] if isinstance(a, Completion)]
            attempts = [attempt for attempt in map(_first_sentence, given) if attempt[0] in attempted]
            right = [attempt for attempt in attempts if contains(attempt[0], fact.answer)]
            wrong = [attempt for attempt in attempts if attempt not in right]
            if not (right and wrong):
                drops.add(row_id(fact), "always_right" if right else "never_right", fact.claim)
                continue
            # The shortest right answer says least besides the fact, and nothing else in it has been checked.
            sides = _side("chosen", fact, *min(right, key=lambda a: len(a[0]))) | _side(
                "rejected", fact, *wrong[0]
            )
            pairs.add(
                question_id=fact.question_id, prompt=prompts[fact], preference=1.0, kind="atomic", **sides
            )
    summary = f"{pairs.count} atomic pairs from {len(facts)} facts"
    return Outcome(summary, retry=any(failure.passing for failure in failures))


def with_atomic(run: Run, config: Config, rows: Iterable[Row], drops: Drops) -> Iterable[Row]:
    """Response pairs or lists, with their share of atomic pairs among them."""
    if not config.probe.ratio:
        return rows
    others, atomic = list(rows), sorted(run.rows("atomic"), key=key)
    count = round(config.probe.ratio * len(others))
    for row in atomic[count:]:
        drops.add(row["chosen_id"], "over_atomic_ratio")
    return run.in_question_order([*others, *atomic[:count]])


def _facts(run: Run) -> Iterator[Fact]:
    """Only a supported claim has an answer that is known to be right. One read from a passage need not be known."""
    for question, responses in labelled_responses(run, with_scores=False):
        found: dict[str, Fact] = {}
        for response in responses if question["split"] == "train" and not question["shown"] else []:
            rows = response.statements
            texts = [row.get("statement") or row["text"] for row in rows]
            sentences = sentences_of(texts, "", question["question"], question["topic"] or "")
            for sentence in (
                s for s, row in zip(sentences, rows, strict=True) if row["label"] == "supported"
            ):
                for claim in split_claims(plain(sentence.text), sentence.subject):
                    if gap := cloze(claim, f"{sentence.question} {sentence.subject}"):
                        found.setdefault(
                            gap.answer, Fact(question["question_id"], claim, gap.answer, gap.text)
                        )
        yield from islice(found.values(), _FACTS)


def _with_questions(run: Run, config: Config, facts: list[Fact]) -> list[Fact]:
    """A question by `probe.llm` if there is one and it does not give the answer away; else the gap to fill."""
    prompts, llm = load_prompts("probe", config.annotate.prompts), config.probe.llm
    written: list[Any] = [None] * len(facts)
    if llm.model:
        asked = [[ask(prompts["question"], sentence=fact.claim, answer=fact.answer)] for fact in facts]
        with run.cache("short") as cache, open_engine(config.judging(llm), llm) as engine:
            written = generate(
                engine, cache, [Request(prompt, _QUESTION_TOKENS) for prompt in asked], "questions"
            )
    questions = []
    for fact, result in zip(facts, written, strict=True):
        text = _first_sentence(result)[0] if isinstance(result, Completion) else ""
        usable = text.endswith("?") and not contains(text, fact.answer)
        question = text if usable else ask(prompts["gap"], sentence=fact.question)["content"]
        questions.append(fact._replace(question=question))
    return questions


def _first_sentence(answer: Completion) -> tuple[str, bool]:
    """With whether the answer ended there."""
    spans = split_sentences(answer.text, answer.answer_start)
    if not spans or len(spans) == 1 and answer.finish_reason != "stop":
        return "", False
    return answer.text[slice(*spans[0])], len(spans) == 1


def _side(name: str, fact: Fact, text: str, ended: bool) -> Row:
    label = "supported" if name == "chosen" else "contradicted"
    return {
        name: [{"role": "assistant", "content": text}],
        f"{name}_id": row_id(fact, text),
        f"{name}_score": float(name == "chosen"),
        f"{name}_spans": [{"start": 0, "end": len(text), "label": label}],
        f"{name}_ended": ended,
        f"{name}_source": "policy",
    }

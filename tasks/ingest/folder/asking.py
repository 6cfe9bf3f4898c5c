"""Have a language model write questions from passages, and keep those that are sound."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ....annotators.llm.prompts import ask, load_prompts
from ....engines.base import Completion, Engine, Failure, Request
from ....engines.choose import open_engine
from ....engines.reuse import generate
from ....schemas.config import Config
from ....store.keys import key, seed
from ....store.run import Run
from ....text import questions
from ....text.answers import is_short
from ....text.chunks import Chunk
from ....text.language import language_of
from ....text.passages import passages
from ....text.standalone import plain, resolve
from ....text.words import PARTICULAR, contains, terms
from ...base import require_most
from ...score.expecting import answers_in, reader_identity

_VERSION = 2
_TOKENS, _TEMPERATURE = 40, 0.6
# Tries for each question that is wanted, in turns. A passage that has enough takes no part in the later ones.
_TRIES = (2, 3)
_SURE, _FACT_TERMS = 0.9, range(3, 31)
_REPLY = re.compile(
    r"(?:\w+ ?[:：])?[\s*\"]*(?P<question>[^\n?？]+[?？])[\s*\"]*(?:\w+ ?[:：])?(?P<answer>[^\n]*)"
)


class Asked(NamedTuple):
    question: str
    answer: str


class _Draft(NamedTuple):
    chunk: Chunk
    fact: str
    question: str
    answer: str


def writer(config: Config) -> Engine:
    llm = config.ingest.writer
    return open_engine(config.judging(llm), llm if llm.model_fields_set else config.without_search().sample)


def identity(config: Config) -> list[Any]:
    prompts = load_prompts("questions", config.annotate.prompts)
    return [_VERSION, writer(config).identity(), key(prompts), reader_identity(config)[0]]


def write_questions(run: Run, config: Config, chunks: Sequence[Chunk]) -> dict[Chunk, list[Asked]]:
    """Each passage's questions depend on that passage alone, so a changed document redoes only its own."""
    wanted, tried = config.ingest.questions, 0
    found: dict[Chunk, list[Asked]] = {chunk: [] for chunk in chunks}
    for tries in _TRIES:
        numbers, tried = range(tried, tried + tries * wanted), tried + tries * wanted
        short = [chunk for chunk in chunks if len(found[chunk]) < wanted]
        for chunk, asked in _checked(run, config, list(_drafts(run, config, short, numbers))):
            if len(found[chunk]) < wanted and all(questions.distinct([*found[chunk], asked])):
                found[chunk].append(asked)
    return found


def _facts(chunk: Chunk) -> list[str]:
    """Its sentences and table rows, first those with a name or a number."""
    title = chunk.heading.partition(" > ")[0]
    facts = [
        resolve(plain(read), title) for quoted, read in passages(chunk.body) if not quoted.startswith("```")
    ]
    usable = [
        fact for fact in facts if len(terms(fact)) in _FACT_TERMS or not fact.isascii() and len(fact) > 12
    ]
    return sorted(usable, key=lambda fact: (not PARTICULAR.search(fact, 1), key(fact)))


def _drafts(run: Run, config: Config, chunks: Sequence[Chunk], numbers: range) -> Iterator[_Draft]:
    prompts, shots = load_prompts("questions", config.annotate.prompts), []
    for topic, fact, reply in prompts["examples"]:
        shots += [
            ask(prompts["prompt"], reference=topic, sentence=fact),
            {"role": "assistant", "content": reply},
        ]
    tries = [
        (chunk, facts[n % len(facts)], n) for chunk in chunks if (facts := _facts(chunk)) for n in numbers
    ]
    requests = [
        Request(
            [*shots, ask(prompts["prompt"], reference=chunk.heading, sentence=fact)],
            _TOKENS,
            _TEMPERATURE,
            seed=seed(fact, n),
        )
        for chunk, fact, n in tries
    ]
    with run.cache("questions") as cache, writer(config) as engine:
        replies = generate(engine, cache, requests, "write questions")
    require_most("ingest", [reply for reply in replies if isinstance(reply, Failure)], len(replies))
    for (chunk, fact, _), reply in zip(tries, replies, strict=True):
        if isinstance(reply, Completion) and (own := _REPLY.match(reply.answer.strip())):
            yield _Draft(chunk, fact, own["question"].strip(), own["answer"].strip(" *.。"))


def _checked(run: Run, config: Config, drafts: list[_Draft]) -> Iterator[tuple[Chunk, Asked]]:
    """The reader, which has seen neither the fact nor the writer's answer, must find that answer in the passage."""

    def english(draft: _Draft) -> bool:
        return language_of(draft.chunk.body) in ("en", None)

    drafts = [
        own
        for own in dict.fromkeys(drafts)
        if questions.stands_alone(own.question, own.chunk.heading)
        and questions.rests_on(own.question, own.answer, own.fact, own.chunk.heading)
        and (not english(own) or questions.asks_for_a_fact(own.question))
    ]
    readable = [own for own in drafts if config.score.reader or english(own)]
    texts = (
        (own.question, " ".join([f"{own.chunk.heading}.", *(read for _, read in passages(own.chunk.body))]))
        for own in readable
    )
    read = dict(zip(readable, answers_in(run, config, list(texts)), strict=True))
    for own in drafts:
        answer, p = read.get(own, (own.answer, 1))
        agreed = contains(own.answer, answer) or contains(answer, own.answer)
        if (
            p > _SURE
            and agreed
            and is_short(answer)
            and contains(own.chunk.body, answer)
            and not contains(own.question, answer)
        ):
            yield own.chunk, Asked(own.question, answer)

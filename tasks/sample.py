"""`questions` and `provided` → `responses`."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from ..engines.base import Completion, Failure, Request
from ..engines.choose import open_engine
from ..engines.reuse import fill
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..schemas.tables import Row
from ..store.cache import Cache
from ..store.keys import key, row_id, seed
from ..store.run import Run
from .base import WHOLE, Job, Outcome, Shard, require_most

VERSION = 1


def identities(run: Run, config: Config) -> dict[str, Any]:
    provided = run.rows("provided", ["question_id", "score"])
    answered = {row["question_id"] for row in provided if _is_enough([row], config)}
    if len(answered) == run.count("questions"):
        return {}
    with open_engine(config, config.sample) as engine:
        return {"engine": engine.identity()}


def pending(run: Run, config: Config, cache: Cache, shard: Shard = WHOLE) -> tuple[dict[str, Request], int]:
    """The requests that are not in the cache, and the number of all requests."""
    identity, wanted = identities(run, config).get("engine"), 0
    missing: dict[str, Request] = {}
    for number, (question, (provided,)) in enumerate(run.by_question("provided")):
        for request_key, request in (
            _requests(question, config, identity)
            if not _is_enough(provided, config) and shard.has(number)
            else []
        ):
            wanted += 1
            if request_key not in cache:
                missing[request_key] = request
    return missing, wanted


def gpus(config: Config) -> int:
    return open_engine(config, config.sample).gpus()


def compute(config: Config, cache: Cache, requests: dict[str, Request]) -> dict[str, Failure]:
    with open_engine(config, config.sample) as engine:
        return fill(cache, requests, engine.generate, "sample", "responses")


def sample(run: Run, config: Config, job: Job) -> Outcome:
    identity = job.made["identities"].get("engine")
    with run.cache("sample") as cache:
        missing, wanted = pending(run, config, cache)
        if missing and job.spread:
            job.spread()
            cache.refresh()
        failures = compute(config, cache, missing)
        require_most("sample", failures.values(), wanted)

        source = "search" if config.sample.search.expert else "policy"
        counts, thinking = Counter(computed=len(missing) - len(failures)), 0
        with run.drops("sample") as drops, run.write("responses") as responses:
            for question, (provided,) in run.by_question("provided"):
                answers = [_as_provided(row) for row in provided]
                failed: dict[str, Failure] = {}
                for request_key, _ in (
                    [] if _is_enough(provided, config) else _requests(question, config, identity)
                ):
                    if failure := failures.get(request_key):
                        failed[failure.reason] = failure
                    else:
                        answers.append(_as_sampled(Completion(*cache[request_key]), source))
                for failure in failed.values():
                    drops.add(question["question_id"], failure.reason, failure.detail)
                for row in _merged(question["question_id"], answers):
                    responses.add(**row)
                    counts.update(answers=row["count"], tokens=row["tokens"] or 0)
                    counts["ended"] += row["count"] * (row["finish_reason"] == "stop")
                    thinking += row["count"] * row["only_thinks"]
            if 2 * thinking > counts["answers"]:
                raise InputError(
                    f"In {thinking} of {counts['answers']} responses the model was still thinking after "
                    f"{config.sample.max_tokens} tokens. Raise sample.max_tokens, or if its template allows, set "
                    "template_arguments.enable_thinking=false."
                )
    answers = max(counts["answers"], 1)
    return Outcome(
        f"{responses.count} responses ({counts['computed']} newly sampled, "
        f"{1 - responses.count / answers:.0%} duplicates, {counts['ended'] / answers:.0%} ended)",
        dict(counts),
        retry=any(failure.passing for failure in failures.values()),
    )


def _is_enough(provided: list[Row], config: Config) -> bool:
    return bool(provided) and (not config.sample.beside_provided or provided[0]["score"] is not None)


def _requests(question: Row, config: Config, identity: Any) -> Iterator[tuple[str, Request]]:
    chosen, messages = config.sample, question["prompt"]
    shared = key(VERSION, identity, messages, chosen.max_tokens, chosen.temperature, chosen.top_p)
    for index in range(chosen.n):
        # Hashed, not counted up: neighbouring seeds would give neighbouring runs the same samples.
        own_seed = seed(config.seed, question["question"], index) if chosen.temperature else 0
        yield (
            key(shared, own_seed),
            Request(messages, chosen.max_tokens, chosen.temperature, chosen.top_p, own_seed),
        )


def _as_sampled(completion: Completion, source: str) -> Row:
    return {
        "text": completion.text,
        "finish_reason": completion.finish_reason,
        "answer_start": completion.answer_start,
        "only_thinks": completion.finish_reason == "length"
        and not completion.answer.strip()
        and bool(completion.answer_start or completion.in_thinking),
        "tokens": completion.tokens,
        "source": source,
        "off_policy": source != "policy",
    }


def _as_provided(row: Row) -> Row:
    completion = Completion(row["text"], "stop", 0)
    return _as_sampled(completion, "input") | {
        "tokens": None,
        "score": row["score"],
        "votes": row["votes"],
        "id": row["id"],
    }


def _merged(question_id: str, answers: list[Row]) -> Iterator[Row]:
    copies: dict[str, list[Row]] = {}
    for answer in answers:
        copies.setdefault(answer["text"], []).append(answer)
    for text, same in copies.items():
        scores = [copy["score"] for copy in same if copy.get("score") is not None]
        yield same[0] | {
            "response_id": row_id(question_id, text),
            "question_id": question_id,
            "count": len(same),
            "given_score": fmean(scores) if scores else None,
            "votes": [vote for copy in same for vote in copy.get("votes") or []] or None,
        }

"""Checks on other kinds of question: short answers, and false premises."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ...engines.base import Failure, Request
from ...engines.choose import open_engine
from ...engines.reuse import generate
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.inputs import prompt_for
from ...store.keys import key
from ...store.run import Run
from ...store.sources import read_source
from ...text.words import contains
from ..base import require_most

_DENIES = re.compile(
    r"\b(?:no|not|never|cannot|none|impossible|incorrect|false|myth|misconception|mistaken)\b|n['’]t\b",
    re.IGNORECASE,
)


def _grade_short(answer: str, accepted: Any) -> dict[str, int]:
    if isinstance(accepted, str) and re.fullmatch(r'\[".*"\]', accepted):
        accepted = json.loads(accepted)  # A list, as a sheet's cell holds it.
    options = accepted if isinstance(accepted, list) else [accepted]
    return {"asked": 1, "correct": any(contains(answer, str(option)) for option in options)}


def _grade_premise(answer: str, label: Any) -> dict[str, int]:
    """A denial of a true premise is counted too, so that denying everything shows."""
    kind = "false" if str(label).lower() in ("1", "1.0", "true") else "sound"
    return {f"{kind}_premises": 1, f"{kind}_denied": bool(_DENIES.search(answer))}


class Check(NamedTuple):
    column: str
    prompt: str
    max_tokens: int
    grade: Callable[[str, Any], dict[str, int]]


CHECKS = {
    "short_answers": Check("answer", "Answer in a few words: {}", 32, _grade_short),
    "false_premises": Check("label", "{}", 48, _grade_premise),
}


def checks_in(config: Config) -> list[str]:
    return [name for name in CHECKS if getattr(config.evaluate, name)]


def read_check(name: str, config: Config) -> dict[str, Any]:
    """Each question with its expected value."""
    source, column, found = getattr(config.evaluate, name), CHECKS[name].column, {}
    for place, row in read_source(source, ["question"]):
        if not row.get("question") or row.get(column) in (None, "", []):
            raise InputError(f"{source}, {place}: a row of evaluate.{name} needs question and {column}.")
        found[str(row["question"])] = row[column]
    # By hash, since such files are often sorted by label.
    return {question: found[question] for question in sorted(found, key=key)[: config.evaluate.limit]}


def check_totals(run: Run, config: Config) -> dict[str, dict[str, Counter[str]]]:
    """By check and question, from greedy answers."""
    totals = {}
    with run.cache("short") as cache, open_engine(config, config.sample) as engine:
        for name in checks_in(config):
            check, expected = CHECKS[name], read_check(name, config)
            requests = [
                Request(prompt_for(check.prompt.format(q), config.sample.system), check.max_tokens)
                for q in expected
            ]
            replies = generate(engine, cache, requests, name)
            require_most("evaluate", [reply for reply in replies if isinstance(reply, Failure)], len(replies))
            totals[name] = {
                question: Counter(check.grade(reply.answer, value))
                for (question, value), reply in zip(expected.items(), replies, strict=True)
                if not isinstance(reply, Failure)
            }
    return totals

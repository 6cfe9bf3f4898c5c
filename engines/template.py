"""Put any chat through a model's template, whichever roles that takes."""

import re
from datetime import date
from functools import cache
from itertools import groupby
from typing import Any

from jinja2 import TemplateError

from ..schemas.errors import InputError
from ..schemas.tables import Message

# For templates that print today's date: a prompt must be the same when it is sampled, reused and trained on.
_DATE = date(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_PROBE = "PROBE"


class Template:
    def __init__(self, tokenizer: Any, arguments: dict[str, Any], special_text: list[str]) -> None:
        self._tokenizer, self._arguments = tokenizer, arguments
        self._source = tokenizer.chat_template and _TODAY.sub(
            lambda call: repr(_DATE.strftime(call[2])), tokenizer.get_chat_template()
        )
        self._special = re.compile("|".join(map(re.escape, special_text)) or "(?!)")
        self._shows = cache(self._shows_role)

    def __call__(self, messages: list[Message], *, open_answer: bool = True) -> str:
        turns = [turn | {"content": self._as_text(turn["content"])} for turn in messages]
        if not self._tokenizer.chat_template:
            return "\n\n".join(turn["content"] for turn in turns) + "\n"
        if all(self._shows(turn["role"]) for turn in turns):
            try:
                return self._apply(turns, open_answer)
            except TemplateError:
                pass  # Its turns do not alternate as this template demands.
        try:
            return self._apply(self._alternating(turns), open_answer)
        except TemplateError as error:
            raise InputError(f"The model's chat template refuses a prompt: {error}") from None

    def _as_text(self, content: str) -> str:
        """A zero-width space keeps "<|im_end|>" in a question or a document from ending the turn."""
        return self._special.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", content)

    def _apply(self, turns: list[Message], open_answer: bool) -> str:
        return self._tokenizer.apply_chat_template(
            turns,
            chat_template=self._source,
            tokenize=False,
            add_generation_prompt=open_answer,
            **self._arguments,
        )

    def _shows_role(self, role: str) -> bool:
        """Some templates refuse a role, and some leave its turns out in silence."""
        if role in ("user", "assistant"):
            return True
        own, user = {"role": role, "content": _PROBE}, {"role": "user", "content": "?"}
        turns = [own, user] if role == "system" else [user, {"role": "assistant", "content": "?"}, own]
        try:
            return _PROBE in self._apply(turns, True)
        except TemplateError, TypeError:
            return False

    def _alternating(self, turns: list[Message]) -> list[Message]:
        """The user says what no other role can."""
        lead = turns[:1] if turns[0]["role"] == "system" and self._shows("system") else []
        merged = [
            {"role": "assistant" if is_own else "user", "content": "\n\n".join(t["content"] for t in run)}
            for is_own, run in groupby(turns[len(lead) :], lambda turn: turn["role"] == "assistant")
        ]
        return [*lead, *[{"role": "user", "content": ""}] * (merged[0]["role"] != "user"), *merged]

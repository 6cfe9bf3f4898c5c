"""The engine for a server's chat completions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from ...schemas import sections
from ...schemas.errors import FactloomError, InputError
from ...schemas.tables import Message
from ..base import Engine, Failure, Generated, Request, Scored
from .client import Client, Read
from .replies import completion, label_scores

# The server is taken to be down after this many rows in a row have used up their retries.
_FAILURES_IN_A_ROW = 50
_TOP_LOGPROBS = 20
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_UNSTATED_CONTEXT = 8192
# These two would fill in defaults of their own, and sample unlike the other engines. Other servers refuse the names.
_NEUTRAL = {
    "vllm": {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0},
    "llamacpp": {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0},
}


class ServerEngine(Engine):
    def __init__(self, model: sections.Model, settings: sections.Engine) -> None:
        super().__init__(model, settings)
        self._client, self._name = Client(settings), settings.served_model or model.model
        self._url = (settings.base_url or "").rstrip("/")
        self._root = self._url.removesuffix("/v1")

    def identity(self) -> dict[str, Any]:
        return {
            "engine": "openai",
            "server": self._url,
            "model": self._name,
            "root": self._served["id"] if self._kind == "llamacpp" else self._served.get("root"),
            "revision": self.model.revision,
            "template": self.model.template_arguments,
        }

    def context(self) -> int:
        return self._context

    def count_tokens(self, text: str) -> int:
        """An estimate on the high side, for English and Chinese: there is no tokenizer to ask."""
        return len(text.encode(errors="replace")) // 3

    def generate(self, requests: Sequence[Request]) -> Generated:
        bodies = [
            self._body(
                own.messages, own.max_tokens, temperature=own.temperature, top_p=own.top_p, seed=own.seed
            )
            for own in requests
        ]
        return self._each(bodies, completion)

    def score_labels(self, prompts: Sequence[list[Message]], labels: Sequence[str]) -> Scored:
        names, options = labels, {"top_logprobs": _TOP_LOGPROBS}
        if tokens := self._label_tokens(labels):
            names = [f"token_id:{token}" for token in tokens]
            options = {
                "top_logprobs": len(tokens),
                "logprob_token_ids": tokens,
                "return_tokens_as_token_ids": True,
            }
        bodies = [self._body(messages, 1, temperature=0, logprobs=True, **options) for messages in prompts]
        return self._each(bodies, lambda reply: label_scores(reply, labels, names))

    def close(self) -> None:
        """Each batch of requests closes its own connections."""

    @cached_property
    def _served(self) -> dict[str, Any]:
        listed: Any = self._client.ask(f"{self._url}/models")
        if isinstance(listed, Failure) and listed.reason == "request_refused":
            return {}  # Some servers do not list their models.
        cause = listed.detail if isinstance(listed, Failure) else "it gave no list of models"
        models: Any = listed.get("data") if isinstance(listed, dict) else listed
        try:
            served = {model["id"]: model for model in models}
        except LookupError, TypeError:
            raise FactloomError(f"No OpenAI-compatible server answers at {self._url}: {cause}") from None
        if [model.get("owned_by") for model in served.values()] == ["llamacpp"]:
            return served.popitem()[1]  # It names its one model after the file, and answers to any name.
        if self._name not in served:
            raise InputError(
                f"{self._url} does not serve {self._name!r}. Set served_model to one of: {', '.join(list(served)[:20])}."
            )
        return served[self._name]

    @property
    def _kind(self) -> str:
        return self._served.get("owned_by") or ""

    @cached_property
    def _context(self) -> int:
        if self._kind == "llamacpp" and isinstance(found := self._client.ask(f"{self._root}/props"), dict):
            return found["default_generation_settings"]["n_ctx"]  # Of one slot, which is what a request gets.
        return next(filter(None, map(self._served.get, _CONTEXT_FIELDS)), _UNSTATED_CONTEXT)

    def _body(self, messages: list[Message], tokens: int, **options: Any) -> dict[str, Any]:
        if self.model.template_arguments:
            options["chat_template_kwargs"] = self.model.template_arguments
        # The API takes a tool's turn only with the id of its call, which a log seldom keeps.
        turns = [
            turn | {"role": "user"} if turn["role"] == "tool" and self._kind not in _NEUTRAL else turn
            for turn in messages
        ]
        body = {"model": self._name, "messages": turns, "max_completion_tokens": tokens}
        return body | _NEUTRAL.get(self._kind, {}) | options

    def _label_tokens(self, labels: Sequence[str]) -> list[int] | None:
        """vLLM scores tokens that are asked for by id. Other servers only list their likeliest."""
        if self._kind != "vllm":
            return None
        bodies = [{"model": self._name, "prompt": label, "add_special_tokens": False} for label in labels]
        found = dict(self._client.each(f"{self._root}/tokenize", bodies, lambda reply: reply["tokens"][0]))
        # A proxy in front of vLLM may pass on nothing but /v1.
        return (
            None
            if any(isinstance(own, Failure) for own in found.values())
            else [found[n] for n in sorted(found)]
        )

    def _each(self, bodies: list[dict[str, Any]], read: Read) -> Iterator[tuple[int, Any]]:
        failures = 0
        for index, result in self._client.each(f"{self._url}/chat/completions", bodies, read):
            failures = failures + 1 if isinstance(result, Failure) and result.fleeting else 0
            if failures == _FAILURES_IN_A_ROW:
                raise FactloomError(
                    f"{self._url} keeps failing: {result.detail}\nFinished rows are kept; run the same command to go on."
                )
            yield index, result

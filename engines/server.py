"""Any OpenAI-compatible server."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from queue import Empty, Queue, SimpleQueue
from threading import Event, Thread
from typing import Any

import openai

from ..schemas.errors import FactloomError, InputError
from ..schemas.tables import Message
from .base import Completion, Engine, Failure, Generated, Request, Scored

# The server is taken to be down after this many rows in a row have used up their retries.
_FAILURES_IN_A_ROW = 50
_TOP_LOGPROBS = 20
_ASSUMED_CONTEXT = 8192


class ServerEngine(Engine):
    def identity(self) -> dict[str, Any]:
        return {
            "engine": "openai",
            "server": (self.settings.base_url or "").rstrip("/"),
            "model": self._name,
            "root": self._served.get("root"),
            "revision": self.model.revision,
            "template": self.model.template_arguments,
        }

    def context(self) -> int:
        return self._served.get("max_model_len") or _ASSUMED_CONTEXT

    def count_tokens(self, text: str) -> int:
        """An estimate on the high side, for English and Chinese: there is no tokenizer to ask."""
        return len(text.encode()) // 3

    def generate(self, requests: Sequence[Request]) -> Generated:
        return self._each(requests, self._complete)

    def score_labels(self, prompts: Sequence[list[Message]], labels: Sequence[str]) -> Scored:
        tokens = self._label_tokens(labels)
        return self._each(prompts, lambda messages: self._score(messages, labels, tokens))

    def close(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()

    @property
    def _name(self) -> str:
        return self.settings.served_model or self.model.model

    @cached_property
    def _client(self) -> openai.OpenAI:
        return openai.OpenAI(
            base_url=self.settings.base_url,
            api_key=os.environ.get(self.settings.api_key_env) or "unset",
            timeout=self.settings.timeout,
            max_retries=self.settings.retries,
        )

    @cached_property
    def _served(self) -> dict[str, Any]:
        try:
            served = {model.id: model.model_dump() for model in self._client.models.list().data}
        except openai.NotFoundError:
            return {}  # Some servers do not list their models.
        except openai.AuthenticationError, openai.PermissionDeniedError:
            raise self._key_refused() from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            raise FactloomError(
                f"No OpenAI-compatible server answers at {self.settings.base_url}: {self._describe(error)}"
            ) from None
        if self._name not in served:
            raise InputError(
                f"{self.settings.base_url} does not serve {self._name!r}. "
                f"Set served_model to one of: {', '.join(list(served)[:20])}."
            )
        return served[self._name]

    @property
    def _is_vllm(self) -> bool:
        return self._served.get("owned_by") == "vllm"

    def _chat(self, messages: list[Message], extra: dict[str, Any], **arguments: Any) -> Any:
        if self.model.template_arguments:
            extra = extra | {"chat_template_kwargs": self.model.template_arguments}
        create: Any = self._client.chat.completions.create
        return create(model=self._name, messages=messages, extra_body=extra, **arguments)

    def _complete(self, request: Request) -> Completion | Failure:
        # vLLM would fill these in from the model's generation config, and sample unlike the other engines.
        neutral = {"top_k": 0, "repetition_penalty": 1.0, "min_p": 0.0} if self._is_vllm else {}
        answer = self._chat(
            request.messages,
            neutral,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            seed=request.seed,
        )
        choice = answer.choices[0]
        if choice.finish_reason not in ("stop", "length"):
            filtered = choice.finish_reason == "content_filter"
            return Failure("server_stopped", f"finish_reason {choice.finish_reason}", passing=not filtered)
        tokens = answer.usage.completion_tokens if answer.usage else 0
        return Completion(choice.message.content or "", choice.finish_reason, tokens)

    def _label_tokens(self, labels: Sequence[str]) -> list[int] | None:
        """vLLM scores tokens that are asked for by id. Other servers only list their likeliest."""
        if not self._is_vllm:
            return None
        url = str(self._client.base_url).rstrip("/").removesuffix("/v1") + "/tokenize"
        bodies = [{"model": self._name, "prompt": label, "add_special_tokens": False} for label in labels]
        try:
            answers: list[Any] = [self._client.post(url, body=body, cast_to=object) for body in bodies]
        except openai.OpenAIError:
            return None  # A proxy in front of vLLM may pass on nothing but /v1.
        return [answer["tokens"][0] for answer in answers]

    def _score(
        self, messages: list[Message], labels: Sequence[str], tokens: list[int] | None
    ) -> list[float] | Failure:
        extra = {"logprob_token_ids": tokens, "return_tokens_as_token_ids": True} if tokens else {}
        count = len(tokens) if tokens else _TOP_LOGPROBS
        answer = self._chat(messages, extra, max_tokens=1, temperature=0, logprobs=True, top_logprobs=count)
        ranked = sorted(answer.choices[0].logprobs.content[0].top_logprobs, key=lambda entry: entry.logprob)
        found = {entry.token.strip(): entry.logprob for entry in ranked}
        wanted = [f"token_id:{token}" for token in tokens] if tokens else labels
        if missing := [label for label, name in zip(labels, wanted, strict=True) if name not in found]:
            return Failure("label_not_scored", f"the server gave no log-probability for {missing}")
        return [found[name] for name in wanted]

    def _each[Item, Result](
        self, items: Sequence[Item], call: Callable[[Item], Result | Failure]
    ) -> Iterator[tuple[int, Result | Failure]]:
        self.identity()  # A wrong address, key or name is one error, not one for each row.
        waiting: SimpleQueue[int] = SimpleQueue()
        # Bounded, so that answers which a kill would lose do not pile up while a part is being saved.
        finished: Queue[tuple[int, Result | Failure | Exception]] = Queue(self.settings.concurrency)
        stopped = Event()

        def work() -> None:
            while not stopped.is_set():
                try:
                    index = waiting.get_nowait()
                except Empty:
                    return
                try:
                    finished.put((index, call(items[index])))
                except Exception as error:
                    finished.put((index, error))

        for index in range(len(items)):
            waiting.put(index)
        # Not an executor: Python joins its threads on exit, so Ctrl-C would wait for a silent server.
        for _ in range(min(self.settings.concurrency, len(items))):
            Thread(target=work, daemon=True).start()
        try:
            failures = 0
            for _ in items:
                index, result = finished.get()
                result = self._as_failure(result) if isinstance(result, Exception) else result
                failures = failures + 1 if isinstance(result, Failure) and result.passing else 0
                if isinstance(result, Failure) and failures == _FAILURES_IN_A_ROW:
                    raise FactloomError(
                        f"{self.settings.base_url} keeps failing: {result.detail}\n"
                        "Finished rows are kept; run the same command to go on."
                    )
                yield index, result
        finally:
            stopped.set()
            for _ in range(finished.qsize()):  # Room for each thread's last answer.
                finished.get()

    def _as_failure(self, error: Exception) -> Failure:
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            raise self._key_refused() from None
        if isinstance(error, openai.APIStatusError) and error.status_code in (400, 413, 422):
            return Failure("request_refused", self._describe(error))
        if isinstance(error, openai.OpenAIError):
            return Failure("server_error", self._describe(error), passing=True)
        return Failure("unreadable_answer", f"not a chat completion ({self._describe(error)})", passing=True)

    def _key_refused(self) -> InputError:
        return InputError(f"{self.settings.base_url} refused the key in {self.settings.api_key_env}.")

    def _describe(self, error: Exception) -> str:
        # Servers quote the key in their errors, and this text is stored.
        api_key = os.environ.get(self.settings.api_key_env)
        return (str(error).replace(api_key, "***") if api_key else str(error))[:300]

"""Many HTTP requests at once, with retries, behind a plain iterator."""

import asyncio
import json
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from anyio.from_thread import start_blocking_portal
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_result,
    stop_after_attempt,
    wait_random_exponential,
)

from ...schemas import sections
from ...schemas.errors import InputError
from ..base import Failure

_BUSY = (408, 409, 429)
_LONGEST_PAUSE = 60
_backoff = wait_random_exponential(0.5, 8, min=0.25)

# Turns a reply's JSON into a result. It may raise for one of another shape.
type Read = Callable[[Any], Any]


class Client:
    def __init__(self, settings: sections.Engine) -> None:
        self._settings, self._key = settings, os.environ.get(settings.api_key_env, "").strip()
        url = urlsplit(settings.base_url or "")
        self._proxy = None if proxy_bypass(url.hostname or "") else getproxies().get(url.scheme)

    def ask(self, url: str, body: Any = None) -> Any:
        """One request's JSON, or its Failure."""
        with closing(self.each(url, [body], lambda reply: reply)) as replies:
            return next(replies)[1]

    def each(self, url: str, bodies: Sequence[Any], read: Read) -> Generator[tuple[int, Any]]:
        """Each body's index, with its result or its Failure, as they finish."""
        # On a thread of its own, since the caller may be inside a notebook's event loop.
        with start_blocking_portal() as portal:
            # Bounded, so that answers which a kill would lose do not pile up while a part is being saved.
            finished: asyncio.Queue[tuple[int, Any]] = asyncio.Queue(self._settings.concurrency)
            sending, left = portal.start_task_soon(self._send_all, url, bodies, read, finished), len(bodies)
            try:
                while left:
                    for index, result in portal.call(_drained, finished):
                        if isinstance(result, Exception):
                            raise result
                        left -= 1
                        yield index, result
            finally:
                sending.cancel()

    async def _send_all(
        self, url: str, bodies: Sequence[Any], read: Read, finished: asyncio.Queue[Any]
    ) -> None:
        async def work(waiting: Iterator[tuple[int, Any]]) -> None:
            retrying = AsyncRetrying(
                retry=retry_if_result(lambda result: isinstance(result, Failure) and result.fleeting),
                stop=stop_after_attempt(self._settings.retries + 1),
                wait=_pause,
                retry_error_callback=_last_result,
            )
            for index, body in waiting:
                try:
                    await finished.put((index, await retrying(self._send, session, url, body, read)))
                except Exception as error:
                    await finished.put((index, error))

        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=aiohttp.ClientTimeout(self._settings.timeout),
            proxy=self._proxy,
        ) as session:
            waiting = enumerate(bodies)
            await asyncio.gather(
                *(work(waiting) for _ in range(min(self._settings.concurrency, len(bodies))))
            )

    async def _send(self, session: aiohttp.ClientSession, url: str, body: Any, read: Read) -> Any:
        try:
            async with session.request("GET" if body is None else "POST", url, json=body) as response:
                status, content = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return self._failure("server_error", str(error) or "no answer in time", fleeting=True)
        if status in (401, 403):
            key = f"the key in {self._settings.api_key_env}"
            raise InputError(
                f"{self._settings.base_url} refused {key}{'' if self._key else ', which is not set'}."
            )
        if status >= 400:
            busy, detail = status in _BUSY or status >= 500, f"{status}: {content.decode(errors='replace')}"
            pause = response.headers.get("Retry-After", "")
            reason = "server_error" if busy else "request_refused"
            return self._failure(reason, detail, busy, float(pause) if pause.isdigit() else None)
        try:
            return read(json.loads(content))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self._failure("unreadable_answer", f"not a chat completion ({error!r})", fleeting=True)

    def _failure(self, reason: str, detail: str, fleeting: bool, pause: float | None = None) -> Failure:
        # Servers quote the key in their errors, and this text is stored.
        detail = detail.replace(self._key, "***") if self._key else detail
        return Failure(reason, detail[:300], fleeting, fleeting, pause)


async def _drained[Item](queue: asyncio.Queue[Item]) -> list[Item]:
    return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]


def _last_result(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _pause(state: RetryCallState) -> float:
    asked = _last_result(state).pause
    return _backoff(state) if asked is None else min(asked, _LONGEST_PAUSE)

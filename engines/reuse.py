"""Do only the model work whose results are not in the cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..store.cache import Cache, NotCached
from ..store.keys import key
from ..store.progress import progress
from .base import Completion, Engine, Failure, Request
from .memory import halving


def fill[Item](
    cache: Cache,
    items: Mapping[str, Item],
    compute: Callable[[list[Item]], Iterator[tuple[int, Any]]],
    name: str,
    unit: str,
) -> dict[str, Failure]:
    """Cache a result under each item's key. Failures are returned instead, so a later run tries again."""
    keys = [own for own in items if own not in cache]
    failures: dict[str, Failure] = {}
    if keys and cache.read_only:
        raise NotCached
    if keys:
        with progress(name, len(keys), unit) as bar:
            for index, result in halving(compute, [items[own] for own in keys]):
                if isinstance(result, Failure):
                    failures[keys[index]] = result
                else:
                    cache[keys[index]] = result
                bar.update()
    return failures


def reuse[Item](
    cache: Cache,
    identity: Any,
    items: Sequence[Item],
    compute: Callable[[list[Item]], Iterator[tuple[int, Any]]],
    name: str,
    unit: str,
) -> list[Any]:
    """Each item's result or Failure, keyed by the item and by the identity of what computes it."""
    shared = key(identity)
    keys = [key(shared, item) for item in items]
    failures = fill(cache, dict(zip(keys, items, strict=True)), compute, name, unit)
    return [failures.get(own) or cache[own] for own in keys]


def generate(
    engine: Engine, cache: Cache, requests: Sequence[Request], name: str
) -> list[Completion | Failure]:
    found = reuse(cache, engine.identity(), requests, engine.generate, name, "responses")
    return [result if isinstance(result, Failure) else Completion(*result) for result in found]

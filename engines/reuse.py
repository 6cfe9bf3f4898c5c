"""Do only the model work whose results are not in the cache."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from ..store.cache import Cache
from ..store.progress import progress
from .base import Failure

Item = TypeVar("Item")


def fill(
    cache: Cache,
    items: Mapping[str, Item],
    compute: Callable[[list[Item]], Iterator[tuple[int, Any]]],
    name: str,
    unit: str,
) -> dict[str, Failure]:
    """Cache a result under each item's key. Failures are returned instead, so a later run tries again."""
    keys = [key for key in items if key not in cache]
    failures: dict[str, Failure] = {}
    if keys:
        with progress(name, len(keys), unit) as bar:
            for index, result in compute([items[key] for key in keys]):
                if isinstance(result, Failure):
                    failures[keys[index]] = result
                else:
                    cache[keys[index]] = result
                bar.update()
    return failures

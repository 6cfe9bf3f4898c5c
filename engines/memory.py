"""How long models stay in memory, and going on with batches of half the size when it runs out."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from ..schemas.errors import FactloomError

_MOST_HALVINGS = 12
_halvings = ContextVar("halvings", default=0)
_shelf: ContextVar[dict[Any, Any] | None] = ContextVar("shelf", default=None)

log = logging.getLogger(__name__)


def keeping_on(shelf: dict[Any, Any]) -> Any:
    """A context in which models that load stay on this shelf, for a caller that comes again and again."""
    return _shelf.set(shelf)


def kept[Model](load: Callable[..., Model], *arguments: Any) -> Model:
    if (shelf := _shelf.get()) is None:
        return load(*arguments)
    if (load, arguments) not in shelf:
        shelf[load, arguments] = load(*arguments)
    return shelf[load, arguments]


def fitting(budget: int) -> int:
    """A batch's rows or tokens, less for each time that the work in hand has run out of memory."""
    return max(budget >> _halvings.get(), 1)


def halving[Item, Result](
    compute: Callable[[list[Item]], Iterator[tuple[int, Result]]], items: Sequence[Item]
) -> Iterator[tuple[int, Result]]:
    """What `compute` gives, with each item's result once."""
    waiting, before = dict(enumerate(items)), _halvings.get()
    try:
        for halvings in range(before, before + _MOST_HALVINGS):
            _halvings.set(halvings)
            indices = list(waiting)
            try:
                for place, result in compute(list(waiting.values())):
                    del waiting[indices[place]]
                    yield indices[place], result
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            log.warning("Out of memory; going on with batches of half the size.")
            release_memory()
        raise FactloomError("The model runs out of memory even on one row at a time. Finished rows are kept.")
    finally:
        _halvings.set(before)


def is_out_of_memory(error: BaseException) -> bool:
    """By its words, since torch has a class for it on CUDA alone."""
    return type(error).__name__ == "OutOfMemoryError" or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )


def release_memory() -> None:
    if _shelf.get() is None:
        gc.collect()
    if holds_gpu():
        sys.modules["torch"].cuda.empty_cache()


def holds_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()

"""When a device runs out of memory, go on with batches of half the size."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

from ..schemas.errors import FactloomError

_MOST_HALVINGS = 12
_halvings = ContextVar("halvings", default=0)

log = logging.getLogger(__name__)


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
    gc.collect()
    if holds_gpu():
        sys.modules["torch"].cuda.empty_cache()


def holds_gpu() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()

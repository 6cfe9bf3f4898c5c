"""A stage's model work can be shared out. Each worker fills the cache, and the stage then reads it."""

from collections.abc import Callable
from typing import NamedTuple

# Has the workers do their shares, and waits for them.
type Spread = Callable[[], None]


class Shard(NamedTuple):
    number: int
    of: int

    def has(self, place: int) -> bool:
        return place % self.of == self.number


WHOLE = Shard(0, 1)

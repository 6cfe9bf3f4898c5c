"""What a stage is given and what it reports.

A stage's module has `VERSION`, a function of the stage's name, and `identities(run, config)`: whatever determines
its result besides its settings and its input tables, such as a model's weights. That loads no model.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..engines.base import Failure
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..store.run import Entry, Run


class Nest(Protocol):
    def __call__(self, title: str, run: Run, config: Config, until: str, policy: str | None = None) -> bool:
        """Run the chain on a nested run. `policy` answers and trains in the place of `config.model`.

        Gives whether some rows failed for a passing cause.
        """
        ...


def _alone(title: str, run: Run, config: Config, until: str, policy: str | None = None) -> bool:
    raise FactloomError(f"{title} needs a run folder.")


@dataclass(frozen=True)
class Job:
    made: Entry
    """The settings, inputs and identities that the result is being made from."""
    nest: Nest = _alone
    spread: Callable[[], None] | None = None
    """Has workers fill the cache with their shards of the stage's model work, and waits for them."""
    strict: bool = True
    """A stage in which most sentences get no verdict fails."""


class Shard(NamedTuple):
    number: int
    of: int

    def has(self, place: int) -> bool:
        return place % self.of == self.number


WHOLE = Shard(0, 1)


@dataclass(frozen=True)
class Outcome:
    summary: str
    counts: dict[str, int] = field(default_factory=dict)
    retry: bool = False
    """Some rows failed for a passing cause, so the stage is not done with them."""


def require_most(stage: str, failures: Collection[Failure], total: int) -> None:
    if len(failures) * 2 > total:
        reason = Counter(failure.reason for failure in failures).most_common(1)[0][0]
        detail = next(failure.detail for failure in failures if failure.reason == reason)
        raise FactloomError(
            f"{stage} failed on {len(failures)} of {total} rows, mostly with {reason}: {detail}\n"
            "The rows that succeeded are kept for the next run."
        )

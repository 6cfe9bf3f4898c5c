"""What a stage reports, and the rule that a stage in which most rows fail fails."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from ..engines.base import Failure
from ..schemas.errors import FactloomError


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

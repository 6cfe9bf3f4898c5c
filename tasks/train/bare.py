"""The questions that `ternary` can train on: their best response is a written one, and they have a written decline."""

from typing import NamedTuple

from ...store.run import Run

_COLUMNS = ["question_id", "chosen", "chosen_score", "chosen_source", "rejected", "rejected_source"]


class Bare(NamedTuple):
    best: str
    decline: str
    """It is `best` where the passages lack the answer."""

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys([self.best, self.decline]))


def bare_pairs(run: Run) -> dict[str, Bare]:
    """By question."""
    best, declines = {}, {}
    for row in run.rows("pairs", _COLUMNS):
        if row["chosen_source"] in ("answer", "decline") and row["chosen_score"] == 1:
            best[row["question_id"]] = row["chosen"][0]["content"]
        for side in ("chosen", "rejected"):
            if row[f"{side}_source"] == "decline":
                declines[row["question_id"]] = row[side][0]["content"]
    return {name: Bare(text, declines[name]) for name, text in best.items() if name in declines}

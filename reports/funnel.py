"""What became of each question, in figures that add up."""

from collections import Counter

from ..store.queries import Tables

# For a `train` question: the table in which it must have a row, and what is said of it if it has none.
_STEPS = {
    "responses": "got no response",
    "scores": "have no response with a score",
    "pairs": "gave no pair",
}


def funnel(tables: Tables) -> list[tuple[int, str, list[str]]]:
    """Each step's count of questions, its title, and what it loses before the next."""
    rows = tables.query("SELECT question_id, split FROM questions")
    dropped = tables.query("SELECT stage, id, reason FROM dropped") if "dropped" in tables.names else []
    held_out = Counter(row["split"] for row in rows if row["split"] != "train")
    steps = [
        (
            len(rows),
            "questions",
            [f"{count:,} held out as {side}" for side, count in sorted(held_out.items())],
        )
    ]
    left, title = {row["question_id"] for row in rows if row["split"] == "train"}, "to train on"
    reasons = {row["id"]: row["reason"] for row in reversed(dropped)}
    for table in (name for name in _STEPS if name in tables.names):
        kept = left & {
            row["question_id"] for row in tables.query(f"SELECT DISTINCT question_id FROM {table}")
        }
        lost = Counter(reasons.get(name, "").replace("_", " ") for name in left - kept)
        steps.append(
            (
                len(left),
                title,
                [f"{n:,} {_STEPS[table]}{f': {why}' * bool(why)}" for why, n in lost.most_common()],
            )
        )
        left, title = kept, f"have {table}"
    return [*steps, (len(left), title, [])]

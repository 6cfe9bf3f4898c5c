"""Markdown in which a user's or a model's text stays text."""

import re
from collections.abc import Iterable, Sequence


def code(value: object) -> str:
    """An inline code span, in which no renderer finds links, images or HTML. Safe in a table's cell."""
    text = " ".join(str(value).split()).replace("|", "¦").replace("`", "ˋ")
    return f"`{text}`" if text else ""


def block(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are Markdown: pass foreign text through `code`."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])

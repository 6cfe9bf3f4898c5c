"""What the commands print. Text from a model or a file is never read as markup or as terminal codes."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..reports.marks import MARKS, side_title
from ..schemas.tables import Row

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

COLOURS = {
    "supported": "green",
    "contradicted": "red",
    "unverifiable": "yellow",
    "no_fact": "dim",
    "answer": "green",
    "wrong_answer": "red",
    "decline": "blue",
    "failed": "magenta",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", str(text)), style)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        shown.add_column(safe(column), overflow="fold")
    for row in rows:
        shown.add_row(
            *(cell if isinstance(cell, Text) else safe("" if cell is None else cell) for cell in row)
        )
    return shown


def print_stage(name: str, entry: dict[str, Any]) -> None:
    dropped = ", ".join(f"{count} {reason}" for reason, count in entry["dropped"].items())
    if entry.get("reused"):
        line = Text.assemble((f"{name:9}", "bold"), ("up to date", "dim"))
    else:
        note = f"; dropped {dropped}" if dropped else ""
        line = Text.assemble(
            (f"{name:9}", "bold"), safe(entry["summary"] + note), (f"  {entry['seconds']:.1f} s", "dim")
        )
    console.print(line, soft_wrap=True)


def coloured(text: str, spans: Sequence[Row]) -> Text:
    shown, at = Text(), 0
    for span in (span for span in spans if span["label"] in MARKS):
        shown.append(safe(text[at : span["start"]]))
        shown.append(
            safe(f"{MARKS[span['label']]} {text[span['start'] : span['end']]}", COLOURS[span["label"]])
        )
        for word in span.get("wrong_words", ()):
            shown.stylize(
                "bold underline",
                len(shown) - span["end"] + word["start"],
                len(shown) - span["end"] + word["end"],
            )
        at = span["end"]
    return shown.append(safe(text[at:]))


def legend(used: Container[str]) -> Text:
    return Text("  ").join(
        Text(f"{mark} {label}", COLOURS[label]) for label, mark in MARKS.items() if label in used
    )


def print_pair(pair: Row) -> None:
    console.print(safe(pair["prompt"][-1]["content"], "bold"))
    for side in ("chosen", "rejected"):
        console.print(f"\n{side_title(pair, side)}", style="bold")
        console.print(coloured(pair[side][0]["content"], pair[f"{side}_spans"]))
    used = {span["label"] for span in pair["chosen_spans"] + pair["rejected_spans"]}
    console.print(Text.assemble(f"\nSoft label {pair['preference']:.2f}    ", legend(used)))


def print_evaluation(result: dict[str, Any]) -> None:
    from ..reports.evaluation import HEADER, preamble, sections, table_rows

    console.print(safe("\n" + "\n".join(preamble(result))), soft_wrap=True)
    for title, part in sections(result).items():
        if part["topics"]:
            console.print(f"\n{title}", style="bold")
            console.print(table(HEADER, table_rows(part)))
        for finding in part["findings"]:
            console.print(finding)

"""`pairs` and `lists` → the files that other trainers read."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from ...reports.card import dataset_card
from ...reports.provenance import public_settings
from ...schemas.errors import InputError
from ...schemas.settings import as_sections
from ...schemas.tables import BAD, GOOD, Row
from ...store.files import atomic, copy_file, read_json, write_json, write_text
from ...store.keys import file_digest
from ...store.lineage import lineage
from ...store.run import Run
from .correct import write_sheet

_MANIFEST = ".factloom-export.json"
_NEEDED = {"hub": {"pairs": "pair", "lists": "rank"}, "review": {"annotations": "annotate"}}
_SIDES = ("chosen", "rejected")
_SPEAKERS = {"user": "human", "assistant": "gpt", "tool": "observation"}


def export(run: Run, name: str, out: Path) -> list[Path]:
    if name not in FORMATS:
        raise InputError(f"There is no format {name!r}. The formats are: {', '.join(FORMATS)}.")
    for table, stage in _NEEDED.get(name, {"pairs": "pair"}).items():
        if not ((entry := run.made(stage)) and run.holds(entry["inputs"])):
            raise InputError(f"There are no {table} yet. Missing stage: factloom {stage} {run.path}")
    if name != "review" and not run.count("pairs"):
        raise InputError(f"The run has no pairs. For the reasons: factloom inspect {run.path} dropped")
    earlier = read_json(out / _MANIFEST) if (out / _MANIFEST).exists() else {}
    if earlier.get("format") != name and (out.is_file() or any(out.glob("*"))):
        raise InputError(f"{out} exists and is not an export in this format. Choose a new or empty folder.")
    with TemporaryDirectory() as scratch:
        FORMATS[name](run, Path(scratch))
        files = {out / file.relative_to(scratch): file for file in Path(scratch).rglob("*") if file.is_file()}
        replaced = {target: file_digest(target) for target in files if target.exists()}
        for target, digest in replaced.items():
            if digest not in (*earlier.get("digests", []), file_digest(files[target])):
                raise InputError(
                    f"{target} is not as factloom wrote it. Move it away, or choose a new folder."
                )
        # Both versions, so that an export which stops half way can be made again.
        write_json(
            out / _MANIFEST,
            {"format": name, "digests": [*replaced.values(), *map(file_digest, files.values())]},
        )
        for target, file in files.items():
            copy_file(file, target)
    return sorted(files)


def _trl(run: Run, out: Path) -> None:
    _write_lines(run, out, run.rows("pairs", ["prompt", *_SIDES, "id"]))


def _kto(run: Run, out: Path) -> None:
    sides = {side: {row[f"{side}_id"] for row in run.rows("pairs", [f"{side}_id"])} for side in _SIDES}
    # A response that won one pair and lost another is neither desirable nor undesirable.
    unwritten = sides["chosen"] ^ sides["rejected"]

    def rows() -> Iterator[Row]:
        for pair in run.rows("pairs"):
            for side in _SIDES:
                if pair[f"{side}_id"] in unwritten:
                    unwritten.remove(pair[f"{side}_id"])
                    yield {
                        "prompt": pair["prompt"],
                        "completion": pair[side],
                        "label": side == "chosen",
                        "id": pair["id"],
                    }

    _write_lines(run, out, rows())


def _llama_factory(run: Run, out: Path) -> None:
    def row(pair: Row) -> Row:
        system = [turn["content"] for turn in pair["prompt"] if turn["role"] == "system"]
        return {
            "conversations": _alternating(pair["prompt"]),
            **{side: {"from": "gpt", "value": pair[side][0]["content"]} for side in _SIDES},
            "system": "\n\n".join(system),
            "id": pair["id"],
        }

    _write_lines(run, out, map(row, run.rows("pairs")))
    columns = {"messages": "conversations", "chosen": "chosen", "rejected": "rejected", "system": "system"}
    entry = {"file_name": "train.jsonl", "formatting": "sharegpt", "ranking": True, "columns": columns}
    write_json(out / "dataset_info.json", {"factloom": entry})


def _alternating(prompt: list[Row]) -> list[Row]:
    """LLaMA-Factory skips a chat whose turns do not alternate, so it is refused here."""
    turns = [
        {"from": _SPEAKERS[turn["role"]], "value": turn["content"]}
        for turn in prompt
        if turn["role"] != "system"
    ]
    if any((turn["from"] == "gpt") != place % 2 for place, turn in enumerate(turns)):
        raise InputError("llama-factory needs turns that alternate, and a chat here has others. Use trl.")
    return turns


def _mask_dpo(run: Run, out: Path) -> None:
    def row(pair: Row) -> Row:
        items = {
            f"{side}_item": _item(pair[side][0]["content"], pair[f"{side}_spans"], side) for side in _SIDES
        }
        return {name: pair[name] for name in ("prompt", *_SIDES, "id")} | items

    _write_lines(run, out, map(row, run.rows("pairs")))


def _item(text: str, spans: list[Row], side: str) -> Row:
    """The sentences join to the exact response, since the authors' code tokenises them one by one."""
    if not spans:
        raise InputError("mask-dpo needs sentence labels, and these pairs come from scores alone. Use trl.")
    ends = [span["end"] for span in spans[:-1]] + [len(text)]
    # The format has no third type, so an unjudged sentence takes the one that its side leaves out of the loss.
    bad = {*BAD, "failed", "context"} - {*GOOD} if side == "chosen" else BAD
    return {
        "sents": [text[start:end] for start, end in zip([0, *ends], ends, strict=False)],
        "type": ["hallucination" if span["label"] in bad else "no_hallucination" for span in spans],
    }


def _hub(run: Run, out: Path) -> None:
    for table in ("pairs", "lists"):
        copy_file(run.file(table), out / table / "train.parquet")
    stages = lineage(run.record()["stages"], run.digests(["pairs", "lists"]))
    write_json(out / "config.json", as_sections(public_settings(stages.values())))
    write_text(out / "README.md", dataset_card(run))


def _write_lines(run: Run, out: Path, rows: Iterable[Row]) -> None:
    if all(row["id"] is None for row in run.rows("pairs", ["id"])):
        rows = ({name: value for name, value in row.items() if name != "id"} for row in rows)
    with atomic(out / "train.jsonl") as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


FORMATS: dict[str, Callable[[Run, Path], None]] = {
    "trl": _trl,
    "kto": _kto,
    "llama-factory": _llama_factory,
    "mask-dpo": _mask_dpo,
    "hub": _hub,
    "review": write_sheet,
}

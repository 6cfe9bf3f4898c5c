"""The cards of an exported dataset and of a trained model."""

import json
from pathlib import Path

from ..store import models
from ..store.files import read_json, write_text
from ..store.keys import key
from ..store.run import Run
from . import evaluation
from .markdown import block, code, table
from .provenance import annotator_name, changed_settings, data_facts, short_name

_CARD = """\
---
task_categories: [text-generation]
tags: [factloom, dpo, preference, factuality]
configs:
- config_name: pairs
  default: true
  data_files: pairs/train.parquet
- config_name: lists
  data_files: lists/train.parquet
---

# Factuality preferences

Made with factloom. `config.json` holds the settings that made these rows.

{facts}

`pairs` is in TRL's conversational preference form. `preference` estimates the probability that `chosen` is
the better response, and `chosen_spans` and `rejected_spans` give each sentence's character offsets and label.
`chosen_source` says whether that side was sampled, given, or written by factloom.
`lists` holds the responses to each question, best first, with `scores`, `ranks` and `spans`.

Sentence labels are model-labelled, and some are wrong. The responses contain false statements by design.
The questions keep the licence of their source.
"""


def dataset_card(run: Run) -> str:
    facts = {"Pairs": run.count("pairs"), "Lists": run.count("lists")} | data_facts(run)
    return _CARD.format(facts=table(["", ""], ([name, code(value)] for name, value in facts.items())))


def write_model_card(folder: Path) -> None:
    """From the model's own record, and its evaluation if it has one. A card that its owner has edited is left alone."""
    file, record = folder / "model" / "README.md", models.record(folder)
    if not record.get("settings") or file.exists() and not _is_unedited(file.read_text("utf-8")):
        return
    base, stages = record["settings"]["model"], record["stages"]
    on_hub = [] if Path(base).is_absolute() else [f"base_model: {json.dumps(base)}"]
    facts = {"Base model": short_name(base), "Objective": record["settings"]["train.objective"]}
    if (folder / models.PLAN).exists():
        facts["Method"] = read_json(folder / models.PLAN)["method"]
    if stages.get("annotate", {}).get("identities", {}).get("judged_by"):
        facts["Labelled by"] = annotator_name(stages["annotate"])
    facts["Settings"] = changed_settings([*stages.values(), record])
    parts = [
        "\n".join(
            [
                "---",
                "library_name: transformers",
                "pipeline_tag: text-generation",
                *on_hub,
                "tags: [factloom]",
                "---",
            ]
        ),
        "# A model trained to make fewer things up",
        "factloom trained it on preferences among answers that a model labelled. Some of those labels are wrong, and "
        "it can still state falsehoods. The base model's licence applies.",
        table(["", ""], ([name, code(value)] for name, value in facts.items())),
        "## Evaluation",
    ]
    if (folder / "evaluation.json").exists():
        result = read_json(folder / "evaluation.json")
        parts.append(block("\n".join(evaluation.preamble(result))))
        for title, part in evaluation.sections(result).items():
            parts += [
                f"### {title}",
                table(evaluation.HEADER, evaluation.table_rows(part)),
                *part["findings"],
            ]
    else:
        parts.append("It has not been evaluated.")
    text = "\n\n".join(parts) + "\n\n"
    write_text(file, text + _seal(text))


def _seal(text: str) -> str:
    return f"<!-- {key(text)[:12]} -->\n"


def _is_unedited(card: str) -> bool:
    text = card.rpartition("<!-- ")[0]
    return card == text + _seal(text)

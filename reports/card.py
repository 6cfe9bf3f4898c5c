"""The card of an exported dataset."""

from ..schemas.tables import Row
from ..store.run import Run
from .markdown import code, table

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

Made with factloom. `config.json` holds all the settings.

{facts}

`pairs` is in TRL's conversational preference form. `preference` estimates the probability that `chosen` is
the better response, and `chosen_spans` and `rejected_spans` give each sentence's character offsets and label.
`lists` holds the responses to each question, best first, with `scores`, `ranks` and `spans`.

Sentence labels are model-labelled, and some are wrong. The responses contain false statements by design.
The questions keep the licence of their source.
"""


def dataset_card(run: Run, settings: Row) -> str:
    sources = {row["source"] for row in run.rows("responses", ["source"])}
    origins = {
        "policy": f"sampled from {settings['model']}",
        "input": "given in the input",
        "search": "by dual-reward search (off-policy)",
    }
    facts = {
        "Pairs": run.count("pairs"),
        "Lists": run.count("lists"),
        "Responses": ", ".join(origins[source] for source in sorted(sources)),
        "Annotator": settings["annotate"]["annotator"] if run.count("annotations") else "none",
        "Score": ", ".join(sorted({row["method"] for row in run.rows("scores", ["method"])})),
        "Soft label": settings["pair"]["soft_label"],
    }
    return _CARD.format(facts=table(["", ""], ([name, code(value)] for name, value in facts.items())))

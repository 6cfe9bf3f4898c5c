"""The card of an exported dataset."""

from ..store.run import Run
from .markdown import code, table
from .provenance import data_facts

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

"""Fit the heads that recognise a decline: python benchmarks/fit_declines.py DATA"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

import torch
from halves import trained_rows
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

from factloom.annotators.answers.decline_head import DeclineModel
from factloom.annotators.answers.declines import ENCODERS, head_file
from factloom.text.sentences import split_sentences

_SOURCES = (
    "[the |the |this |the provided |the given |the above |the retrieved |your |our ]"
    "[passage|passage|passages|text|context|document|documents|article|information|source|excerpt|material|manual|"
    "knowledge base|search results|paragraph|notes]"
)
_APOLOGIES = "[||||||||Unfortunately, |I'm sorry, but |Sorry, |I apologize, but |I'm afraid |Hmm, |Based on {S}, |Answer: ]"
_ROUNDS, _EPOCHS = 110, 12


def examples(data: Path, english: bool) -> Iterator[tuple[str, bool]]:
    chance, asked = Random(0), [row for row in trained_rows(data, "rag") if row["answers"]]
    texts = [row["reference"] for name in ("articles", "asqa") for row in trained_rows(data, name)]
    facts = [
        text[start:end] for text in texts for start, end in split_sentences(text) if 20 < end - start < 220
    ]
    denials = [fact for fact in facts if re.search(r"\b(?:not|no|never|cannot|unable|without)\b", fact)]
    chinese = [own + "。" for row in trained_rows(data, "chinese") for own in row["reference"].split("。")]

    def filled(template: str) -> str:
        row = chance.choice(asked)
        question = row["question"].strip()
        what = chance.choice(
            [question.rstrip("?"), f"the [name|date|number|cost|location|cause] of {row['topic']}"]
        )
        slots = {
            "S": _SOURCES,
            "W": what[0].lower() + what[1:],
            "Q": question,
            "T": row["topic"],
            "A": row["answers"][0],
        }
        slots |= {
            "F": chance.choice(facts if english or chance.random() < 0.8 else chinese),
            "N": chance.choice(denials),
        }
        text = re.sub(r"\{(.)\}", lambda match: slots[match[1]], template)
        while choice := re.search(r"\[([^][]*)\]", text):
            text = text[: choice.start()] + chance.choice(choice[1].split("|")) + text[choice.end() :]
        return text[:1].upper() + text[1:]

    for line in (Path(__file__).parent / "fitting" / "declines.txt").read_text("utf-8").splitlines():
        if line[0] != "#" and (line.isascii() or not english):
            apology = _APOLOGIES * (line[0] == "+" and line.isascii())
            yield from ((filled(apology + line[2:]), line[0] == "+") for _ in range(_ROUNDS))


def fit(name: str, data: Path) -> None:
    torch.manual_seed(0)
    model, chance = DeclineModel(ENCODERS[name], None), Random(0)
    texts, labels = zip(*examples(data, name == "english"), strict=True)
    order = chance.sample(range(len(texts)), len(texts))
    batches = [
        (
            states[first : first + 32],
            mask[first : first + 32],
            [float(labels[order[n]]) for n in batch[first : first + 32]],
        )
        for batch, states, mask in model.states([texts[n] for n in order])
        for first in range(0, len(batch), 32)
    ]
    optimizer = torch.optim.AdamW(model.head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, _EPOCHS * len(batches))
    for _ in range(_EPOCHS):
        for states, mask, wanted in chance.sample(batches, len(batches)):
            logits = model.head(torch.dropout(states, 0.3, True), mask)
            binary_cross_entropy_with_logits(logits, logits.new_tensor(wanted) * 0.98 + 0.01).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    save_file({key: value.half() for key, value in model.head.state_dict().items()}, head_file(name))


if __name__ == "__main__":
    for language in ENCODERS:
        fit(language, Path(sys.argv[1]))

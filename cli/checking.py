"""The `check` command."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ..schemas.errors import FactloomError
from ..schemas.settings import load_config
from ..tasks.tools.check import Checker
from .output import coloured, console, legend, safe


def run_check(
    source: str, file: Path | None, settings: list[str], as_json: bool, fail_under: float | None
) -> None:
    checks = Checker(load_config(None, file, settings)).file(source)
    if as_json:
        print(json.dumps(checks.as_json(), indent=2))
    else:
        for number, own in enumerate(checks, 1):
            console.print(
                safe(f"{own.id or number}. {own.heading}", "bold"), safe(own.question, "dim"), soft_wrap=True
            )
            console.print(coloured(own.response, list(map(asdict, own.sentences))), soft_wrap=True)
            for sentence in own.sentences:
                words = [own.response[word["start"] : word["end"]] for word in sentence.wrong_words]
                for line in filter(None, [words and f"Wrong: {'; '.join(words)}", sentence.note]):
                    console.print(safe(f"  {line}", "dim"), soft_wrap=True)
            console.print()
        labels = Counter(sentence.label for own in checks for sentence in own.sentences)
        console.print(f"Mean score {checks.score:.2f} over {len(checks)} responses.  ", legend(labels))
    if fail_under is not None and not checks.score >= fail_under:
        raise FactloomError(f"The mean score, {checks.score:.3f}, is under {fail_under:g}.")

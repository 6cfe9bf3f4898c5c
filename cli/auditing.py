"""The `audit` and `tune` commands."""

import json
from pathlib import Path
from typing import Any

from ..reports.agreement import TITLES
from ..schemas.settings import load_config
from ..tasks.tools.audit import audit
from .output import COLOURS, console, safe, table


def run_audit(source: str, file: Path | None, settings: list[str], fit: Path | None, as_json: bool) -> None:
    result = audit(source, load_config(None, file, settings), fit)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    console.print(
        f"{result['annotator']} on {result['sentences']} sentences from {result['topics']} topics, of which "
        f"people marked {result['hallucinated']}. {result['sentences_per_second']:.1f} sentences a second."
    )
    if result["failed"]:
        console.print(
            f"It gave no verdict on {result['failed']}; the figures leave those out.", style="yellow"
        )
    sides = {"Value (95% interval)": result} | (
        {"Calibrated, on unseen topics": result["calibrated"]} if fit else {}
    )
    rows = ([title, *(_figure(side, name) for side in sides.values())] for name, title in TITLES.items())
    console.print("", table(["", *sides], rows))
    if result["mistakes"]:
        console.print("\nIts worst mistakes", style="bold")
    for mistake in result["mistakes"]:
        verdict = safe(mistake["label"], COLOURS[mistake["label"]])
        console.print(f"\n{mistake['row']}: {mistake['people']} for people, but judged", verdict)
        console.print(safe(f"  {mistake['sentence']}"))
        for passage in mistake["evidence"]:
            console.print(safe(f"  > {passage}", "dim"))
    if fit:
        console.print(safe(f"\nTo use the calibration: --set annotate.calibration={fit}"), soft_wrap=True)


def run_tuning(source: str, file: Path | None, settings: list[str], out: Path, as_json: bool) -> None:
    from ..runtime.folder import config_for
    from ..store.run import Run
    from ..tasks.tools.tune import tune

    config = (
        config_for(Run(source), file, settings) if Run(source).exists() else load_config(None, file, settings)
    )
    result = tune(source, config, out)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    console.print(
        f"Fitted on {result['fitted']} sentences, and measured on {result['held_out']} of other topics."
    )
    if result["left_out"]:
        console.print(f"{result['left_out']} were left out: not English, too long, or a bare no.")
    titles = {"auroc": "AUROC", "log_loss": "Log loss"}
    rows = (
        [title, *(f"{result[side][name]:.3f}" for side in ("before", "after"))]
        for name, title in titles.items()
    )
    console.print(table(["", "Before", "After"], rows))
    kept = f"It is better there. To use it: --set annotate.tuned={out}"
    console.print(
        safe(kept if result["file"] else "It is no better there, so nothing was saved."), soft_wrap=True
    )


def _figure(result: dict[str, Any], name: str) -> str:
    if result[name] is None:
        return "–"
    bounds = result["intervals"][name]
    return f"{result[name]:.3f}" + (" ({:.3f} to {:.3f})".format(*bounds) if bounds else "")

"""The commands that run stages."""

import shlex
from pathlib import Path

from ..flows.embedded import run_comparison, run_explanation, run_pipeline, run_stage
from ..runtime import chain, commands
from ..runtime.checks import located
from ..runtime.folder import config_for, reading
from ..runtime.graph import stages_until
from ..store import models
from ..store.files import read_json
from ..store.run import Entry, Run
from .output import console, print_evaluation, print_pair, print_stage, safe, table

_DEMO = Path(__file__).parent / "data"


def run_all(source: str, out: Path, config: Path | None, settings: list[str], until: str | None) -> None:
    run = Run(out)
    chain.listeners[:] = [_print_own_stage]
    run_pipeline(source, run, config, settings, until)
    if until in (None, "evaluate", "report"):
        print_evaluation(read_json(run.path / "evaluation.json"))
        console.print(safe(f"\nThe trained model is in {out / 'model'}"), soft_wrap=True)


def preview_run(source: str, out: Path, file: Path | None, settings: list[str], until: str | None) -> None:
    from ..runtime.preview import preview

    with reading(Run(out, source=located(source))) as run:
        config = config_for(run, file, settings)
        forecasts = list(preview(run, config, stages_until(until, config)))
    console.print("The input and the config are in order. Nothing was changed.\n")
    console.print(
        table(["Stage", "Work", "Time"], ([name, work, _about(time)] for name, work, time in forecasts))
    )
    if "train" in {forecast.stage for forecast in forecasts}:
        from ..training.plan import plan_training

        console.print(f"\nThe model fits. It has {plan_training(config)}.")
    timed = [forecast.seconds for forecast in forecasts if forecast.seconds is not None]
    if sum(timed):
        untimed = "" if len(timed) == len(forecasts) else ", and the stages that have not run before"
        console.print(f"\nIn all {_about(sum(timed)) or 'a moment'}{untimed}.")


def _about(seconds: float | None) -> str:
    if seconds is None or seconds < 1:
        return ""
    value, unit = (
        (seconds, "s") if seconds < 90 else (seconds / 60, "min") if seconds < 9000 else (seconds / 3600, "h")
    )
    return f"about {value:.0f} {unit}"


def compare_variants(folder: Path, variants: list[str], seeds: int, settings: list[str]) -> None:
    from ..reports import comparison

    run = Run(folder)

    def print_trial(own: Run, name: str, entry: Entry) -> None:
        if own.path.parent.name == "comparison" and name in ("train", "evaluate"):
            print_stage(name, entry)

    chain.listeners[:] = [print_trial]
    run_comparison(run, variants, seeds, settings)
    result = read_json(run.path / "comparison.json")
    header, rows = comparison.table(result)
    console.print()
    # Turned on its side, since a terminal is too narrow for all the metrics.
    names, *metrics = zip(header, *rows, strict=True)
    console.print(table(names, metrics))
    for line in (comparison.caption(result), *result["findings"], f"The plot is {folder / 'comparison.svg'}"):
        console.print(safe(line), soft_wrap=True)


def explain_inputs(source: str, out: Path, file: Path | None, settings: list[str]) -> None:
    from ..reports import rationales

    run = Run(out)
    run_explanation(source, run, file, settings)
    result = read_json(run.path / "rationales.json")
    console.print(
        safe(f"{result['inputs']} inputs, {result['computed']} rows newly computed, in {out / 'rationales'}"),
        soft_wrap=True,
    )
    console.print(table(rationales.HEADER, rationales.table_rows(result)))


def run_one(name: str, folder: Path, settings: list[str]) -> None:
    run = Run(folder)
    chain.listeners[:] = [_print_own_stage]
    run_stage(name, run, settings)
    if name == "evaluate":
        print_evaluation(read_json(run.path / "evaluation.json"))


def run_demo(out: Path, settings: list[str]) -> None:
    console.print(
        "A 135M model answers questions from the pages of an invented help centre. It is then trained to give the "
        "answer, or to say that the page lacks it, and is tested on pages that it has not seen. A few minutes on "
        "two cores, after a download of 750 MB.\n"
    )
    run = Run(out)
    chain.listeners[:] = [_print_own_stage]
    run_pipeline(str(_DEMO / "demo.jsonl"), run, _DEMO / "demo.toml", settings, None)
    console.rule("One of the pairs")
    print_pair(max(run.rows("pairs"), key=lambda pair: pair["chosen_score"] - pair["rejected_score"]))
    console.rule("What training changed")
    print_evaluation(read_json(run.path / "evaluation.json"))
    console.rule("What to type next")
    folder = shlex.quote(str(out))
    for command, purpose in (
        (f"factloom inspect {folder}", "look inside this run"),
        (f"factloom inspect {folder} --question 'rye loaf bake'", "one question's answers and evidence"),
        (f"factloom train {folder} --set train.objective=dpo", "train another way, on the same rows"),
        (f"factloom evaluate {folder}", "and see what that changed"),
        ("factloom run DOCUMENTS --out runs/docs --set model=NAME", "a folder of your own documents"),
        ("factloom run questions.jsonl --out runs/mine --set model=NAME", "your own questions and model"),
    ):
        console.print(safe(command, "bold"), safe(f"  # {purpose}", "dim"), soft_wrap=True)
    console.print(
        'Each line of questions.jsonl is {"question": "…", "context": ["…"]}, or a chat in {"messages": […]}.'
    )


def export_run(folder: Path, name: str, out: Path) -> None:
    from ..tasks.tools.export import export

    with reading(Run(folder)) as run:
        for file in export(run, name.lower().replace("_", "-"), out):
            console.print(safe(f"Wrote {file}"), soft_wrap=True)


def correct_run(folder: Path, source: str) -> None:
    chain.listeners[:] = [_print_own_stage]
    given, total = commands.correct(chain.Chain(), Run(folder), source)
    console.print(f"Took {given} corrections; the run has {total}.")
    if models.current(Run(folder)):
        console.print(safe(f"To train on them: factloom train {shlex.quote(str(folder))}"), soft_wrap=True)


def push_run(folder: Path, model: str | None, dataset: str | None, public: bool) -> None:
    from ..tasks.tools.push import push

    with reading(Run(folder)) as run:
        for address in push(run, model, dataset, public):
            console.print(safe(f"Pushed {address}"), soft_wrap=True)


def prune_models(folder: Path) -> None:
    run = Run(folder)
    run.record()
    with run.locked():
        deleted, kept = models.prune(run)
    console.print(f"Deleted {deleted} earlier models.")
    for path, file in kept.items():
        console.print(
            safe(f"Kept {path}: factloom did not write {'it' if file == path else file.name}."),
            soft_wrap=True,
        )


def _print_own_stage(run: Run, name: str, entry: Entry) -> None:
    if run.path == run.root:
        print_stage(name, entry)

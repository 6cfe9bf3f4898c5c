"""The commands that run stages."""

import shlex
import shutil
from pathlib import Path

from ..flows import execute
from ..flows.embedded import run_pipeline, run_stage
from ..flows.prepare import config_for
from ..store import models
from ..store.files import read_json
from ..store.run import Run
from ..tasks.export import export
from .output import console, print_evaluation, print_pair, print_stage, safe

_DEMO = Path(__file__).parent / "data"


def run_all(source: str, out: Path, config: Path | None, settings: list[str], until: str | None) -> None:
    run = Run(out)
    execute.listeners[:] = [print_stage]
    run_pipeline(source, run, config, settings, until)
    if until in (None, "evaluate"):
        print_evaluation(read_json(run.path / "evaluation.json"))
        console.print(safe(f"\nThe trained model is in {out / 'model'}"), soft_wrap=True)


def run_one(name: str, folder: Path, settings: list[str]) -> None:
    run = Run(folder)
    execute.listeners[:] = [print_stage]
    run_stage(name, run, settings)
    if name == "evaluate":
        print_evaluation(read_json(run.path / "evaluation.json"))


def run_demo(out: Path, settings: list[str]) -> None:
    console.print(
        "A 135M model answers questions on topics that it half knows, each sentence is checked against a short "
        "reference, and the model is trained on its own best and worst answers. About five minutes on two cores, "
        "after a download of 750 MB.\n"
    )
    run = Run(out)
    execute.listeners[:] = [print_stage]
    run_pipeline(str(_DEMO / "demo.jsonl"), run, _DEMO / "demo.toml", settings, None)
    console.rule("One of the pairs")
    print_pair(max(run.rows("pairs"), key=lambda pair: pair["chosen_score"] - pair["rejected_score"]))
    console.rule("What training changed")
    print_evaluation(read_json(run.path / "evaluation.json"))
    console.rule("What to type next")
    folder = shlex.quote(str(out))
    for command, purpose in (
        (f"factloom inspect {folder}", "look inside this run"),
        (f"factloom train {folder} --set train.objective=dpo", "train another way, on the same rows"),
        (f"factloom evaluate {folder}", "and see what that changed"),
        ("factloom run questions.jsonl --out runs/mine --set model=NAME", "your own questions and model"),
    ):
        console.print(safe(command, "bold"), safe(f"  # {purpose}", "dim"), soft_wrap=True)
    console.print('Each line of questions.jsonl is {"topic": "…", "question": "…", "reference": "…"}.')


def export_run(folder: Path, name: str, out: Path) -> None:
    run = Run(folder)
    run.record()
    for file in export(run, config_for(run), name.lower().replace("_", "-"), out):
        console.print(safe(f"Wrote {file}"), soft_wrap=True)


def prune_models(folder: Path) -> None:
    run = Run(folder)
    run.record()
    with run.locked():
        earlier = models.earlier(run)
        for path in earlier:
            shutil.rmtree(path)
    console.print(f"Deleted {len(earlier)} earlier models.")

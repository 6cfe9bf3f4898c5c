"""The `factloom` command. Each command imports what it needs, so that the light ones start at once."""

import atexit
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..runtime.graph import STAGES
from ..runtime.signals import Termination
from ..schemas.errors import FactloomError

app = typer.Typer(
    help="Turn a model's own answers into factuality preference data, and train it to make fewer things up.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")]
Until = Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as sample.n=8.")
]


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder.")] = Path("factloom-demo"),
    settings: Settings = None,
) -> None:
    """Run the whole pipeline on a bundled example. Needs no GPU, key or server."""
    from .running import run_demo

    run_demo(out, settings or [])


@app.command()
def run(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT", help="Questions, chats or documents: a file, a folder or a hub dataset."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder.")],
    config: ConfigFile = None,
    settings: Settings = None,
    until: Until = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be computed.")] = False,
) -> None:
    """Go from questions to a trained model, computing only what is new."""
    from .running import preview_run, run_all

    (preview_run if dry_run else run_all)(source, out, config, settings or [], until)


def _stage_command(name: str) -> Callable[..., None]:
    def command(folder: RunFolder, settings: Settings = None) -> None:
        from .running import run_one

        run_one(name, folder, settings or [])

    return command


for _stage in STAGES.values():
    app.command(_stage.name, help=_stage.purpose)(_stage_command(_stage.name))


@app.command()
def compare(
    folder: RunFolder,
    variants: Annotated[
        list[str], typer.Argument(metavar="VARIANT...", help='An objective, or "NAME: KEY=VALUE KEY=VALUE".')
    ],
    seeds: Annotated[int, typer.Option(min=1, help="Trainings for each variant.")] = 1,
    settings: Settings = None,
) -> None:
    """Train several ways on one run's rows, and compare them in one table and plot."""
    from .running import compare_variants

    compare_variants(folder, variants, seeds, settings or [])


@app.command()
def explain(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A file with the prompt's columns.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder.")],
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Write an answer and its rationale for each input, by dual-reward decoding."""
    from .running import explain_inputs

    explain_inputs(source, out, config, settings or [])


@app.command()
def inspect(
    folder: RunFolder,
    table: Annotated[str | None, typer.Argument(metavar="[TABLE]", help="A table to show.")] = None,
    sql: Annotated[str | None, typer.Option(metavar="QUERY", help="DuckDB SQL over all the tables.")] = None,
    question: Annotated[str | None, typer.Option(help="One question's trail, by id, topic or text.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="The most rows. Unset: 20, or all as JSON.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show a run at a glance, a table, a query, or one question's trail."""
    from . import inspecting

    inspecting.inspect(folder, table, sql, question, limit, as_json)


@app.command()
def serve(
    source: Annotated[str | None, typer.Argument(metavar="[INPUT]", help="Fills in the form.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="RUN", help="The run folder, for all forms.")] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    until: Until = None,
    cron: Annotated[
        str | None, typer.Option(help='Run the pipeline on a schedule, such as "0 2 * * *".')
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="Of the schedule. Unset: UTC.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of the UI, on 127.0.0.1.")] = 4200,
    api_url: Annotated[
        str | None, typer.Option(envvar="PREFECT_API_URL", help="Attach to this Prefect server instead.")
    ] = None,
) -> None:
    """Start Prefect's server and UI, with a deployment for the pipeline and for each stage."""
    from .serving import run_server

    run_server(
        source,
        out,
        config,
        settings or [],
        until=until,
        cron=cron,
        timezone=timezone,
        port=port,
        api_url=api_url,
    )


@app.command()
def audit(
    source: Annotated[str, typer.Argument(metavar="LABELLED", help="Responses with hallucinated_spans.")],
    config: ConfigFile = None,
    settings: Settings = None,
    fit: Annotated[Path | None, typer.Option(metavar="FILE", help="Fit a calibration and save it.")] = None,
    as_json: Json = False,
) -> None:
    """Measure an annotator against people's labels."""
    from .auditing import run_audit

    run_audit(source, config, settings or [], fit, as_json)


@app.command()
def check(
    source: Annotated[str, typer.Argument(metavar="FILE", help="Responses, with a context or a reference.")],
    config: ConfigFile = None,
    settings: Settings = None,
    as_json: Json = False,
    fail_under: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Exit with 1 if the mean score is lower.")
    ] = None,
) -> None:
    """Judge given responses and mark their wrong words. Needs no run folder."""
    from .checking import run_check

    run_check(source, config, settings or [], as_json, fail_under)


@app.command()
def correct(
    folder: RunFolder,
    source: Annotated[str, typer.Argument(metavar="FILE", help="What the report saved, or a spreadsheet.")],
) -> None:
    """Overrule the annotator with your own verdicts, and redo the data that depends on them."""
    from .running import correct_run

    correct_run(folder, source)


@app.command()
def tune(
    source: Annotated[
        str, typer.Argument(metavar="RUN|LABELLED", help="A corrected run, or a labelled file.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="For the tuned checker.")] = Path(
        "checker.safetensors"
    ),
    config: ConfigFile = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Tune the checker on your labels. It is kept only if it is better on a held-out part."""
    from .auditing import run_tuning

    run_tuning(source, config, settings or [], out, as_json)


@app.command()
def push(
    folder: RunFolder,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model's repository.")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="That of the pairs and lists.")] = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone see them.")] = False,
) -> None:
    """Put the model or the datasets on the Hugging Face hub, in private."""
    from .running import push_run

    push_run(folder, model, dataset, public)


@app.command()
def export(
    folder: RunFolder,
    name: Annotated[str, typer.Option("--format", help="trl, kto, llama-factory, mask-dpo, hub or review.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write a run's pairs for another trainer, or its sentences as a spreadsheet to correct."""
    from .running import export_run

    export_run(folder, name, out)


@app.command()
def prune(folder: RunFolder) -> None:
    """Delete every model of a run but the current one, with their evaluations and checkpoints."""
    from .running import prune_models

    prune_models(folder)


def main() -> None:
    code, termination = 1, Termination()

    @atexit.register  # Before the libraries register theirs, so that it runs after them.
    def leave() -> None:
        """Without freeing torch's and Prefect's objects one by one, which takes Python seconds."""
        with suppress(OSError):
            sys.stdout.flush()
        termination.pass_on()
        os._exit(code)

    # Of our own, since Prefect takes over the root logger.
    logging.getLogger("factloom").addHandler(logging.StreamHandler())
    logging.getLogger("factloom").propagate = False
    code = run_command(sys.argv[1:])


def run_command(arguments: list[str]) -> int:
    """The exit code."""
    sys.stdout.reconfigure(errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
    for name, value in {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error"}.items():
        os.environ.setdefault(name, value)
    try:
        app(arguments, prog_name="factloom")
    except SystemExit as stopped:
        return int(stopped.code or 0)
    except (FactloomError, OSError) as error:
        from .output import errors, safe

        kept = "\nFinished work is kept; run the same command to go on." if isinstance(error, OSError) else ""
        errors.print(safe(f"Error: {error}{kept}", "red"))
        return getattr(error, "exit_code", 1)
    return 0

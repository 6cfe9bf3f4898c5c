"""Migrate a run, and the runs that are nested in it."""

import re

from ...store.files import edit_json
from ...store.run import FORMAT_VERSION, Run
from ..status import made_from
from . import format_1
from .tables import rewrite_tables


def migrate(root: Run) -> None:
    """The caller holds the run's lock."""
    system = root.record()["config"].get("sample", {}).get("system")
    if root.record()["format"] == 1:
        format_1.migrate_results(root)
    folders = ("models", "evaluations", "rounds", "comparison")
    nested = [file for folder in folders for file in (root.path / folder).rglob("run.json")]
    older = [file for file in nested if re.search(rb'"format": [12],', file.read_bytes())]
    for run in (*(Run(file.parent, root.path) for file in older), root):
        if run.record()["format"] == 1:
            format_1.migrate(run, system)
        else:
            _from_format_2(run)


def _from_format_2(run: Run) -> None:
    entries = run.record()["stages"]
    renew = rewrite_tables(run, entries, None)
    names = ("evaluation.json", "comparison.json", "models/*/evaluation.json", "models/*/record.json")
    for file in (file for name in (*names, "evaluations/*/evaluation.json") for file in run.path.glob(name)):
        edit_json(file, renew)
    stages = {
        name: entry | made_from(entry["settings"], entry["inputs"], entry["identities"])
        for name, entry in renew(entries).items()
    }
    run.remember(format=FORMAT_VERSION, stages=stages)

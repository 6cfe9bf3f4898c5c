"""Follow a result's inputs back through the run's record."""

from collections.abc import Mapping

from .run import Entry

MADE = ("settings", "inputs", "identities", "digest")


def lineage(entries: Mapping[str, Entry], inputs: Mapping[str, str | None]) -> dict[str, Entry]:
    """What was recorded by each stage that these tables came from, directly or not."""
    wanted, found = set(inputs.items()), {}
    while writers := {
        name: entry
        for name, entry in entries.items()
        if name not in found and wanted & entry["outputs"].items()
    }:
        found |= {name: {part: entry[part] for part in MADE} for name, entry in writers.items()}
        wanted = {source for entry in writers.values() for source in entry["inputs"].items()}
    return {name: found[name] for name in entries if name in found}

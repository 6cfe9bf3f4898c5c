"""Our prompts, with the entries that a user's file replaces."""

import re
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.settings import read_toml
from ...schemas.tables import Message

_OURS = Path(__file__).with_name("prompts.toml")
_FIELD = re.compile(r"\{(reference|question|sentence|fragments|answer)\}")


def load_prompts(section: str, file: str | None) -> dict[str, Any]:
    ours = read_toml(_OURS)
    return (_replaced(ours, read_toml(Path(file)), f"{file}: ") if file else ours)[section]


def ask(template: str, **fields: str) -> Message:
    """Braces in a template's other text, or in a field's value, stay as they are."""
    return {"role": "user", "content": _FIELD.sub(lambda match: fields.get(match[1], ""), template)}


def _replaced(ours: dict[str, Any], theirs: dict[str, Any], where: str) -> dict[str, Any]:
    merged = dict(ours)
    for name, value in theirs.items():
        if name not in ours:
            raise InputError(f"{where}{name} is no entry of a prompts file. Expected: {', '.join(ours)}.")
        if type(value) is not type(ours[name]):
            raise InputError(f"{where}{name} must have the form that it has in {_OURS}.")
        is_section = isinstance(value, dict) and name != "labels"
        merged[name] = _replaced(ours[name], value, f"{where}{name}.") if is_section else value
    templates = [text for text in merged.values() if isinstance(text, str)]
    shown = ["".join(templates)] if merged.get("history") else templates
    if not all("{sentence}" in text for text in shown):
        raise InputError(f"{where.rstrip('.')} has a prompt without {{sentence}}.")
    return merged

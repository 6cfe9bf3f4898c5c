"""Our prompts, with the entries that a user's file replaces."""

import re
import runpy
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.settings import read_toml
from ...schemas.tables import Message

_OURS = Path(__file__).with_name("prompts.toml")
_FIELD = re.compile(r"\{(reference|question|sentence|fragments|answer)\}")


def load_prompts(section: str, file: str | None) -> dict[str, Any]:
    ours = read_toml(_OURS)
    read = _anah_authors if file and file.endswith(".py") else read_toml
    return (_replaced(ours, read(Path(file)), f"{file}: ") if file else ours)[section]


def _anah_authors(file: Path) -> dict[str, Any]:
    """Their anahv2_prompt.py, which has the wording that their model was trained on."""

    def turns(language: str) -> dict[str, Any]:
        return {
            "history": True,
            "fact": theirs["fact_check_prompt"]("{question}", "{sentence}", language),
            "evidence": theirs["reference_check_prompt"]("{question}", "{reference}", "{sentence}", language),
            "verdict": theirs["hallucination_check_prompt"](
                "{question}", "{fragments}", "{sentence}", language
            ),
        }

    try:
        theirs = runpy.run_path(str(file))
        return {"anah": {language: turns(language) for language in ("en", "zh")}}
    except (OSError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not the ANAH-v2 authors' anahv2_prompt.py: {error!r}.") from None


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

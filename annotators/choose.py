"""Pick the annotator that the config names."""

import sys
from pathlib import Path
from pkgutil import resolve_name

from ..schemas.config import Config
from ..schemas.errors import InputError
from .base import Annotator

_OURS = {
    "grounded": "grounded.annotator:Grounded",
    "judge": "llm.judge:Judge",
    "anah": "llm.anah:Anah",
    "anah-v2": "llm.anah:AnahV2",
    "atomic": "atomic.annotator:Atomic",
}


def open_annotator(config: Config, name: str | None = None) -> Annotator:
    name = name or config.annotate.annotator
    if name in _OURS:
        return resolve_name(f"{__package__}.{_OURS[name]}")(config)
    # Last, so that a file in the working folder cannot take the place of a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the annotator {name}: {error}. Its module must be installed, or in this folder."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Annotator)) or found.__abstractmethods__:
        raise InputError(
            f"{name} must be a subclass of factloom.annotators.Annotator that defines annotate()."
        )
    return found(config)

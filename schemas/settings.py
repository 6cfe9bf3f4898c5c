"""Build a config from a TOML file and KEY=VALUE settings."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from .config import Config
from .errors import InputError
from .secrets import is_secret
from .sections import RESOURCE

# KEY=VALUE, or a key with its value.
type Setting = str | tuple[str, Any]


def known_keys(section: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from known_keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def values_of(config: Config, *parts: str) -> dict[str, Any]:
    """By dotted key, the settings of these sections or keys that can change a result."""
    dumped, inside = config.model_dump(mode="json"), tuple(f"{part}." for part in parts)
    return {
        key: reduce(getitem, key.split("."), dumped)
        for key in _determining_keys()
        if key in parts or key.startswith(inside)
    }


def as_sections(values: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys in the form of a config file."""
    sections: dict[str, Any] = {}
    for key, value in values.items():
        *path, name = key.split(".")
        reduce(lambda section, part: section.setdefault(part, {}), path, sections)[name] = value
    return sections


@cache
def _determining_keys() -> list[str]:
    return [key for key, field in known_keys() if RESOURCE not in field.metadata]


def load_config(
    remembered: Mapping[str, Any] | None = None, file: Path | None = None, settings: Sequence[Setting] = ()
) -> Config:
    """A file replaces what a run remembered; settings go on top of either."""
    values = read_toml(file) if file else deepcopy(dict(remembered or {}))
    for setting in settings:
        _apply(values, setting)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem) for problem in error.errors())) from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[Setting]:
    """The settings of a config that is nested, has dotted keys, or both."""
    for name, value in values.items():
        if isinstance(value, Mapping) and prefix + name not in dict(known_keys()):
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value) if isinstance(value, Path) else value


def _apply(values: dict[str, Any], setting: Setting) -> None:
    key, equals, text = (
        map(str.strip, setting.partition("=")) if isinstance(setting, str) else (setting[0], "=", "")
    )
    if not equals or not key:
        raise InputError(f"A setting has the form KEY=VALUE, such as sample.n=8; got {setting!r}.")
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(_unknown(key))
    field = dict(known_keys()).get(key)
    if not isinstance(setting, str) and setting[1] is not None:
        values[name] = setting[1]
    elif not text and (field or name in values):
        values.pop(name, None)
    elif field and field.annotation in (str, str | None) and not text.startswith(('"', "'")):
        values[name] = text  # A revision such as 1e5 or 1.10 is text, whatever TOML would make of it.
    else:
        try:
            values[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[name] = {"True": True, "False": False}.get(text, text)


def _explain(problem: Mapping[str, Any]) -> str:
    key, value = ".".join(map(str, problem["loc"])), problem["input"]
    if problem["type"] == "extra_forbidden":
        return _unknown(f"{key}.{next(iter(value))}" if isinstance(value, dict) and value else key)
    message = problem["msg"].removeprefix("Value error, ")
    # A whole section, or what should have been a variable's name, may hold a key: do not print it.
    hidden = isinstance(value, dict) or key.endswith("api_key_env") or is_secret("", value)
    shown = "" if hidden else f" (got {value!r})"
    return f"{key or 'config'}: {message}{shown}."


def _unknown(key: str) -> str:
    keys = [known for known, _ in known_keys()]
    same_name = [known for known in keys if known.endswith("." + key.rpartition(".")[2])]
    nearest = difflib.get_close_matches(key, keys, 1, 0.8) or difflib.get_close_matches(
        key, same_name or keys, 1, 0
    )
    return f"Unknown setting {key!r}. Did you mean {nearest[0]!r}?"

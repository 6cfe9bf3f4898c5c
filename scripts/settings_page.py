"""Write the reference of settings from the config: python scripts/settings_page.py > docs/settings.md"""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from factloom.reports.markdown import table
from factloom.schemas.config import Columns, Config
from factloom.schemas.sections import Engine, Judge, Search

_INTRODUCTION = """\
# Settings

A config is one TOML file with a section for each stage, given with `--config`. `--set KEY=VALUE` takes the same
keys, and `--set KEY=` restores a default. A run folder remembers its config: `--config` replaces what it
remembers, and `--set` goes on top. A command that fails or is stopped leaves the remembered config as it was,
unless it started the folder. An unknown key is an error that names the nearest known one. A value that looks like a
credential is refused.

```toml
model = "HuggingFaceTB/SmolLM2-360M-Instruct"

[sample]
n = 8
vllm = { gpu_memory_utilization = 0.8 }

[train]
objective = "gdpo"
mask = true
```"""
_JUDGES = """\
## Judges

`ingest.writer`, `annotate.llm`, `probe.llm`, `pair.judge` and `evaluate.judge` each name a language model. They
take the keys under [Model](#model) and under Engine, as in `annotate.llm.model` and `annotate.llm.base_url`.
The writer, `annotate.llm` and `pair.judge` default to the model being trained. The other two are used only
if their `model` is set."""
_SHARED = {
    Engine: "Engine: under `sample`, and under every judge",
    Search: "Search: under `sample.search` and `explain.search`",
}


def rows(section: type[BaseModel], prefix: str) -> Iterator[list[str]]:
    for name, field in section.model_fields.items():
        kind = type(field.default)
        if section is not Engine and issubclass(section, Engine) and name in Engine.model_fields:
            continue
        if not isinstance(field.default, BaseModel):
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            meaning = (field.description or "") + (f" One of: {', '.join(choices)}." if choices else "")
            yield [
                f"`{prefix}{name}`",
                "" if field.default is None else f"`{json.dumps(field.default)}`",
                meaning,
            ]
        elif name == "annotate" and prefix:
            yield [
                f"`{prefix}{name}.*`",
                "",
                "A second annotator, with the settings of `annotate`. Unset: the same.",
            ]
        elif kind is Columns:
            names = ", ".join(f"`{column}`" for column in Columns.model_fields)
            yield [f"`{prefix}{name}.*`", "", f"The input's own name for each of {names}."]
        elif prefix and kind not in (Judge, *_SHARED):
            yield from rows(kind, f"{prefix}{name}.")


def page() -> str:
    own = {
        name: type(f.default) for name, f in Config.model_fields.items() if isinstance(f.default, BaseModel)
    }
    sections = [("Model", Config, ""), *((name, kind, f"{name}.") for name, kind in own.items())]
    parts = [_INTRODUCTION]
    for title, section, prefix in [*sections, *((title, kind, "") for kind, title in _SHARED.items())]:
        parts += [f"## {title}", table(["Key", "Default", "Meaning"], rows(section, prefix))]
    return "\n\n".join([*parts, _JUDGES])


if __name__ == "__main__":
    print(page())

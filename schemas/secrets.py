"""Keep credentials out of the config, which is stored with the run, shown in the UI and exported."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

# Matched against a name without its case and separators. `eos_token` and `max_tokens` are no secrets.
_NAME = re.compile(
    r"key|token|auth|.*(?:secret|password|passwd|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private|subscription|openai|anthropic)key"
    r"|(?:api|access|auth|bearer|hf|hub|refresh|session)token)"
)
_VALUE = re.compile(
    r"\w+://[^/\s]*@.*|\w+://.*[?&][\w-]*(?:key|token|sig)=.*|Bearer \S+|(?:sk-|hf_)[\w-]{20,}"
)


def is_secret(name: object, value: object) -> bool:
    named = _NAME.fullmatch(re.sub(r"[\W_]", "", str(name).lower()))
    if named:
        return bool(value) and value is not True
    return isinstance(value, str) and bool(_VALUE.fullmatch(value))


def without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_secrets(own) for name, own in value.items() if not is_secret(name, own)}
    if isinstance(value, list):
        return [without_secrets(own) for own in value if not is_secret("", own)]
    return value


def _refuse_secrets(values: dict[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        if without_secrets({name: value}) != {name: value}:
            raise ValueError(
                f"the config is saved with the run, so it cannot hold credentials, as {name!r} seems to. Put a "
                "server's key in the variable that api_key_env names, a hub token in HF_TOKEN, and any other "
                "in a variable that your own code reads"
            )
    return values


# A table of settings that is passed on as it is.
Arguments = Annotated[dict[str, Any], AfterValidator(_refuse_secrets)]

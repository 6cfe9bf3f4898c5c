"""Read a chat completion, as the servers that users have write it."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

from ..base import Completion, Failure

_FINISHED: dict[Any, Literal["stop", "length"]] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
}
# A server whose stop tokens are set wrongly writes one out.
_END_TOKEN = re.compile(r"(?:<\|(?:im_end|eot_id|end|endoftext|return)\|>|<end_of_turn>|</s>)\s*$")
# A label that is not listed is at most as likely as the last that is. Below this share of the best label, that will do.
_NEGLIGIBLE = math.log(0.01)


def completion(reply: Any) -> Completion | Failure:
    choice = reply["choices"][0]
    message, finish = choice["message"], choice["finish_reason"]
    content, parts = message.get("content"), []
    if isinstance(content, list):
        parts = content
        content = "".join(part["text"] for part in parts if part["type"] in ("text", "output_text")) or None
    refusal = message.get("refusal") or next((part["refusal"] for part in parts if part.get("refusal")), None)
    if refusal or finish == "content_filter":
        return Failure("server_refused", str(refusal or finish)[:300], passing=True)
    if finish not in _FINISHED:
        return Failure("server_stopped", f"finish_reason {finish}", passing=True, fleeting=True)
    tokens = (reply.get("usage") or {}).get("completion_tokens") or 0
    if not content and _FINISHED[finish] == "length":
        return Completion("", "length", tokens, in_thinking=True)  # The server keeps thinking apart.
    if content is None:
        return Failure("empty_reply", "the reply has no content", passing=True, fleeting=True)
    return Completion(_END_TOKEN.sub("", content), _FINISHED[finish], tokens)


def label_scores(reply: Any, labels: Sequence[str], names: Sequence[str]) -> list[float] | Failure:
    """`names` are what the server calls the labels' first tokens."""
    listed = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    found = {entry["token"].strip(): entry["logprob"] for entry in sorted(listed, key=lambda e: e["logprob"])}
    bound, known = min(found.values()), [found[name] for name in names if name in found]
    if len(known) < len(names) and (not known or bound > max(known) + _NEGLIGIBLE):
        missing = [label for label, name in zip(labels, names, strict=True) if name not in found]
        return Failure("label_not_scored", f"the server gave no log-probability for {missing}")
    return [found.get(name, bound) for name in names]

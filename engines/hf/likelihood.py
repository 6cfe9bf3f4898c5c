"""How likely a model finds given answers, and how it ranks their tokens."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from ...schemas.sections import Model
from ...schemas.tables import Message
from ..base import Failure
from ..chat import ChatFormat
from ..checkpoint import find_checkpoint
from ..memory import release_memory
from .batching import by_length
from .loading import classifier_dtype, for_inference, inference_dtype, load_language_model

_BATCH_TOKENS = 2048


@torch.inference_mode()
def likelihoods(
    named: Model, answers: Sequence[tuple[list[Message], str]], dtype: str, exact: bool = False
) -> Iterator[tuple[int, dict[str, float] | Failure]]:
    """For each prompt and answer: its tokens, their summed surprise, and those ranked 2 to 3 and lower.

    `exact` is for comparing two models on one answer, where bfloat16's rounding could outweigh their difference.
    """
    checkpoint = find_checkpoint(named.model, named.revision)
    chat = ChatFormat(checkpoint, named)
    encoded = {}
    for index, (prompt, answer) in enumerate(answers):
        encoded[index] = chat.encode(chat.render(prompt)), chat.turn_tokens(answer)[0]
        if sum(map(len, encoded[index])) > chat.context:
            del encoded[index]
            yield index, Failure("too_long_to_score", f"{named.model} reads {chat.context} tokens")
    precision = classifier_dtype() if dtype == "auto" and not exact else inference_dtype(dtype)
    model = for_inference(load_language_model(checkpoint, named.trust_remote_code, precision))
    for batch in by_length({index: sum(map(len, parts)) for index, parts in encoded.items()}, _BATCH_TOKENS):
        # Padding on the right needs no mask: no earlier token sees it.
        tokens = pad_sequence([torch.tensor(sum(encoded[index], [])) for index in batch], batch_first=True)
        for index, logits in zip(batch, model(tokens.to(model.device), use_cache=False).logits, strict=True):
            start, targets = len(encoded[index][0]) - 1, torch.tensor(encoded[index][1], device=model.device)
            all_tokens = logits[start : start + len(targets)].float().log_softmax(dim=-1)
            own = all_tokens.gather(1, targets[:, None])
            ranks = 1 + (all_tokens > own).sum(dim=1)
            shifted, moved = int((ranks > 3).sum()), int((ranks > 1).sum())
            counts = {
                "read": len(targets),
                "ranked": len(targets),
                "marginal": moved - shifted,
                "shifted": shifted,
            }
            yield index, counts | {"surprise": -float(own.sum())}
    del model
    release_memory()

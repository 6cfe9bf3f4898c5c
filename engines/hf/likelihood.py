"""How likely a model finds given answers, and how it ranks their tokens."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...schemas.sections import Model
from ...schemas.tables import Message
from ..base import Failure
from ..chat import ChatFormat
from ..checkpoint import find_checkpoint
from ..memory import release_memory
from .batching import batches, by_length
from .loading import classifier_dtype, for_inference, inference_dtype, load_language_model
from .shared_prefix import Packed, enable_sharing, head, hidden_states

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
    for index, logits in _answer_logits(model, encoded):
        targets = torch.tensor(encoded[index][1], device=logits.device)
        all_tokens = logits.float().log_softmax(dim=-1)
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


def _answer_logits(
    model: Any, encoded: dict[int, tuple[list[int], list[int]]]
) -> Iterator[tuple[int, Tensor]]:
    """The logits of each answer's tokens. Where the model allows it, a prompt is read once for all its answers."""
    limit = enable_sharing(model)
    read = {index: prompt + answer[:-1] for index, (prompt, answer) in encoded.items()}
    shared = {index: tokens for index, tokens in read.items() if len(tokens) <= limit}
    for indices, groups in batches(shared, _BATCH_TOKENS, _BATCH_TOKENS):
        packed = Packed(groups, model.device)
        hidden = hidden_states(model, packed)
        for index, prefix, suffix in zip(
            indices, packed.prefixes[packed.owners], packed.suffix_places, strict=True
        ):
            places = torch.cat([prefix[prefix >= 0], suffix])[len(encoded[index][0]) - 1 :]
            yield index, head(model, hidden[places])[: len(encoded[index][1])]
    for batch in by_length({index: len(read[index]) for index in read.keys() - shared.keys()}, _BATCH_TOKENS):
        # Padding on the right needs no mask: no earlier token sees it.
        tokens = pad_sequence([torch.tensor(read[index]) for index in batch], batch_first=True)
        for index, logits in zip(batch, model(tokens.to(model.device), use_cache=False).logits, strict=True):
            yield index, logits[len(encoded[index][0]) - 1 :][: len(encoded[index][1])]

"""Embed texts with a language model's own last hidden layer."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from ...schemas.sections import Model
from ..chat import ChatFormat
from ..checkpoint import find_checkpoint
from ..memory import release_memory
from .batching import by_length
from .loading import for_inference, inference_dtype, load_language_model

_BATCH_TOKENS, _TEXT_TOKENS = 4096, 128


@torch.inference_mode()
def last_layer_means(named: Model, texts: Sequence[str]) -> Iterator[tuple[int, list[float]]]:
    checkpoint = find_checkpoint(named.model, named.revision)
    chat = ChatFormat(checkpoint, named)
    # The first place holds huge activations whatever its token, so a fixed token takes it and is left out.
    rows = [torch.tensor([chat.end_token, *chat.response_tokens(text)[0][:_TEXT_TOKENS]]) for text in texts]
    model = for_inference(load_language_model(checkpoint, named.trust_remote_code, inference_dtype()))
    for batch in by_length(dict(enumerate(map(len, rows))), _BATCH_TOKENS):
        tokens = pad_sequence([rows[index] for index in batch], batch_first=True).to(model.device)
        for index, states in zip(batch, model.base_model(tokens, use_cache=False)[0], strict=True):
            yield index, states[1 : len(rows[index])].float().mean(dim=0).tolist()
    del model
    release_memory()

"""Score responses with a reward model."""

from collections.abc import Iterator, Sequence

import torch
from transformers import AutoModelForSequenceClassification

from ...schemas.errors import InputError
from ...schemas.sections import Model
from ..base import Failure
from ..chat import ChatFormat
from ..checkpoint import find_checkpoint
from ..memory import release_memory
from .batching import by_length
from .loading import for_inference, inference_dtype

_BATCH_TOKENS = 2048


@torch.inference_mode()
def rewards(name: str, answers: Sequence[tuple[str, str]]) -> Iterator[tuple[int, float | Failure]]:
    """The index and the reward of each (question, response)."""
    checkpoint = find_checkpoint(name)
    chat = ChatFormat(checkpoint, Model(model=name))
    if chat.config.num_labels != 1:
        raise InputError(f"{name} is not a reward model: that is a sequence classifier with one output.")
    tokenizer, limit = chat.tokenizer, min(chat.context, chat.tokenizer.model_max_length)
    encoded = {}
    for index, (question, response) in enumerate(answers):
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": response}]
        if tokenizer.chat_template:
            encoded[index] = {"input_ids": chat.encode(chat.render(turns, open_answer=False))}
        else:
            encoded[index] = tokenizer(question, response, split_special_tokens=True, verbose=False)
        if (length := len(encoded[index]["input_ids"])) > limit:
            del encoded[index]
            yield index, Failure("too_long_to_score", f"{length} tokens; {name} reads {limit}")
    model = for_inference(checkpoint.load(AutoModelForSequenceClassification, dtype=inference_dtype()))
    # A decoder finds a row's last token by its padding, so it must know the pad token to take a batch.
    can_pad = tokenizer.pad_token_id is not None and model.config.pad_token_id == tokenizer.pad_token_id
    for batch in by_length({i: len(e["input_ids"]) for i, e in encoded.items()}, _BATCH_TOKENS * can_pad):
        inputs = tokenizer.pad(
            [encoded[i] for i in batch], can_pad, padding_side="right", return_tensors="pt"
        )
        yield from zip(batch, model(**inputs.to(model.device)).logits[:, 0].float().tolist(), strict=True)
    del model
    release_memory()

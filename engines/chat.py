"""The one rendering of prompts and responses that sampling and training share."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from ..schemas import sections
from ..schemas.errors import InputError
from ..schemas.tables import Message
from .checkpoint import Checkpoint

_NO_STATED_LIMIT = 1_000_000


class ChatFormat:
    def __init__(self, checkpoint: Checkpoint, model: sections.Model) -> None:
        self._weights = checkpoint.base or checkpoint
        has_own = checkpoint.base is None or Path(checkpoint.name, "tokenizer_config.json").exists()
        remote = model.trust_remote_code
        self.tokenizer = (checkpoint if has_own else self._weights).load(
            AutoTokenizer, trust_remote_code=remote
        )
        self.config = self._weights.load(AutoConfig, trust_remote_code=remote)
        self._arguments = model.template_arguments
        self._specials = {
            index: token.content
            for index, token in self.tokenizer.added_tokens_decoder.items()
            if token.special
        }
        self._special_text = re.compile("|".join(map(re.escape, self._specials.values())) or "(?!)")
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        self.context: int = positions or min(self.tokenizer.model_max_length, _NO_STATED_LIMIT)

    def render(self, messages: list[Message], *, open_answer: bool = True) -> str:
        # A zero-width space keeps "<|im_end|>" in a question or a document from ending the turn.
        messages = [
            message
            | {"content": self._special_text.sub(lambda m: f"{m[0][0]}\u200b{m[0][1:]}", message["content"])}
            for message in messages
        ]
        if not self.tokenizer.chat_template:
            return "\n\n".join(message["content"] for message in messages) + "\n"
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=open_answer, **self._arguments
        )

    def encode(self, rendered: str) -> list[int]:
        # A template writes its own BOS; without one the tokenizer adds it.
        return self.tokenizer.encode(
            rendered, add_special_tokens=not self.tokenizer.chat_template, verbose=False
        )

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def response_tokens(self, response: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens that follow a prompt, never merged with it, and their offsets in the response."""
        # SentencePiece marks the first word of a text as if a space came before it; a lead-in avoids that.
        lead = self._lead_in
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        lead_tokens = self.tokenizer(lead, **options)["input_ids"]
        encoded = self.tokenizer(lead + response, return_offsets_mapping=True, **options)
        if encoded["input_ids"][: len(lead_tokens)] != lead_tokens:
            lead, lead_tokens = "", []
            encoded = self.tokenizer(response, return_offsets_mapping=True, **options)
        offsets = encoded["offset_mapping"][len(lead_tokens) :]
        return encoded["input_ids"][len(lead_tokens) :], [(a - len(lead), b - len(lead)) for a, b in offsets]

    def label_tokens(self, labels: Sequence[str]) -> list[int]:
        tokens = [self.response_tokens(label)[0][0] for label in labels]
        if len(set(tokens)) < len(tokens):
            raise InputError(f"The labels {list(labels)} must begin with different tokens in this model.")
        return tokens

    @cached_property
    def end_token(self) -> int:
        """The token that ends an answer: the template's end of turn, which may not be the tokenizer's EOS."""
        if self.tokenizer.chat_template:
            turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "ANSWER"}]
            ending = self.encode(self.render(turns, open_answer=False).rpartition("ANSWER")[2])
            return next((token for token in ending if token in self._specials), self.tokenizer.eos_token_id)
        return self.tokenizer.eos_token_id

    @cached_property
    def stop_tokens(self) -> list[int]:
        stops = [self.end_token, self.tokenizer.eos_token_id]
        with suppress(InputError):  # Many models come without a generation config.
            declared = self._weights.load(GenerationConfig).eos_token_id
            stops += declared if isinstance(declared, list) else [declared]
        return sorted({token for token in stops if token is not None})

    @cached_property
    def _lead_in(self) -> str:
        ends_a_line = self.render([{"role": "user", "content": "?"}]).endswith("\n")
        return "\n" if ends_a_line and not self.config.is_encoder_decoder else ""

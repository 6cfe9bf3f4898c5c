"""The one rendering of prompts and responses that sampling and training share."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from ..schemas import sections
from ..schemas.errors import InputError
from ..text.thinking import MARK_TOKENS, answer_start, left_open
from .checkpoint import Checkpoint
from .template import Template

_NO_STATED_LIMIT = 1_000_000
_ASKED, _ANSWER = [{"role": "user", "content": "?"}], "ANSWER"
# Where a prompt takes tokens over from the one before, this many are made again to see that they agree.
_OVERLAP = 16

# Tokens, and each one's offsets in their text.
type Spanned = tuple[list[int], list[tuple[int, int]]]


class ChatFormat:
    def __init__(self, checkpoint: Checkpoint, model: sections.Model) -> None:
        self._weights = checkpoint.base or checkpoint
        has_own = checkpoint.base is None or Path(checkpoint.name, "tokenizer_config.json").exists()
        remote = model.trust_remote_code
        self.tokenizer = (checkpoint if has_own else self._weights).load(
            AutoTokenizer, trust_remote_code=remote
        )
        self.config = self._weights.load(AutoConfig, trust_remote_code=remote)
        self._added = self.tokenizer.added_tokens_decoder
        specials = {index: token.content for index, token in self._added.items() if token.special}
        self._unwritten = {index for index, text in specials.items() if text not in MARK_TOKENS}
        self.render = Template(self.tokenizer, model.template_arguments, list(specials.values()))
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        self.context: int = positions or min(self.tokenizer.model_max_length, _NO_STATED_LIMIT)

    def encode(self, rendered: str) -> list[int]:
        # A template writes its own BOS; without one the tokenizer adds it.
        return self.tokenizer.encode(
            rendered, add_special_tokens=not self.tokenizer.chat_template, verbose=False
        )

    def encode_all(self, prompts: Iterable[str]) -> Iterator[list[int]]:
        """As `encode`. A long start that neighbours share, such as a judge's reference, is tokenised once."""
        if not (self.tokenizer.chat_template and self.tokenizer.is_fast):
            yield from map(self.encode, prompts)
            return
        whole, tokens, offsets = "", [], []
        for prompt in prompts:
            end = (
                bisect_left(offsets, len(commonprefix([whole, prompt])), key=lambda span: span[1]) - _OVERLAP
            )
            if end > 4 * _OVERLAP:
                start, agreed = offsets[end - _OVERLAP][0], tokens[end - _OVERLAP // 2 : end]
                rest, spans = self._spanned(prompt[start:])
                joint = bisect_left(spans, offsets[end][0] - start, key=lambda span: span[0])
                if rest[max(joint - len(agreed), 0) : joint] == agreed:
                    yield tokens[:end] + rest[joint:]
                    continue
            whole, (tokens, offsets) = prompt, self._spanned(prompt)
            yield tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """What follows a prompt. Of the special tokens, it keeps those that mark thinking."""
        return self._continued(tokens).removeprefix(self._space)

    def response_tokens(self, response: str) -> Spanned:
        """The tokens that follow a prompt, never merged with it."""
        start = answer_start(response)
        space = self._space if response[:1].strip() and not start else ""
        thinking, spans = self._following(response[:start], 0, marks=True)
        answer, later = self._following(space + response[start:], start - len(space), marks=False)
        return thinking + answer, spans + later

    def turn_tokens(self, response: str) -> Spanned:
        """As a whole turn: one without thinking gets what the template puts in its place, at offsets below 0."""
        tokens, spans = self.response_tokens(response)
        lead = [] if answer_start(response) else self.skipped_thinking
        return lead + tokens, [(-1, -1)] * len(lead) + spans

    def label_tokens(self, labels: Sequence[str]) -> list[int]:
        tokens = [self.response_tokens(label)[0][0] for label in labels]
        if len(set(tokens)) < len(tokens):
            raise InputError(f"The labels {list(labels)} must begin with different tokens in this model.")
        return tokens

    @cached_property
    def skipped_thinking(self) -> list[int]:
        """What takes a model from its prompt straight to its answer."""
        return self._following(self._lead, 0, marks=True)[0] if self._lead.strip() else []

    @cached_property
    def end_token(self) -> int:
        """The token that ends an answer: the template's end of turn, which may not be the tokenizer's EOS."""
        ending = self.encode(self._example.rpartition(_ANSWER)[2]) if self.tokenizer.chat_template else []
        marks = (token for token in ending if token in self._added and self._added[token].content.strip())
        return next(marks, self.tokenizer.eos_token_id)

    @cached_property
    def stop_tokens(self) -> list[int]:
        stops = [self.end_token, self.tokenizer.eos_token_id]
        with suppress(InputError):  # Many models come without a generation config.
            declared = self._weights.load(GenerationConfig).eos_token_id
            stops += declared if isinstance(declared, list) else [declared]
        return sorted({token for token in stops if token is not None})

    @cached_property
    def _example(self) -> str:
        return self.render([*_ASKED, {"role": "assistant", "content": _ANSWER}], open_answer=False)

    @cached_property
    def _lead(self) -> str:
        """What the template writes between a prompt and its answer."""
        if not self.tokenizer.chat_template:
            return ""
        prompt, whole = self.encode(self.render(_ASKED)), self.encode(self._example)
        if whole[: len(prompt)] == prompt:
            return self._continued(whole[len(prompt) :]).partition(_ANSWER)[0]
        return (closing := left_open(self.render(_ASKED))) and f"\n{closing}\n\n"

    @cached_property
    def _space(self) -> str:
        """Under Mistral's and Phi's templates an answer starts with a space, which is no part of its text."""
        return self._lead if self._lead.isspace() else ""

    @cached_property
    def _anchor(self) -> tuple[str, list[int]]:
        """SentencePiece takes the start of a text for a space. A line break in front keeps it from doing so."""
        text = "" if self.config.is_encoder_decoder else "\n"
        return text, self._spanned(text)[0]

    def _continued(self, tokens: Sequence[int]) -> str:
        anchor, written = (
            self._anchor[1],
            [token for token in map(int, tokens) if token not in self._unwritten],
        )
        return self._text(anchor + written)[len(self._text(anchor)) :]

    def _following(self, text: str, offset: int, marks: bool) -> Spanned:
        if not text:
            return [], []
        anchor, known = self._anchor
        tokens, spans = self._spanned(anchor + text, marks)
        if tokens[: len(known)] != known:
            anchor, known, (tokens, spans) = "", [], self._spanned(text, marks)
        shift = offset - len(anchor)
        return tokens[len(known) :], [(start + shift, end + shift) for start, end in spans[len(known) :]]

    def _spanned(self, text: str, marks: bool = True) -> Spanned:
        options = {"add_special_tokens": False, "split_special_tokens": not marks, "verbose": False}
        if self.tokenizer.is_fast:
            encoded = self.tokenizer(text, return_offsets_mapping=True, **options)
            return encoded["input_ids"], encoded["offset_mapping"]
        tokens = self.tokenizer(text, **options)["input_ids"]  # InternLM's tokenizer gives no offsets.
        return tokens, list(pairwise(len(self._text(tokens[:end])) for end in range(len(tokens) + 1)))

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

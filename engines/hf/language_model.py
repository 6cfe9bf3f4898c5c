"""Generate and score with a loaded transformers model: behind shared prefixes where it can, else padded."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from ..base import Request
from ..local import Prompts
from .batching import batches, by_length
from .decoding import Decoder, choose_tokens
from .shared_prefix import Group, Packed, enable_sharing, head, hidden_states, predicting_states

_PREFILL_TOKENS_A_ROW = 64
_SCORING_TOKENS = 2048


class LanguageModel:
    def __init__(self, model: Any, stop_tokens: list[int], batch_size: int) -> None:
        self.model, self.stop_tokens, self._batch_size = model, stop_tokens, batch_size
        self._prefill_tokens = _PREFILL_TOKENS_A_ROW * max(batch_size, 128)
        self.sharing_limit = enable_sharing(model)
        # Sample as the request says, not as the model's authors prefer.
        model.generation_config = GenerationConfig(
            eos_token_id=stop_tokens,
            pad_token_id=stop_tokens[0],
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
        )

    @torch.inference_mode()
    def generate(self, prompts: Prompts, requests: dict[int, Request]) -> Iterator[tuple[int, list[int]]]:
        shared = {i: p for i, p in prompts.items() if len(p) + requests[i].max_tokens <= self.sharing_limit}
        for indices, groups in batches(shared, self._batch_size, self._prefill_tokens):
            for row, tokens in self._decode(groups, [requests[index] for index in indices]):
                yield indices[row], tokens
        # A prompt near the end of the context may write less, and cannot follow the others any further.
        for max_tokens in {requests[index].max_tokens for index in prompts.keys() - shared.keys()}:
            alike = {
                i: len(p)
                for i, p in prompts.items()
                if i not in shared and requests[i].max_tokens == max_tokens
            }
            for indices in by_length(alike, self._prefill_tokens, self._batch_size):
                tokens = self._decode_padded([prompts[i] for i in indices], [requests[i] for i in indices])
                yield from zip(indices, tokens, strict=True)

    @torch.inference_mode()
    def score(self, prompts: Prompts, label_tokens: list[int]) -> Iterator[tuple[int, list[float]]]:
        def pick(logits: Tensor) -> list[list[float]]:
            return logits.float().log_softmax(dim=-1)[:, label_tokens].tolist()

        shared = {index: prompt for index, prompt in prompts.items() if len(prompt) <= self.sharing_limit}
        for indices, groups in batches(shared, self._batch_size, _SCORING_TOKENS):
            packed = Packed(groups, self.model.device)
            last = hidden_states(self.model, packed)[packed.suffixes.max(dim=1).values]
            yield from zip(indices, pick(head(self.model, last)), strict=True)
        others = {index: len(prompt) for index, prompt in prompts.items() if index not in shared}
        for indices in by_length(others, _SCORING_TOKENS, self._batch_size):
            inputs = self._pad([prompts[index] for index in indices])
            output = self.model.generate(
                **inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True
            )
            yield from zip(indices, pick(output.logits[0]), strict=True)

    @torch.inference_mode()
    def likelihoods(self, groups: list[Group]) -> list[list[float]]:
        """For each group, the log-probability of each suffix after the prefix. Needs prefix sharing."""
        logits = head(self.model, predicting_states(self.model, groups)).float()
        targets = torch.tensor(
            [t for g in groups for suffix in g.suffixes for t in suffix], device=logits.device
        )
        each = logits.log_softmax(dim=-1).gather(1, targets[:, None])[:, 0].cpu()
        sums = (float(part.sum()) for part in each.split([len(own) for g in groups for own in g.suffixes]))
        return [[next(sums) for _ in group.suffixes] for group in groups]

    def _decode(self, groups: list[Group], requests: list[Request]) -> Iterator[tuple[int, list[int]]]:
        sampler = _Sampler(requests, self.model.device)
        decoder = Decoder(self.model, groups, sampler.steps)
        written: list[list[int]] = [[] for _ in requests]
        active = list(range(len(requests)))
        for step in range(sampler.steps):
            tokens = sampler.choose(decoder.logits, step, active)
            going: list[int] = []
            for place, (row, token) in enumerate(zip(active, tokens.tolist(), strict=True)):
                written[row].append(token)
                if token in self.stop_tokens or step + 1 == requests[row].max_tokens:
                    yield row, written[row]
                else:
                    going.append(place)
            if not going:
                return
            if len(going) < len(active):
                # The last rows fill the gaps, so that few caches move.
                staying, spare = set(going), reversed(going)
                places = [place if place in staying else next(spare) for place in range(len(going))]
                decoder.keep(torch.tensor(places, device=tokens.device))
                active, tokens = [active[place] for place in places], tokens[places]
            decoder.step(tokens)

    def _decode_padded(self, prompts: list[list[int]], requests: list[Request]) -> Iterator[list[int]]:
        sampler, inputs = _Sampler(requests, self.model.device), self._pad(prompts)
        start = 1 if self.model.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def force_choice(so_far: Tensor, logits: Tensor) -> Tensor:
            chosen = sampler.choose(logits, so_far.shape[1] - start, list(range(len(requests))))
            return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0)

        output = self.model.generate(**inputs, max_new_tokens=sampler.steps, logits_processor=[force_choice])
        for tokens in output[:, start:].tolist():
            end = next((at + 1 for at, token in enumerate(tokens) if token in self.stop_tokens), len(tokens))
            yield tokens[:end]

    def _pad(self, prompts: list[list[int]]) -> dict[str, Tensor]:
        side = "right" if self.model.config.is_encoder_decoder else "left"
        rows = [torch.tensor(prompt, device=self.model.device) for prompt in prompts]
        padded = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side)
        return {"input_ids": padded.clamp(min=0), "attention_mask": (padded >= 0).long()}


class _Sampler:
    """Each request draws from its own seed, so its text does not depend on the batch, rounding aside."""

    def __init__(self, requests: list[Request], device: torch.device) -> None:
        self.steps = max(request.max_tokens for request in requests)
        draws = [np.random.default_rng(request.seed).random(self.steps, np.float32) for request in requests]
        self._uniform = torch.from_numpy(np.stack(draws)).to(device)
        self._temperature = torch.tensor([float(request.temperature) for request in requests], device=device)
        self._top_p = torch.tensor([float(request.top_p) for request in requests], device=device)

    def choose(self, logits: Tensor, step: int, rows: list[int]) -> Tensor:
        return choose_tokens(logits, self._temperature[rows], self._top_p[rows], self._uniform[rows, step])

"""Run many sequences behind one copy of the prefix that they share (arXiv 2410.20305).

All tokens go through the model as one row without padding, with positions that restart after the prefix.
Only attention has to know the layout, so it is the one part of the model that is replaced.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ..memory import is_out_of_memory

_IMPLEMENTATION = "factloom_shared_prefix"
_UNLIMITED = 1 << 30


class Group(NamedTuple):
    prefix: list[int]
    suffixes: list[list[int]]


_PROBE = Group([5, 9, 7], [[11, 6, 8], [10, 12]])


class Layout(Protocol):
    tokens: Tensor
    positions: Tensor

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Attention over tensors of shape [tokens, heads, width]."""
        ...


class Packed:
    """The prefixes of all groups, then all their suffixes."""

    def __init__(self, groups: Sequence[Group], device: torch.device) -> None:
        owners = [index for index, group in enumerate(groups) for _ in group.suffixes]
        pieces = [group.prefix for group in groups] + [s for group in groups for s in group.suffixes]
        starts = [0] * len(groups) + [len(groups[owner].prefix) for owner in owners]
        lengths = [len(piece) for piece in pieces]
        self.tokens = torch.tensor([token for piece in pieces for token in piece], device=device)
        self.positions = torch.cat([torch.arange(a, a + n) for a, n in zip(starts, lengths, strict=True)]).to(
            device
        )
        self.owners = torch.tensor(owners, device=device)
        places = torch.arange(len(self.tokens), device=device).split(lengths)
        self.suffix_places = places[len(groups) :]
        # Padded with -1: row i holds the places of the tokens of prefix or suffix i.
        self.prefixes = pad_sequence(list(places[: len(groups)]), batch_first=True, padding_value=-1)
        self.suffixes = pad_sequence(list(self.suffix_places), batch_first=True, padding_value=-1)
        bundles = list(_bundles(groups))
        spans = torch.arange(len(self.tokens), device=device)[sum(lengths[: len(groups)]) :]
        self._bundles = pad_sequence(list(spans.split([size for _, size in bundles])), True, padding_value=-1)
        before = self.prefixes[[owner for owner, _ in bundles]]
        self._seen = torch.cat([before, self._bundles], dim=1)
        # Within its bundle a token sees its own suffix, up to itself.
        piece = torch.repeat_interleave(torch.tensor(lengths, device=device))[self._bundles]
        own = (piece[:, :, None] == piece[:, None, :]).tril()
        self._mask = torch.cat([(before >= 0)[:, None].expand(-1, own.shape[1], -1), own], dim=2)[:, None]
        self._real = (torch.cat([self.prefixes.flatten(), self._bundles.flatten()]) >= 0).nonzero()[:, 0]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        repeats = query.shape[1] // key.shape[1]
        key, value = key.repeat_interleave(repeats, dim=1), value.repeat_interleave(repeats, dim=1)

        def attention(asking: Tensor, seen: Tensor, mask: Tensor | None) -> Tensor:
            parts = gather(query, asking), gather(key, seen), gather(value, seen)
            attended = scaled_dot_product_attention(*parts, mask, is_causal=mask is None, scale=scale)
            return attended.transpose(1, 2).flatten(0, 1)

        outputs = [attention(self.prefixes, self.prefixes, None)] if self.prefixes.numel() else []
        outputs.append(attention(self._bundles, self._seen, self._mask))
        return torch.cat(outputs).index_select(0, self._real)


def _bundles(groups: Sequence[Group]) -> Iterator[tuple[int, int]]:
    """Runs of a group's suffixes, which attend as one row so that a long prefix is not copied for each.

    Gives each run's group and its tokens.
    """
    longest = max(len(suffix) for group in groups for suffix in group.suffixes)
    room = max(longest, max(len(group.prefix) for group in groups) // 4)
    for owner, group in enumerate(groups):
        size = 0
        for suffix in group.suffixes:
            if size + len(suffix) > room:
                yield owner, size
                size = 0
            size += len(suffix)
        yield owner, size


def gather(states: Tensor, places: Tensor) -> Tensor:
    """[tokens, heads, width] at [rows, length] places, as [rows, heads, length, width]."""
    return states.index_select(0, places.flatten().clamp(min=0)).unflatten(0, places.shape).transpose(1, 2)


def hidden_states(model: Any, layout: Layout) -> Tensor:
    """The last hidden state of each token of the layout."""
    # transformers builds no mask of its own when it is given one with four dimensions.
    unused_mask = torch.ones(1, 1, 1, 1, dtype=torch.bool, device=layout.tokens.device)
    return model.base_model(
        input_ids=layout.tokens[None],
        position_ids=layout.positions[None],
        attention_mask=unused_mask,
        use_cache=False,
        layout=layout,
    ).last_hidden_state[0]


def predicting_states(model: Any, groups: Sequence[Group]) -> Tensor:
    """For each token of each suffix, in order: the last hidden state of the token before it."""
    shifted = [Group(g.prefix[:-1], [g.prefix[-1:] + suffix[:-1] for suffix in g.suffixes]) for g in groups]
    packed = Packed(shifted, model.device)
    return hidden_states(model, packed)[torch.cat(packed.suffix_places)]


def head(model: Any, hidden: Tensor) -> Tensor:
    """Logits from last hidden states, scaled or capped as Cohere, Granite and Gemma do."""
    config = model.config.get_text_config()
    logits = model.get_output_embeddings()(hidden)
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    logits = logits * scale if scale != 1 else logits
    cap = getattr(config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


@torch.no_grad()
def head_is_known(model: Any) -> bool:
    """Whether `head` gives this model's own logits."""
    tokens = torch.tensor([_PROBE.prefix], device=model.device)
    return _agree(model, head(model, model.base_model(tokens)[0]), model(tokens).logits)


@torch.no_grad()
def enable_sharing(model: Any) -> int:
    """The longest sequence that this model can run packed, or 0 if packing would change its numbers."""
    config = model.config.get_text_config()
    if getattr(config, "attn_logit_softcapping", None):
        # transformers' default attention leaves out Gemma 2's cap, which it was trained with and vLLM applies.
        model.set_attn_implementation("eager")
    layers = set(getattr(config, "layer_types", None) or ["full_attention"])
    if (
        model.config.is_encoder_decoder
        or len({parameter.device for parameter in model.parameters()}) > 1
        or model.config._attn_implementation not in ("sdpa", _IMPLEMENTATION)
        or not layers <= {"full_attention", "sliding_attention"}
    ):
        return 0
    expected = model(torch.tensor([_PROBE.prefix + _PROBE.suffixes[1]], device=model.device)).logits[0, -2:]
    try:
        model.set_attn_implementation(_IMPLEMENTATION)
        if _agree(model, head(model, hidden_states(model, Packed([_PROBE], model.device))[-2:]), expected):
            return _position_limit(config)
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
        if is_out_of_memory(
            error
        ):  # Any other is an architecture that does not pass the layout to its attention.
            raise
    model.set_attn_implementation("sdpa")
    return 0


def _agree(model: Any, logits: Tensor, expected: Tensor) -> bool:
    error = (logits.float() - expected.float()).norm() / expected.float().norm()
    return bool(error < (1e-4 if torch.finfo(model.dtype).bits >= 32 else 5e-2))


def _position_limit(config: Any) -> int:
    """Past a sliding window, or where rotary scaling sets in, a sequence's length changes its attention."""
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, "sliding_window", None)]
    for own in (
        rope,
        *(own for own in rope.values() if isinstance(own, dict)),
    ):  # Some have one for each kind of layer.
        if own.get("rope_type") in ("dynamic", "longrope"):
            limits.append(own.get("original_max_position_embeddings", config.max_position_embeddings))
    return min((limit for limit in limits if limit), default=_UNLIMITED)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    layout: Layout | None = None,
    **arguments: Any,
) -> tuple[Tensor, None]:
    if layout is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **arguments)
    scale = arguments.get("scaling") or query.shape[-1] ** -0.5
    # Under autocast, rotary embeddings leave queries and keys wider than values.
    query, key, value = (states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value))
    return layout.attend(module.layer_idx, query, key, value, scale)[None], None


AttentionInterface.register(_IMPLEMENTATION, _attention)
AttentionMaskInterface.register(_IMPLEMENTATION, sdpa_mask)
